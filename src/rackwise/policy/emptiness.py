"""May these log dirs be pulled?

Only if each is known to hold no replica, no future replica and not the metadata log. What is unknown of its replicas
is an error too. A warning is for what may make the answer wrong, and cannot be known from here: a file system that
only looks shared, a replica that Kafka may yet put there, a metadata log whose place could not be read.
"""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from rackwise.model import words
from rackwise.model.admin import LIFT_IN_TIME
from rackwise.model.capacity import file_systems
from rackwise.model.dir_table import DirTable, holds_metadata_log
from rackwise.model.log_dirs import NamedLogDir, brokers_by_path, resolve
from rackwise.model.policy import Severity
from rackwise.model.record import RECORD_TOPIC, hidden_record_holders
from rackwise.model.snapshot import LogDir, LogDirId, Snapshot, presumption
from rackwise.model.table import NONE, Bools, any_in_row
from rackwise.model.violation import EMPTY_RULE, Group, Kind, Violation
from rackwise.policy.planned import Arrival
from rackwise.policy.sets import among


def of_hidden_record(snapshot: Snapshot, empty: Collection[int]) -> Iterator[Group]:
    """For whole brokers."""
    if holders := tuple(sorted(hidden_record_holders(snapshot).intersection(empty))):
        reason = f"{words.named('broker', holders)} must hold nothing, and log dirs show {RECORD_TOPIC} there"
        remedy = f"Run `rackwise plan --remove {words.ids(empty)}` with credentials that may describe that topic."
        violation = Violation(EMPTY_RULE, "error", "empty", RECORD_TOPIC, 0, holders, reason, remedy)
        yield Group(EMPTY_RULE, "error", "empty", reason, remedy, 1, (violation,))


class DirAudit:
    """`arrivals` are those of the plan that led to this snapshot. `listed` limits each group's violations."""

    def __init__(
        self, snapshot: Snapshot, named: Collection[NamedLogDir], arrivals: Iterable[Arrival], listed: int | None
    ) -> None:
        self._snapshot, self._table, self._listed = snapshot, snapshot.table, listed
        self._where = DirTable(snapshot)
        self._new = np.zeros(self._table.replicas.shape, np.bool_)  # the slots that the plan creates
        self.dirs, self._unseen = _resolved(named, snapshot)
        asked = {each.broker for each in self.dirs}
        for each in arrivals:
            if each.new and each.broker in asked and (row := self._table.find(each.partition)) is not None:
                self._new[row] |= self._table.replicas[row] == self._table.broker_index[each.broker]

    @cached_property
    def groups(self) -> list[Group]:
        found = [*self._of_unseen(), *self._of_futures(), *self._of_metadata_logs()]
        for path in sorted({each.path for each in self.dirs}):
            found += self._of_replicas(path, [each for each in self.dirs if each.path == path])
        found += [*self._of_hidden_record(), *self._of_file_systems(), *self._of_cordons()]
        return [group for group in found if group.count]

    def confirmations(self) -> Iterator[str]:
        """Sentences that name the dirs, if all of them passed."""
        if not any(group.severity == "error" for group in self.groups):
            for path, brokers in sorted(brokers_by_path(self.dirs).items()):
                yield f"No replica is in log dir {path} of {words.named('broker', brokers)}."
            if any(self._dir(each).cordoned for each in self.dirs):
                yield f"A cordon is in place. {LIFT_IN_TIME}"

    def _of_unseen(self) -> Iterator[Group]:
        snapshot = self._snapshot
        down = sorted(each for each in (*self.dirs, *self._unseen) if each.broker in snapshot.down)
        reason = "its broker is down or does not answer, so what it holds is unknown"
        remedy = " ".join(["Check again when the broker is back.", *presumption(snapshot)])
        yield self._of_dirs("error", "unknown", down, reason, remedy)
        unlisted = [each for each in self._unseen if each.broker not in snapshot.down]
        remedy = "Use `rackwise snapshot`, add the whole output of kafka-log-dirs, or name the brokers in place of `*`."
        yield self._of_dirs("error", "unknown", unlisted, "the log dirs of its broker are unknown", remedy)

    def _of_replicas(self, path: str, dirs: Sequence[LogDirId]) -> Iterator[Group]:
        table, snapshot = self._table, self._snapshot
        working = [each.broker for each in dirs if not self._dir(each).failed]
        failed = [each.broker for each in dirs if self._dir(each).failed]
        usable = [each.broker for each in dirs if self._takes_replicas(each)]
        inside = np.isin(self._where.replicas, [self._where.find(each.broker, path) for each in dirs])
        unplaced = self._where.unplaced
        on_failed_dir = table.offline & self._on([b.id for b in snapshot.brokers if any(d.failed for d in b.log_dirs)])
        drain = "Run `rackwise plan --remove-log-dir {flag}`."
        yield self._of_slots("empty", path, inside & self._on(working), "{dir} must hold nothing", drain)
        elsewhere = [n for n, each in enumerate(self._where.dirs) if each.path != path and self._dir(each).failed]
        lost = (inside | table.offline & ~np.isin(self._where.replicas, elsewhere)) & self._on(failed)
        yield self._of_slots("empty", path, lost, "is offline, and still assigned to {dir}, which has failed", drain)
        left = unplaced & self._new & self._on(usable)
        reason = "may land in {dir}, since the plan leaves the choice of a log dir to Kafka"
        remedy = 'Name one under "log_dirs", as `rackwise plan` does, or cordon this one first.'
        yield self._of_slots("unknown", path, left, reason, remedy)
        unknown = unplaced & ~self._new & ~on_failed_dir & self._on([*working, *failed])
        remedy = "Check again on the live cluster, or add the output of kafka-log-dirs for every topic as a --snapshot."
        yield self._of_slots("unknown", path, unknown, "is in an unknown log dir, which may be {dir}", remedy)

    def _of_futures(self) -> Iterator[Group]:
        asked = {self._where.find(each.broker, each.path): each for each in self.dirs}
        reason = "is being copied into a log dir that must hold nothing"
        remedy = "Stop the copy with `rackwise cancel`, or let it finish and then drain the dir."
        found = [
            (partition.id, each)
            for partition in self._where.with_futures()
            for future in partition.future
            if (each := asked.get(self._where.find(future.broker, future.log_dir)))
        ]
        violations = tuple(
            Violation(EMPTY_RULE, "error", "empty", *pid, (each.broker,), reason, remedy, each.path)
            for pid, each in found[: self._listed]
        )
        yield Group(EMPTY_RULE, "error", "empty", reason, remedy, len(found), violations)

    def _of_hidden_record(self) -> Iterator[Group]:
        holders = hidden_record_holders(self._snapshot)
        reason = f"may hold {RECORD_TOPIC}, which is on its broker and could not be described"
        remedy = "Check with credentials that may describe that topic."
        yield self._of_dirs("error", "unknown", [each for each in self.dirs if each.broker in holders], reason, remedy)

    def _of_metadata_logs(self) -> Iterator[Group]:
        holds = {each: holds_metadata_log(self._snapshot, each) for each in self.dirs}
        reason = "holds the metadata log, which no plan moves, and without which its broker stops"
        remedy = (
            "Before the disk is pulled: stop the broker, copy __cluster_metadata-0 to another disk, and point "
            "metadata.log.dir there. Without that setting, the metadata log is in the first of log.dirs."
        )
        yield self._of_dirs("error", "metadata_log", [each for each in holds if holds[each]], reason, remedy)
        unknown = [each for each in holds if holds[each] is None and each.broker not in self._snapshot.down]
        reason = "may hold the metadata log: where its broker keeps that is unknown"
        remedy = (
            "See that there is no __cluster_metadata-0 on the disk, or check on the live cluster with credentials "
            "that may describe the broker's configs."
        )
        yield self._of_dirs("warning", "metadata_log", unknown, reason, remedy)

    def _of_file_systems(self) -> Iterator[Group]:
        systems = file_systems({broker.id: broker.log_dirs for broker in self._snapshot.brokers})
        sharing: dict[tuple[str, ...], list[LogDirId]] = {}
        for each in self.dirs:
            system = next((system for system in systems[each.broker] if self._dir(each) in system), ())
            others = (LogDirId(each.broker, other.path) for other in system if other.path != each.path)
            if busy := tuple(sorted(other.path for other in others if self._in_use(other))):
                sharing.setdefault(busy, []).append(each)
        remedy = "They report the same size and free space. If `df` on the broker agrees, empty every dir on the disk."
        for busy, dirs in sharing.items():
            reason = f"shares its file system with {words.some(busy)}, which {'is' if len(busy) == 1 else 'are'} in use"
            yield self._of_dirs("warning", "shared_disk", dirs, reason, remedy)

    def _of_cordons(self) -> Iterator[Group]:
        dirs = [each for each in self.dirs if self._takes_replicas(each) and each.broker not in self._snapshot.down]
        reason = "is not known to be cordoned, so Kafka may still put a new replica in it"
        remedy = (
            "From Kafka 4.3, add it to the broker's cordoned.log.dirs. Before that, create and move no partition "
            "until it is out of log.dirs."
        )
        yield self._of_dirs("warning", "not_cordoned", dirs, reason, remedy)

    def _of_dirs(self, severity: Severity, kind: Kind, dirs: Sequence[LogDirId], reason: str, remedy: str) -> Group:
        violations = tuple(
            Violation(EMPTY_RULE, severity, kind, "", None, (each.broker,), reason, remedy, each.path)
            for each in dirs[: self._listed]
        )
        return Group(EMPTY_RULE, severity, kind, reason, remedy, len(dirs), violations)

    def _of_slots(self, kind: Kind, path: str, slots: Bools, reason: str, remedy: str) -> Group:
        """In the reason, `{dir}` stands for the dirs at fault. In the remedy, `{flag}` does."""
        table, rows = self._table, np.flatnonzero(any_in_row(slots))
        brokers = table.ids(np.unique(table.replicas[slots]))
        reason = reason.format(dir=f"log dir {path} of {words.named('broker', brokers)}")
        remedy = remedy.format(flag=shlex.quote(f"{words.ids(brokers)}:{path}"))
        violations = []
        for row in rows[: self._listed].tolist():
            pid, culprits = table.row(row).id, table.ids(table.replicas[row][slots[row]])
            violations.append(Violation(EMPTY_RULE, "error", kind, *pid, culprits, reason, remedy, path))
        return Group(EMPTY_RULE, "error", kind, reason, remedy, len(rows), tuple(violations))

    def _dir(self, log_dir: LogDirId) -> LogDir:
        return next(each for each in self._snapshot.broker[log_dir.broker].log_dirs if each.path == log_dir.path)

    def _takes_replicas(self, log_dir: LogDirId) -> bool:
        return self._dir(log_dir).usable and not self._snapshot.broker[log_dir.broker].cordoned

    def _on(self, brokers: Collection[int]) -> Bools:
        return among(brokers, self._table.brokers)[self._table.replicas]

    def _in_use(self, log_dir: LogDirId) -> bool:
        holding = self._where.find(log_dir.broker, log_dir.path) in self._occupied
        return holding or bool(holds_metadata_log(self._snapshot, log_dir))

    @cached_property
    def _occupied(self) -> set[int]:
        where = self._where
        futures = {where.find(each.broker, each.log_dir) for p in where.with_futures() for each in p.future}
        return futures.union(np.flatnonzero(np.bincount(where.replicas[where.replicas != NONE])).tolist())


def _resolved(named: Collection[NamedLogDir], snapshot: Snapshot) -> tuple[tuple[LogDirId, ...], list[LogDirId]]:
    """The dirs that the names stand for, and those that they may, on brokers whose log dirs are unknown."""
    unlisted = snapshot.table.broker_index.keys() - {broker.id for broker in snapshot.brokers if broker.log_dirs}
    down = unlisted & snapshot.down
    dirs = resolve([each for each in named if each.broker not in down], snapshot, "--empty")
    unseen = {LogDirId(b, path) for broker, path in named for b in (unlisted if broker is None else down & {broker})}
    return dirs, sorted(unseen)
