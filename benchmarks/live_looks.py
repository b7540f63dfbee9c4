"""The cases of `looks` on real Kafka at two sizes, which gives what each further partition costs. This needs Java."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks import looks
from rackwise.sandbox import Layout
from tests.support.clusters import ring
from tests.support.live_kafka import LiveKafka

SMALL, LARGE, PER_TOPIC = 500, 5000, 50


@contextmanager
def without_broker(kafka, broker):
    kafka.stop(broker)
    kafka.wait_gone(broker)
    yield kafka.address(1)


def measured(partitions: int) -> dict[str, tuple[float, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        kafka = LiveKafka.up_for_tests(Path(folder), Layout(racks=("a", "b", "c"), version="4.4.0"))
        try:
            wanted = {"assignments": dict(enumerate(map(list, ring(kafka.brokers, PER_TOPIC))))}
            for n in range(partitions // PER_TOPIC - 1):
                kafka.admin().create_topics({f"topic-{n}": wanted}, timeout_ms=120_000)
            kafka.create_topic(ring(kafka.brokers, PER_TOPIC))  # which waits until every broker has come this far
            kafka.wait_in_sync()
            return {case: seconds for case, _, seconds in looks.cases(kafka.address(1), without_broker(kafka, 3), [3])}
        finally:
            kafka.close_clients()
            kafka.down()


def rows(_):
    if not shutil.which("java"):
        yield ("Java is not installed, so this part was left out.",)
        return
    yield "case", *(f"{n:,}: CPU, wall seconds" for n in (SMALL, LARGE)), f"at that slope, {looks.PARTITIONS:,}"
    small, large = measured(SMALL), measured(LARGE)
    for case, first in small.items():
        steps = (looks.PARTITIONS - SMALL) / (LARGE - SMALL)
        projected = [a + (b - a) * steps for a, b in zip(first, large[case], strict=True)]
        yield case, *(f"{cpu:.3f}, {wall:.3f}" for cpu, wall in (first, large[case], projected))
