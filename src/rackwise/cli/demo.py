"""`rackwise demo`."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click

from rackwise.cluster.interface import Cluster
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.hotspots import LISTED
from rackwise.journal import Journal
from rackwise.journal.memory import Memory
from rackwise.model.connection import Connection
from rackwise.model.errors import Unfinished
from rackwise.model.measured import Measuring
from rackwise.model.request import Balance, Request
from rackwise.model.snapshot import Broker, PartitionId, Snapshot
from rackwise.operations import apply
from rackwise.operations.measuring import measure
from rackwise.operations.session import Session
from rackwise.operations.top import top
from rackwise.planner.proposal import propose
from rackwise.report import moves as report
from rackwise.report.plan import plan_lines
from rackwise.report.status import status_lines
from rackwise.report.terminal import Results, note_progress, show
from rackwise.report.traffic import hot_lines
from rackwise.sandbox import Layout, Sandbox
from rackwise.sandbox.distribution import Unavailable
from rackwise.survey import survey

RACKS = ("a", "b", "c")
TOPICS = {"orders": 12, "payments": 6, "clicks": 6}
PARTITIONS = [PartitionId(topic, n) for topic, count in TOPICS.items() for n in range(count)]
BUSY = [partition for partition in PARTITIONS if partition.partition % 3 == 0]  # broker 1 leads them all
WRITES = PARTITIONS + 9 * BUSY  # one round of the producer
CREATING_SECONDS, SAMPLE_SECONDS = 60, 8
TOLERANCE = 15  # for `top`, since so short a sample is rough
DISK = 10**12
say = Results(as_json=False).say


@click.command("demo")
@click.option("--simulated", is_flag=True, help="Use the simulated cluster, even if Kafka can be had.")
def command(simulated: bool) -> None:
    """Relieve a hot broker, then grow from 3 brokers to 6, all under a producer.

    It runs on a sandbox if Java and Kafka can be had, and else on the simulated cluster.

    \b
    Example:
      rackwise demo
    """
    try:
        if not simulated:
            _on_kafka()
            return
    except Unavailable as error:
        say(f"Real Kafka cannot be had. {error}")
    _on_simulation()


def _on_kafka() -> None:
    from rackwise.cluster.kafka import KafkaCluster
    from rackwise.cluster.kafka.producer import CheckedProducer

    with (
        tempfile.TemporaryDirectory(prefix="rackwise-demo-") as folder,
        Sandbox.up(Path(folder) / "kafka", Layout(racks=RACKS), progress=note_progress) as sandbox,
        closing(KafkaCluster(Connection(tuple(sandbox.bootstrap.split(","))))) as cluster,
    ):
        say(f"This is real Kafka {sandbox.version}, in a sandbox on this machine.")
        _create_topics(cluster)
        with CheckedProducer(sandbox.bootstrap, WRITES, per_second=200) as producer:
            _tour(cluster, lambda: sandbox.add_brokers(*RACKS))
        lost, retries = producer.lost(), producer.errors.total() - producer.not_enough_replicas
    say(
        f"The producer (acks=all) had {len(producer.acknowledged):,} records acknowledged, of which {len(lost)} could "
        f"not be read back. {producer.not_enough_replicas} writes were refused for want of replicas; {retries} met "
        "another error, such as a change of leader, which a client retries by default and this one does not."
    )
    if lost or producer.not_enough_replicas:
        raise Unfinished("The demo lost or failed a write. Please report this.")


def _on_simulation() -> None:
    say("This is the simulated cluster, on a virtual clock.")
    brokers = [Broker(b, rack, True, DISK, DISK) for b, rack in enumerate(RACKS * 2, 1)]
    cluster = SimulatedCluster(Snapshot(cluster_id="simulated", brokers=tuple(brokers[:3]), partitions=()))
    _create_topics(cluster)
    for partition in PARTITIONS:
        cluster.produce(partition, 25_000 * WRITES.count(partition))
    cluster.clock.sleep(3600)
    spare: list[int] = []
    cluster.on_change(lambda changed: spare.extend(map(cluster.spare, changed)))
    _tour(cluster, lambda: list(map(cluster.nodes.add, brokers[3:])))
    say(f"Moments at which a partition had too few in-sync replicas to take writes: {sum(n < 0 for n in spare)}.")


def _create_topics(cluster: Cluster) -> None:
    for topic, count in TOPICS.items():
        assignment = [tuple((n + k) % 3 + 1 for k in range(3)) for n in range(count)]
        if rejection := cluster.create_topic(topic, assignment, {"min.insync.replicas": "2"}):
            raise Unfinished(f"Cannot create topic {topic}: {rejection.message}.")
    # Brokers learn of a topic a moment later, and a sample that began before then would leave its traffic unknown.
    cluster.clock.sleep(CREATING_SECONDS, lambda: cluster.logs(cluster.snapshot()).states.keys() >= set(PARTITIONS))


def _tour(cluster: Cluster, add_brokers: Callable[[], object]) -> None:
    session = Session(cluster, Journal(Memory(), cluster.clock), catches_signals=True)
    say("Three brokers hold every partition and lead equally many, and a producer is writing.")
    _move(session, _top(cluster), "traffic")
    _top(cluster)
    show(["", "Three more brokers join."])
    add_brokers()
    _move(session, _status(cluster), "count")
    _status(cluster)
    show([""])


def _top(cluster: Cluster) -> Snapshot:
    show(["", f"$ rackwise top --sample {SAMPLE_SECONDS}s --tolerance {TOLERANCE}"])
    snapshot = measure(cluster, Measuring(SAMPLE_SECONDS))
    show(hot_lines(top(snapshot, None, TOLERANCE, LISTED), False))
    return snapshot


def _status(cluster: Cluster) -> Snapshot:
    snapshot = cluster.snapshot()
    show(["", "$ rackwise status", *status_lines(survey(snapshot), [], False)])
    return snapshot


def _move(session: Session, snapshot: Snapshot, goal: Balance) -> None:
    proposal = propose(snapshot, Request(balance=goal, max_disk=100))
    flags = f"--balance traffic --sample {SAMPLE_SECONDS}s " if goal == "traffic" else ""
    show(["", f"$ rackwise plan {flags}--out plan.json", *plan_lines(proposal), "", "$ rackwise apply plan.json"])
    prepared = apply.prepare(session, proposal.plan, {"max_disk": 100, "patience": 120})
    say(*report.preview(prepared, False))
    with report.Narrator(rehearsal=True) as narrator:
        applied = prepared.run(narrator)
    say(*report.ending(applied, False) if applied else ())
    if applied and (error := applied.ran.error(advice="")):
        raise error
