"""Every goal on clusters whose shapes strain the planner: its CPU time, and how far the plan is over its bound."""

import compileall
import json
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

import rackwise
from benchmarks import clusters, speed
from rackwise.formats.snapshot import encode_snapshot
from rackwise.model.snapshot import Broker, Partition, Snapshot, Topic

PARTITIONS = 100_000


class Shape(NamedTuple):
    """A cluster that has just grown. Its partitions are placed at random on the old brokers, evenly over racks."""

    old_brokers: int = 30
    new_brokers: int = 6
    racks: int = 3
    factors: tuple[int, ...] = (3,)  # each topic has one of these
    partitions_per_topic: int = 50
    topic_size_sigma: float = 1  # sizes are lognormal, both between topics and within one
    partition_size_sigma: float = 0.3
    old_disk: float = 2  # as a multiple of the fullest broker's logs
    new_disk: float = 2
    power_feeds: int = 0  # a label that cuts across racks; the policy allows one replica on each


SHAPES = {
    "plain": Shape(),
    "wide": Shape(old_brokers=900, new_brokers=99),
    "nearly-full": Shape(old_disk=1.12, new_disk=0.4),
    "heavy-tail": Shape(topic_size_sigma=2.5, partition_size_sigma=1),
    "mixed-factors": Shape(old_brokers=31, racks=4, factors=(1, 2, 3, 3, 4, 5), partitions_per_topic=12),
    "cross-label": Shape(old_brokers=54, partitions_per_topic=25, power_feeds=4),
}
GOALS = "none", "leaders", "count", "topic", "storage", "traffic", "count,storage,traffic"


def cluster(shape: Shape, partitions: int, seed: int = 1, traffic: bool = True) -> Snapshot:
    rng, rows, topics, used = Random(seed), [], [], Counter()
    racks = [range(first, shape.old_brokers + 1, shape.racks) for first in range(1, shape.racks + 1)]
    while len(rows) < partitions:
        topics.append(Topic(f"topic-{len(topics)}", 2))
        factor, typical = rng.choice(shape.factors), rng.lognormvariate(18, shape.topic_size_sigma)
        for n in range(min(shape.partitions_per_topic, partitions - len(rows))):
            replicas = _across_racks(rng, racks, factor)
            size = int(typical * rng.lognormvariate(0, shape.partition_size_sigma))
            rows.append(Partition(topics[-1].name, n, replicas, replicas, replicas[0], size))
            used.update(dict.fromkeys(replicas, size))
    brokers, fullest = [], max(used.values())
    for b in range(1, shape.old_brokers + shape.new_brokers + 1):
        disk = int(fullest * (shape.old_disk if b <= shape.old_brokers else shape.new_disk))
        brokers.append(Broker(b, f"rack{b % shape.racks}", True, disk, disk - used[b]))
    made = Snapshot(cluster_id="benchmark", brokers=tuple(brokers), topics=tuple(topics), partitions=tuple(rows))
    return clusters.with_traffic(made, seed) if traffic else made


def _across_racks(rng: Random, racks: list[range], factor: int) -> tuple[int, ...]:
    deep = -(-factor // len(racks))
    drawn = [rng.sample(rack, deep) for rack in rng.sample(racks, len(racks))]
    return tuple(b for layer in zip(*drawn, strict=True) for b in layer)[:factor]


def policy(shape: Shape) -> dict:
    ids, feeds = range(1, shape.old_brokers + shape.new_brokers + 1), shape.power_feeds
    labels = [{"match": list(ids[n::feeds]), "labels": {"feed": f"feed{n}"}} for n in range(feeds)]
    rule = {"name": "feeds", "topics": "*", "spread": {"by": "feed", "max": 1}}
    return {"version": 1, "brokers": labels, "rules": [rule]}


def rows(options):
    compileall.compile_dir(Path(rackwise.__file__).parent, quiet=1)  # as an installation does
    yield "shape", "goal", "CPU seconds", "times json.load", "result"
    for name, shape in SHAPES.items():
        if not (goals := [goal for goal in GOALS if options.only in f"{name} {goal}"]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "s.json").write_bytes(encode_snapshot(cluster(shape, min(PARTITIONS, options.largest))))
            command = ["-m", "rackwise", *speed.PLAN, "--snapshot", "s.json"]
            if shape.power_feeds:
                Path(folder, "policy.json").write_text(json.dumps(policy(shape)))
                command += ["--policy", "policy.json"]
            _, base, _ = speed.measure(folder, *speed.JSON_LOAD)
            for goal in goals:
                _, cpu, _ = speed.measure(folder, *command, "--balance", goal, times=1)
                yield name, goal, f"{cpu:.1f}", f"{cpu / base:.1f}", speed.gap_to_bound(folder)
