"""Where a command's cluster comes from: Kafka, or a snapshot."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

from rackwise.cli.options import RACKS, option
from rackwise.cluster.interface import EVERYTHING, Cluster
from rackwise.formats.snapshot import read_snapshot
from rackwise.model.admin import Scope
from rackwise.model.connection import Connection
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Snapshot
from rackwise.report.terminal import note

if TYPE_CHECKING:
    from rackwise.formats.journal import Journal
    from rackwise.model.policy import Policy


@dataclass(frozen=True)
class Source:
    connection: Connection | None
    files: tuple[str, ...] = ()
    racks: Mapping[int, str] | None = None
    min_isr: int | None = None
    name: str | None = None  # of the context
    policy_file: str | None = None

    @property
    def rehearsal(self) -> bool:
        return self.connection is None

    def snapshot(self, scope: Scope = EVERYTHING) -> Snapshot:
        """The cluster now. Files are always read whole."""
        if self.connection is None:
            return read_snapshot(*self.files, racks=self.racks, min_isr=self.min_isr)
        with self.cluster() as cluster:
            return cluster.snapshot(scope)

    @contextmanager
    def cluster(self) -> Iterator[Cluster]:
        cluster: Cluster
        if self.connection is None:
            from rackwise.cluster.simulated import SimulatedCluster

            cluster = SimulatedCluster(self.snapshot())
            note("This is a rehearsal on a simulated cluster. Nothing real is changed.")
        else:
            from rackwise.cluster.kafka import KafkaCluster

            cluster = KafkaCluster(self.connection)
        with closing(cluster):
            yield cluster

    @contextmanager
    def journal(self, cluster_id: str | None, command: str) -> Iterator[Journal]:
        """The cluster's journal, locked against this user's other commands."""
        from rackwise.formats.journal import FileJournal, MemoryJournal

        if self.connection is None:
            yield MemoryJournal()
        else:
            journal = FileJournal(cluster_id or ",".join(self.connection.bootstrap))
            with journal.locked(command):
                yield journal

    def policy(self) -> Policy | None:
        if self.policy_file is None:
            return None
        from rackwise.formats.policy import read_policy

        return read_policy(self.policy_file)


def with_source(
    *, policy: bool = False, many: bool = False
) -> Callable[[Callable[..., int | None]], Callable[..., int | None]]:
    """Give a command the source flags. It receives `source`, or with `many` the list `sources`."""

    def decorate(command: Callable[..., int | None]) -> Callable[..., int | None]:
        @wraps(command)
        def call(
            bootstrap_server: str | None,
            snapshot: tuple[str, ...],
            racks: Mapping[int, str] | None,
            min_isr: int | None,
            policy_file: str | None = None,
            **rest: Any,
        ) -> int | None:
            if bool(bootstrap_server) == bool(snapshot):
                raise BadInput("Name one source: -b HOST:PORT, --context NAME or --snapshot FILE.")
            connection = Connection(tuple(bootstrap_server.split(","))) if bootstrap_server else None
            source = Source(connection, snapshot, racks, min_isr, policy_file=policy_file)
            return command(sources=[source], **rest) if many else command(source=source, **rest)

        flags = [
            option("-b", "--bootstrap-server", metavar="HOST:PORT", help="Brokers to connect to."),
            option("--snapshot", multiple=True, metavar="FILE", help="Work offline, from these files."),
            option("--racks", type=RACKS, help="Racks that the files lack, as 1-3=a,4-6=b."),
            option("--min-isr", type=int, metavar="N", help="The min ISR that the files lack."),
        ]
        if policy:
            flags.append(option("--policy", "policy_file", metavar="FILE", help="The placement policy."))
        decorated: Callable[..., int | None] = call
        for flag in reversed(flags):
            decorated = flag(decorated)
        return decorated

    return decorate
