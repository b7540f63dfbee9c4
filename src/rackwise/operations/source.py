"""Where a cluster comes from: Kafka, or a snapshot on which to rehearse."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from rackwise.cluster.interface import EVERYTHING, Cluster
from rackwise.formats.snapshot import read_snapshot
from rackwise.model.admin import Scope
from rackwise.model.connection import Connection, shown
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Snapshot

if TYPE_CHECKING:  # a command that only reads a file should not wait for these
    from rackwise.formats.contexts import Contexts
    from rackwise.journal import Journal
    from rackwise.model.policy import Policy
    from rackwise.operations.session import Session


@dataclass(frozen=True)
class Source:
    connection: Connection | None
    files: tuple[str, ...] = ()
    racks: Mapping[int, str] | None = None
    min_isr: int | None = None
    name: str | None = None  # as the policy knows it
    policy_file: str | None = None
    one_of_several: bool = False
    context: str | None = None
    command_config: str | None = None
    local_journal: bool = False  # do without the record in the cluster

    @property
    def rehearsal(self) -> bool:
        return self.connection is None

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.connection.warnings if self.connection else ()

    @property
    def flags(self) -> str:
        """How to name this source in a command that we suggest. Client properties are left out, as they are secret."""
        if self.connection is None:
            return " ".join(f"--snapshot {shlex.quote(file)}" for file in self.files)
        if self.context:
            return f"--context {shlex.quote(self.context)}"
        return self._address_flags("-b", "-F")

    @property
    def kafka_flags(self) -> str:
        """The same for Kafka's own tools, which know no context."""
        return self._address_flags("--bootstrap-server", "--command-config")

    def _address_flags(self, server: str, config: str) -> str:
        address = shown(self.connection.bootstrap[0], "HOST:PORT") if self.connection else "HOST:PORT"
        flags = f"{server} {shlex.quote(address)}"
        return f"{flags} {config} {shlex.quote(self.command_config)}" if self.command_config else flags

    def protect(self, out: str | None, *others: str | None) -> None:
        """Refuse to write over a file that this command reads."""
        for file in filter(None, (*self.files, self.policy_file, self.command_config, *others)):
            with suppress(OSError, ValueError):
                if out and "-" not in (out, file) and Path(out).samefile(file):
                    raise BadInput(f"Writing {out} would replace a file that this command reads. Choose another name.")

    def require_live(self, measuring: str) -> None:
        """`measuring` is what the caller calls the arguments that ask for it."""
        if self.connection is None:
            raise BadInput(
                f"{measuring} need a live cluster, and a file has only the rates that were saved in it. Leave them "
                "out, or measure with `rackwise snapshot -b HOST:PORT --sample 30s`."
            )

    def snapshot(self, scope: Scope = EVERYTHING) -> Snapshot:
        """The cluster now. Files are always read whole."""
        if self.connection is None:
            return read_snapshot(*self.files, racks=self.racks, min_isr=self.min_isr)
        with closing(self.cluster()) as cluster:
            return self.marked(cluster, cluster.snapshot(scope))

    def marked(self, cluster: Cluster, snapshot: Snapshot) -> Snapshot:
        """A live cluster's snapshot, with the brokers that its record has as retired or demoted."""
        from rackwise.operations.marks import with_marks, with_roll_warning

        journal = self._journal(cluster, snapshot.cluster_id, folder=True)
        journal.read_on()
        return with_roll_warning(with_marks(snapshot, journal), journal)

    def cluster(self) -> Cluster:
        """The caller closes it."""
        if self.connection is None:
            from rackwise.cluster.simulated import SimulatedCluster

            return SimulatedCluster(self.snapshot())
        from rackwise.cluster.kafka import KafkaCluster

        return KafkaCluster(self.connection)

    @contextmanager
    def session(self, catch_signals: bool = False) -> Iterator[Session]:
        """Connect. Nothing is changed or created until something is run."""
        with closing(self.cluster()) as cluster:
            session = self.session_on(cluster)
            session.catches_signals = catch_signals
            yield session

    def session_on(self, cluster: Cluster, folder: bool = True) -> Session:
        """Without `folder`, the local journal is kept in memory."""
        from rackwise.journal.folder import Folder
        from rackwise.operations.session import Session

        if self.connection is None:
            return Session(cluster, _rehearsal_journal(cluster), self.policy, rehearsal=True)
        cluster_id = cluster.snapshot(Scope(frozenset(), sizes=False, quorum=False)).cluster_id
        journal = self._journal(cluster, cluster_id, folder)
        session = Session(cluster, journal, self.policy, local_by_choice=self.local_journal)
        if isinstance(journal.local, Folder):
            session.lock = journal.local.locked
        return session

    def _journal(self, cluster: Cluster, cluster_id: str | None, folder: bool) -> Journal:
        from rackwise.journal import Journal
        from rackwise.journal.folder import Folder
        from rackwise.journal.memory import Memory
        from rackwise.journal.record import ClusterRecord

        assert self.connection, "a rehearsal has no journal that lasts"
        record = None if self.local_journal else ClusterRecord(cluster, cluster_id or "")
        local = Folder(cluster_id or ",".join(self.connection.bootstrap)) if folder else Memory()
        return Journal(local, cluster.clock, record)

    def policy(self) -> Policy | None:
        if self.policy_file is None:
            return None
        from rackwise.formats.policy import read_policy

        policy = read_policy(self.policy_file)
        return structs.replace(policy, cluster=self.name, shared=policy.shared or self.one_of_several)


def _rehearsal_journal(cluster: Cluster) -> Journal:
    """It starts with the marks that the snapshot carries."""
    from rackwise.cluster.simulated import SimulatedCluster
    from rackwise.journal import Journal
    from rackwise.journal.memory import Memory
    from rackwise.model.marks import MARKS, marks_in

    assert isinstance(cluster, SimulatedCluster)
    journal = Journal(Memory(), cluster.clock)
    journal.write(MARKS, marks_in(cluster.given))
    return journal


def source_named(
    name: str | None,
    one_of_several: bool = False,
    contexts: Contexts | None = None,
    *,
    bootstrap_server: str | None = None,
    command_config: str | None = None,
    settings: tuple[tuple[str, str], ...] = (),
    snapshot: tuple[str, ...] = (),
    racks: Mapping[int, str] | None = None,
    min_isr: int | None = None,
    journal: str = "cluster",
    policy: str | None = None,
    no_policy: bool = False,
    cluster: str | None = None,
) -> Source:
    """`name` is a context's, among `contexts` if those have been read, and each keyword is the flag of that name."""
    if snapshot and bootstrap_server:
        raise BadInput("Name one source: -b or --snapshot, not both.")
    if one_of_several and (snapshot or bootstrap_server or cluster):
        raise BadInput("With several contexts, leave out -b, --snapshot and --cluster.")
    if not snapshot and (racks or min_isr):
        raise BadInput("--racks and --min-isr go with --snapshot. A live cluster reports its own.")
    if policy and no_policy:
        raise BadInput("Give --policy or --no-policy, not both.")
    connection = None
    if name or not snapshot:
        from rackwise.formats.contexts import Context, Contexts

        context = (contexts or Contexts(name)).named(name) if name else Context()
        policy = None if no_policy else policy or context.policy
        if not snapshot:
            connection = Context(
                name,
                bootstrap_server or context.bootstrap,
                command_config or context.command_config,
                {**context.properties, **dict(settings)},
            ).connection()
    return Source(
        connection,
        files=snapshot,
        racks=racks,
        min_isr=min_isr,
        name=cluster or name,
        policy_file=policy,
        one_of_several=one_of_several,
        context=name,
        command_config=command_config,
        local_journal=journal == "local",
    )
