"""Whole commands, start-up included, against a Python process that does nothing but `json.load` the same file."""

import compileall
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import rackwise
from benchmarks import clusters
from rackwise.formats.snapshot import encode_snapshot

BROKERS = {1000: 6, 10_000: 30, 100_000: 90, 1_000_000: 300}
PLAN = "plan", "--out", "plan.json"
JSON_LOAD = "-c", "import json; json.load(open('s.json'))", ""
BY_DIR = *PLAN, "--balance", "log-dirs"
NEW_DISK = partial(clusters.with_log_dirs, new_disk=True)
CASES = {  # by how the replicas are placed, whether empty brokers have joined, and what else is known
    (clusters.striped, True, None): {
        "growth": PLAN,
        "growth, by topic": (*PLAN, "--balance", "topic"),
        "growth, by storage": (*PLAN, "--balance", "storage"),
        "growth, by count and storage": (*PLAN, "--balance", "count,storage"),
        "growth, smallest first": (*PLAN, "--smallest-first"),
    },
    (clusters.striped, True, clusters.with_traffic): {
        "growth, by all measures": (*PLAN, "--balance", "count,storage,traffic")
    },
    (clusters.striped, False, clusters.with_traffic): {
        "hot brokers, by traffic": (*PLAN, "--balance", "traffic"),
        "what-if --each-rack, with traffic": ("what-if", "--each-rack"),
    },
    (clusters.striped, False, None): {
        "retirement": (*PLAN, "--remove", "1-3"),
        "factor lowered": (*PLAN, "--replication-factor", "2", "--topics", "*"),
        "factor raised": (*PLAN, "--replication-factor", "4", "--topics", "*"),
        "roll --dry-run": ("roll", "--dry-run"),
        "what-if --each-rack": ("what-if", "--each-rack"),
        "what-if --each-broker": ("what-if", "--each-broker"),
        "check, 100 rules": ("check", "--policy", "policy.json"),
    },
    (clusters.drifted, False, None): {
        "drift": PLAN,
        "drift, by topic": (*PLAN, "--balance", "topic"),
        "drift, by storage": (*PLAN, "--balance", "storage"),
    },
    (clusters.scattered, False, None): {
        "rack repair": PLAN,
        "what-if --each-rack, where most partitions stop": ("what-if", "--each-rack", "--json"),
    },
    (clusters.skewed, False, None): {"skewed leaders": (*PLAN, "--balance", "leaders")},
    (clusters.striped, False, clusters.with_log_dirs): {
        "log dirs, uneven": BY_DIR,
        "log dirs, one drained everywhere": (*PLAN, "--remove-log-dir", "*:/data/3"),
    },
    (clusters.striped, False, NEW_DISK): {"log dirs, a new one everywhere": BY_DIR},
    (clusters.striped, True, clusters.with_log_dirs): {
        "log dirs, growth": PLAN,
        "log dirs, growth, by storage and dir": (*PLAN, "--balance", "storage,log-dirs"),
    },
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
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss, status)
"""


def measure(folder: str, *arguments: str, times: int = 2) -> tuple[float, float, int]:
    """The best of so many runs: seconds, CPU seconds, and peak megabytes."""
    runs = []
    for _ in range(times):
        seconds, cpu, peak, status = subprocess.check_output(
            [sys.executable, "-c", TIMER, sys.executable, *arguments], cwd=folder
        ).split()
        allowed = (0, 1) if arguments[2] in ("check", "what-if") else (0,)  # they exit 1 on what they find
        assert int(status) in allowed, arguments
        runs.append((float(seconds), float(cpu), int(peak) // 1000))
    return tuple(map(min, zip(*runs, strict=True)))


def gap_to_bound(folder: str) -> str:
    claims = json.loads(Path(folder, "plan.json").read_text())["rackwise"]
    if "bytes_lower_bound" in claims:
        done, bound = claims["bytes"], claims["bytes_lower_bound"]
    else:
        done, bound = claims["moves"], claims["lower_bound"]
    gap = "at the bound" if done == bound else f"{done / max(bound, 1) - 1:.2%} over the bound"
    return f"{claims['moves']:,} moves, {gap}"


def rows(options):
    compileall.compile_dir(Path(rackwise.__file__).parent, quiet=1)  # as an installation does
    yield "case", "partitions", "seconds", "times json.load", "in CPU time", "peak MB", "result"
    for partitions, brokers in ((n, b) for n, b in BROKERS.items() if n <= options.largest):
        for (place, growing, detail), cases in CASES.items():
            if not (cases := {name: command for name, command in cases.items() if options.only in name}):
                continue
            with tempfile.TemporaryDirectory() as folder:
                empty = max(3, brokers // 10) if growing else 0
                made = clusters.cluster(partitions, brokers, place, empty=empty)
                Path(folder, "s.json").write_bytes(encode_snapshot(detail(made) if detail else made))
                Path(folder, "policy.json").write_text(json.dumps({"version": 1, "rules": RULES}))
                base, base_cpu, _ = measure(folder, *JSON_LOAD)
                for name, command in cases.items():
                    seconds, cpu, peak = measure(folder, "-m", "rackwise", *command, "--snapshot", "s.json")
                    result = gap_to_bound(folder) if command[0] == "plan" else ""
                    ratios = f"{seconds / base:.1f}", f"{cpu / base_cpu:.1f}"
                    yield name, f"{partitions:,}", f"{seconds:.2f}", *ratios, peak, result
