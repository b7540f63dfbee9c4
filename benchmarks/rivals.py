"""Moves and time beside Kafka's own generator and kafka-utils, on the same clusters.

Each rival is called as a library and timed around that call alone, as rackwise is. Kafka's jars come from the sandbox's
cache, and kafka-utils is installed beside them, since it needs a kafka-python of its own.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import rackwise
from benchmarks import clusters
from rackwise.formats.snapshot import encode_snapshot
from rackwise.sandbox.distribution import cache_folder, find_distribution

HERE = Path(__file__).parent
KAFKA_UTILS = "kafka-utils==4.1.0"
PATIENCE_SECONDS = 300


def kafka_utils() -> Path:
    folder = cache_folder() / KAFKA_UTILS
    if not folder.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", folder, KAFKA_UTILS, "setuptools<80"], check=True
        )
    return folder


def rows(_):
    yield "cluster", "tool", "moves", "replicas on a broker", "breaking the rack rule", "time over ours"
    cases = {
        "grow 6 to 9, 1,000 partitions": (clusters.cluster(1000, 6, empty=3), ()),
        "grow 30 to 36, 10,000": (clusters.cluster(10_000, 30, empty=6), ()),
        "drifted 24, 5,000": (clusters.cluster(5000, 24, clusters.drifted), ()),
        "retire 3 of 12, 3,000": (clusters.cluster(3000, 12), (10, 11, 12)),
    }
    commands = {
        "Kafka's generator": [
            "java",
            "-cp",
            f"{find_distribution('4.4.0', False, print).libs}/*",
            HERE / "Generate.java",
        ],
        "kafka-utils": [sys.executable, "-S", HERE / "run_kafka_utils.py", kafka_utils()],
    }
    for name, (snapshot, remove) in cases.items():
        began = time.perf_counter()
        plan = rackwise.plan(snapshot, rackwise.Request(balance="count", tolerance=0, remove=remove)).plan
        ours = time.perf_counter() - began
        answers = {"rackwise, tolerance 0": (ours, plan)}
        with tempfile.TemporaryDirectory() as folder:
            given, answer = Path(folder, "s.json"), Path(folder, "p.json")
            given.write_bytes(encode_snapshot(snapshot))
            for tool, command in commands.items():
                arguments = [*command, given, answer, *map(str, remove)]
                seconds = float(
                    subprocess.run(arguments, capture_output=True, check=True, timeout=PATIENCE_SECONDS).stdout
                )
                answers[tool] = seconds, rackwise.read_plan(answer)
        for tool, (seconds, plan) in answers.items():
            sets = {p.id: p.replicas for p in snapshot.partitions} | {c.id: c.replicas for c in plan.partitions}
            moves = sum(len(set(sets[p.id]) - set(p.replicas)) for p in snapshot.partitions)
            load = Counter(b for replicas in sets.values() for b in replicas).values()
            broken = sum(group.count for group in rackwise.check(snapshot, plan=plan).groups if group.kind == "rack")
            yield name, tool, f"{moves:,}", f"{min(load)}-{max(load)}", broken, f"{seconds / ours:.1f}"
