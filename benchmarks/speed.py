"""Whole commands, start-up included, against a Python process that does nothing but `json.load` the same file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import clusters
from rackwise.formats.snapshot import encode_snapshot

BROKERS = {1000: 6, 10_000: 30, 100_000: 90, 1_000_000: 300}
PLAN = "plan", "--out", "plan.json"
CASES = {
    (clusters.striped, True): {
        "growth": PLAN,
        "growth, by topic": (*PLAN, "--balance", "topic"),
        "growth, by storage": (*PLAN, "--balance", "storage"),
        "growth, by count and storage": (*PLAN, "--balance", "count,storage"),
        "growth, smallest first": (*PLAN, "--smallest-first"),
    },
    (clusters.striped, False): {
        "retirement": (*PLAN, "--remove", "1-3"),
        "roll --dry-run": ("roll", "--dry-run"),
        "check, 100 rules": ("check", "--policy", "policy.json"),
    },
    (clusters.drifted, False): {
        "drift": PLAN,
        "drift, by topic": (*PLAN, "--balance", "topic"),
        "drift, by storage": (*PLAN, "--balance", "storage"),
    },
    (clusters.scattered, False): {"rack repair": PLAN},
    (clusters.skewed, False): {"skewed leaders": (*PLAN, "--balance", "leaders")},
}
RULES = [
    {"name": f"r{n}", "topics": f"team{n}.*", "never": [n % 6 + 1], "spread": {"by": "rack", "max": 1}}
    for n in range(100)
]
# The peak of a child starts from its parent's, so a small process stands between.
TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, status)
"""


def measure(folder: str, *arguments: str) -> tuple[float, int]:
    """The better of two runs: seconds, and peak megabytes."""
    runs = []
    for _ in range(2):
        seconds, peak, status = subprocess.check_output(
            [sys.executable, "-c", TIMER, sys.executable, *arguments], cwd=folder
        ).split()
        assert int(status) <= (arguments[2] == "check"), arguments
        runs.append((float(seconds), int(peak) // 1000))
    return min(runs)


def proof(folder: str) -> str:
    claims = json.loads(Path(folder, "plan.json").read_text())["rackwise"]
    done, bound = (
        claims[key]
        for key in (("bytes", "bytes_lower_bound") if "bytes_lower_bound" in claims else ("moves", "lower_bound"))
    )
    return f"{claims['moves']:,} moves, " + (
        "at the bound" if done == bound else f"{done / bound - 1:.2%} over the bound"
    )


def rows(options):
    yield "case", "partitions", "seconds", "times json.load", "peak MB", "result"
    for partitions, brokers in ((n, b) for n, b in BROKERS.items() if n <= options.largest):
        for (place, growing), cases in CASES.items():
            if not (cases := {name: command for name, command in cases.items() if options.only in name}):
                continue
            with tempfile.TemporaryDirectory() as folder:
                made = clusters.cluster(partitions, brokers, place, empty=max(3, brokers // 10) * growing)
                Path(folder, "s.json").write_bytes(encode_snapshot(made))
                Path(folder, "policy.json").write_text(json.dumps({"version": 1, "rules": RULES}))
                base, _ = measure(folder, "-c", "import json; json.load(open('s.json'))", "")
                for name, command in cases.items():
                    seconds, peak = measure(folder, "-m", "rackwise", *command, "--snapshot", "s.json")
                    result = proof(folder) if command[0] == "plan" else ""
                    yield name, f"{partitions:,}", f"{seconds:.2f}", f"{seconds / base:.1f}", peak, result
