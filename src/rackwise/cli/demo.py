"""`rackwise demo`."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click

from rackwise.cli.moving import carry_out, complete, give_up
from rackwise.cluster.interface import Cluster
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.apply import preflight
from rackwise.formats.journal import MemoryJournal
from rackwise.model.connection import Connection
from rackwise.model.errors import Unfinished
from rackwise.model.moves import Ledger, Limits
from rackwise.model.request import Request
from rackwise.model.snapshot import Broker, PartitionId, Snapshot
from rackwise.planner.proposal import propose
from rackwise.planner.survey import survey
from rackwise.report import moves as report
from rackwise.report.plan import plan_lines
from rackwise.report.status import status_lines
from rackwise.report.terminal import Results, note, show
from rackwise.sandbox import Layout, Sandbox
from rackwise.sandbox.distribution import Unavailable

RACKS = ("a", "b", "c")
TOPICS = {"orders": 12, "payments": 6, "clicks": 6}
PARTITIONS = [PartitionId(topic, n) for topic, count in TOPICS.items() for n in range(count)]
DISK = 10**12
say = Results(as_json=False).say


@click.command("demo")
@click.option("--simulated", is_flag=True, help="Use the simulated cluster, even if Kafka can be had.")
def command(simulated: bool) -> None:
    """Grow a cluster from 3 brokers to 6 under a producer: on a sandbox if Java and Kafka can be had, else simulated.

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
    from rackwise.cluster.kafka.traffic import Traffic

    with (
        tempfile.TemporaryDirectory(prefix="rackwise-demo-") as folder,
        Sandbox.up(Path(folder) / "kafka", Layout(racks=RACKS), progress=note) as sandbox,
        closing(KafkaCluster(Connection(tuple(sandbox.bootstrap.split(","))))) as cluster,
    ):
        say(f"This is real Kafka {sandbox.version}, in a sandbox on this machine.")
        _create_topics(cluster)
        with Traffic(sandbox.bootstrap, PARTITIONS, per_second=100) as traffic:
            _tour(cluster, lambda: sandbox.add_brokers(*RACKS))
        lost, retries = traffic.lost(), traffic.errors.total() - traffic.not_enough_replicas
    say(
        f"The producer (acks=all) had {len(traffic.acknowledged):,} records acknowledged, of which {len(lost)} could "
        f"not be read back. {traffic.not_enough_replicas} writes were refused for want of replicas; {retries} met "
        "another error, such as a change of leader, which a client retries by default and this one does not."
    )
    if lost or traffic.not_enough_replicas:
        raise Unfinished("The demo lost or failed a write. Please report this.")


def _on_simulation() -> None:
    say("This is the simulated cluster, on a virtual clock.")
    brokers = [Broker(b, rack, True, DISK, DISK) for b, rack in enumerate(RACKS * 2, 1)]
    cluster = SimulatedCluster(Snapshot(cluster_id="simulated", brokers=tuple(brokers[:3]), partitions=()))
    _create_topics(cluster)
    for partition in PARTITIONS:
        cluster.produce(partition, 100_000)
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


def _tour(cluster: Cluster, add_brokers: Callable[[], object]) -> None:
    say("Three brokers hold every partition, and a producer is writing. Three more join.")
    add_brokers()
    snapshot = cluster.snapshot()
    show(["", "$ rackwise status", *status_lines(survey(snapshot), [], False)])
    proposal = propose(snapshot, Request(max_disk=100))
    show(["", "$ rackwise plan --out plan.json", *plan_lines(proposal), "", "$ rackwise apply plan.json"])
    limits = Limits(max_disk=100, patience=120)
    work = preflight.prepare(proposal.plan, snapshot, limits, Ledger())
    say(*report.preview(work, limits, False))
    state, signals = carry_out(cluster, MemoryJournal(), work, limits, Ledger(), snapshot, True)
    say(*report.ending(state, cluster.clock.now() - state.began, False))
    if not complete(state):
        give_up(state.stopping or "Not every move was made.", True, signals, refused=False)
    show(["", "$ rackwise status", *status_lines(survey(cluster.snapshot()), [], False), ""])
