"""Looking at a large cluster: steps of `roll` and cycles of `watch`, on replies that are replayed over loopback."""

import multiprocessing
import signal
import time
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import pairwise
from random import Random
from statistics import median

from kafka import KafkaAdminClient
from msgspec.structs import replace

from benchmarks import shapes
from rackwise.control.roll.homes import Homes
from rackwise.control.roll.state import Attempt, Phase, RollOptions, RollRecord
from rackwise.control.roll.steps import Roll
from rackwise.control.watch.deciding import Looked, WatchOptions
from rackwise.model.connection import Connection
from rackwise.model.snapshot import Snapshot
from rackwise.operations.source import Source
from rackwise.operations.watch import watch
from tests.support.replay import replaying

PARTITIONS, BROKERS, TIMES = 200_000, 60, 5
WHOLE_SECONDS, WAITING_SECONDS = 2, 0.5  # the targets


def cluster(partitions: int, per_topic: int) -> Snapshot:
    """As after some restarts, each ISR is in an order of its own."""
    shape = shapes.Shape(old_brokers=BROKERS, new_brokers=0, partitions_per_topic=per_topic)
    made, rng = shapes.cluster(shape, partitions, traffic=False), Random(1)
    return replace(made, partitions=tuple(replace(p, isr=tuple(rng.sample(p.isr, 3))) for p in made.partitions))


def catching_up(snapshot: Snapshot, batch: list[int]) -> Snapshot:
    """The batch has just restarted, and is in no ISR."""
    isrs = (tuple(b for b in p.isr if b not in batch) for p in snapshot.partitions)
    partitions = (replace(p, isr=isr, leader=isr[0]) for p, isr in zip(snapshot.partitions, isrs, strict=True))
    return replace(snapshot, partitions=tuple(partitions))


@contextmanager
def served(snapshot: Snapshot):
    """The address of brokers in another process, so that their work is not counted as ours."""

    def serve():
        with replaying(snapshot) as replay:
            theirs.send(replay.bootstrap)
            theirs.recv()

    ours, theirs = multiprocessing.Pipe()
    (process := multiprocessing.get_context("fork").Process(target=serve, daemon=True)).start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        process.join()


def source(bootstrap: str) -> Source:
    return Source(Connection((bootstrap,), {"request.timeout.ms": "600000"}))  # each reply is slow to build at first


def now() -> tuple[float, float]:
    return time.process_time(), time.perf_counter()


def typical(marks: list[tuple[float, float]]) -> tuple[float, ...]:
    """The median CPU and wall seconds between these moments, but for the first span, which builds the replies."""
    return tuple(median(b - a for a, b in pairwise(clock[1:])) for clock in zip(*marks, strict=True))


def repeated(work) -> tuple[float, ...]:
    marks = [now()]
    for _ in range(TIMES + 1):
        work()
        marks.append(now())
    return typical(marks)


def describing(bootstrap: str) -> tuple[float, ...]:
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap, request_timeout_ms=600_000)) as admin:
        return repeated(admin.describe_topics)


def rolling(bootstrap: str, under_way: list[int]) -> tuple[float, ...]:
    """With no node under way, it is the step that chooses a batch."""
    with source(bootstrap).session() as session:
        snapshot, attempts = session.snapshot(), tuple(Attempt(node, Phase.PROVED) for node in under_way)
        record, options = RollRecord(tuple(snapshot.broker), 0, attempts=attempts), RollOptions(cap=BROKERS // 3)
        roll = Roll.begin(record, None, Homes(), options, snapshot, session.cluster.clock.now())
        roll = roll.step(session.observe(roll.look)).operation

        def step():
            seen = session.observe(roll.look)
            assert seen.snapshot and roll.step(seen).operation.state.record.attempts, seen.error

        return repeated(step)


def watching(bootstrap: str, average: float) -> tuple[float, ...]:
    marks, signals = [now()], []

    def tell(event):
        assert isinstance(event, Looked) and event.outlook, event
        marks.append(now())
        if len(marks) > TIMES + 1:
            signals.append(signal.SIGTERM)

    with closing((given := source(bootstrap)).cluster()) as connected:
        watch(given, connected, WatchOptions(interval=0, average=average), lambda: None, tell, signals)
    return typical(marks)


def cases(well: str, hurt: AbstractContextManager[str], batch: list[int]):
    """Each with its target, and its CPU and wall seconds. Within `hurt`, the batch is not back yet."""
    yield "roll, choosing a batch on a whole look", WHOLE_SECONDS, rolling(well, [])
    yield "watch --average 0", WHOLE_SECONDS, watching(well, 0)
    yield "watch, measuring traffic", WHOLE_SECONDS, watching(well, 900)
    with hurt as bootstrap:
        yield "roll, waiting for a third of the brokers", WAITING_SECONDS, rolling(bootstrap, batch)


def rows(options):
    yield "topics", "case", "CPU seconds", "wall seconds", "CPU over kafka-python's describe_topics", "target"
    for per_topic in (50, 10):
        whole = cluster(min(PARTITIONS, options.largest), per_topic)
        batch = [broker.id for broker in whole.brokers if broker.rack == "rack0"]
        with served(whole) as well:
            base, _ = describing(well)
            for case, target, (cpu, wall) in cases(well, served(catching_up(whole, batch)), batch):
                verdict = f"{'within' if cpu <= target else 'OVER'} {target} s"
                yield f"{len(whole.topics):,}", case, f"{cpu:.2f}", f"{wall:.2f}", f"{cpu / base:.1f}", verdict
