"""python -m benchmarks [PART ...] [--largest N] [--only TEXT]"""

import argparse

from benchmarks import (
    batching,
    draining,
    in_rack,
    in_rack_plans,
    live_looks,
    looks,
    rehearsals,
    rivals,
    shapes,
    slow_clients,
    speed,
    window,
)

PARTS = {
    "speed": speed,
    "shapes": shapes,
    "rivals": rivals,
    "window": window,
    "in-rack": in_rack,
    "in-rack-plans": in_rack_plans,
    "batching": batching,
    "rehearsals": rehearsals,
    "looks": looks,
    "live-looks": live_looks,
    "slow-clients": slow_clients,
    "draining": draining,
}

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}; all by default")
parser.add_argument("--largest", type=int, default=1_000_000, help="partitions, for speed")
parser.add_argument("--only", default="", help="the cases of speed whose names hold this")
options = parser.parse_args()
for name in options.parts or PARTS:
    if name not in PARTS:
        parser.error(f"there is no part {name!r}")
    print(f"\n## {name}\n")
    for row in PARTS[name].rows(options):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
