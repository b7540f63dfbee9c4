"""The cluster that `connect` returns: a method for each command."""

import os
from collections.abc import Iterable, Mapping
from typing import Self, Unpack

from rackwise.api import looking, moves, restarts
from rackwise.api.brokers import (
    DrainOptions,
    PreparedWorkflow,
    one_broker,
    prepare_workflow,
    read_drain,
    some_brokers,
)
from rackwise.api.features import prepare_finalize, take_features
from rackwise.api.labels import ids_on, resolved_on
from rackwise.api.offline import Globs, Ids, given_plan, nodes_to_stop, read_plan
from rackwise.api.prepared import Prepared
from rackwise.api.restarts import Duration, RestartOptions, RollOptions
from rackwise.api.sessions import Sessions
from rackwise.api.topics import prepare_topic
from rackwise.control.apply.state import ELECTIONS_A_SECOND
from rackwise.formats import arguments
from rackwise.formats.files import FilePath
from rackwise.model.moves import Limits
from rackwise.model.plan import Plan
from rackwise.model.policy import Policy
from rackwise.model.snapshot import LARGEST_ID, MOST_REPLICAS, Replicas, Snapshot
from rackwise.operations import topic
from rackwise.operations.broker import leadership, rebuild, retire
from rackwise.operations.history import history
from rackwise.operations.ok_to_stop import Question
from rackwise.planner.new_partitions import MOST_PARTITIONS
from rackwise.report.documents.apply import Applied, Cancelled, NotApplied
from rackwise.report.documents.check import Check
from rackwise.report.documents.features import Features, Finalized
from rackwise.report.documents.history import History, history_document
from rackwise.report.documents.reconfigure import Reconfigured
from rackwise.report.documents.roll import Rolled, Schedule
from rackwise.report.documents.status import Status
from rackwise.report.documents.throttle import Throttled
from rackwise.report.documents.top import Top
from rackwise.report.documents.topic import Placed

Assignment = str | Iterable[Iterable[int]]


class Cluster:
    """Made by `connect`. Any thread may use it. Each argument is the command's flag of that name.

    A method that would change the cluster only checks, and returns a `Prepared`, whose `run` makes the change.
    """

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<rackwise.Cluster {self._sessions.source.flags}>"

    def close(self) -> None:
        """A run on another thread goes on to its end."""
        self._sessions.close()

    @property
    def rehearsal(self) -> bool:
        return self._sessions.source.rehearsal

    @property
    def policy(self) -> Policy | None:
        """The one that it obeys, with this cluster's name in it, to pass to `plan` and `check`."""
        return self._sessions.policy

    @property
    def warnings(self) -> list[str]:
        """Of client properties that are not used."""
        return list(self._sessions.warnings)

    def snapshot(self, *, sample: Duration | None = None, look_back: Duration | None = None) -> Snapshot:
        """With `sample` or `look_back`, partitions have `bytes_in` and `bytes_out`, and `measured` says how."""
        return looking.take_snapshot(self._sessions, looking.read_measuring(self._sessions, sample, look_back))

    def status(
        self,
        *,
        tolerance: float | str = 5,
        max_disk: float | str = 90,
        verbose: bool = False,
        sample: Duration | None = None,
        look_back: Duration | None = None,
    ) -> Status:
        """Load, health and the runs in progress. With `verbose`, its lists name every partition."""
        return looking.take_status(
            self._sessions,
            looking.read_measuring(self._sessions, sample, look_back),
            arguments.percent_to_100("tolerance", tolerance),
            arguments.percent_to_100("max_disk", max_disk),
            arguments.truth("verbose", verbose),
        )

    def top(
        self,
        *,
        tolerance: float | str = 5,
        verbose: bool = False,
        sample: Duration | None = None,
        look_back: Duration | None = None,
    ) -> Top:
        """Each broker's traffic against its share, and what makes one hot. By default it samples for 15 seconds."""
        return looking.take_top(
            self._sessions,
            looking.read_measuring(self._sessions, sample, look_back),
            arguments.percent_to_100("tolerance", tolerance),
            arguments.truth("verbose", verbose),
        )

    def check(self, *, plan: Plan | FilePath | None = None, empty: Ids = ()) -> Check:
        """The violations now, or after the plan. `empty` takes ids, and log dirs such as `2:/data/1`."""
        if isinstance(plan, str | bytes | os.PathLike):
            plan = read_plan(plan)
        given = None if plan is None else given_plan(plan)
        emptied = resolved_on(self._sessions, arguments.brokers_and_log_dirs("empty", empty))
        return looking.check(self._sessions, given, emptied)

    def history(self) -> History:
        """The last runs, the newest first. Its `unknown` says why those of other machines are missing, if they are."""
        with self._sessions.open() as session:
            return history_document(history(session))

    def ok_to_stop(
        self, nodes: Ids, *, force_nodes: Ids = (), accept_unavailable: Globs = (), wait: Duration = 0
    ) -> looking.StopAnswer:
        """Whether these nodes may be down together now, in its `ok`. It keeps asking for `wait`, until they may."""
        question = Question(
            sorted(set(resolved_on(self._sessions, nodes_to_stop(nodes)))),
            ids_on(self._sessions, "force_nodes", force_nodes),
            arguments.globs("accept_unavailable", accept_unavailable),
        )
        return looking.ask(self._sessions, question, arguments.duration("wait", wait))

    def apply(
        self,
        plan: Plan | FilePath | None = None,
        *,
        resume: bool = False,
        rollback: bool = False,
        throttle: float | str | None = None,
        moves_per_broker: int | None = None,
        moves_at_once: int | None = None,
        by_topic: bool | None = None,
        copy_in_rack: bool | None = None,
        max_disk: float | str | None = None,
        timeout: Duration | None = None,
    ) -> Prepared[NotApplied, Applied]:
        """Carry out a plan, or roll it back. With no plan, `resume` or `rollback` takes the last one from the record.

        A limit that is None has its default, or what the resumed run had. For no throttle, pass `throttle="none"`.
        """
        limits = {
            "throttle": throttle,
            "moves_per_broker": moves_per_broker,
            "moves_at_once": moves_at_once,
            "by_topic": by_topic,
            "copy_in_rack": copy_in_rack,
            "max_disk": max_disk,
            "timeout": timeout,
        }
        return moves.prepare_apply(
            self._sessions, plan, arguments.truth("resume", resume), arguments.truth("rollback", rollback), limits
        )

    def cancel(self, topics: Globs | None = None, throttles: bool = False) -> Prepared[Cancelled, Cancelled]:
        """Stop moves in flight, and put back our throttles. With `throttles`, clear those that no record explains."""
        chosen = () if topics is None else arguments.some("topics", topics, arguments.globs)
        return moves.prepare_cancel(self._sessions, chosen, arguments.truth("throttles", throttles))

    def throttle(self, rate: float | str) -> Prepared[Throttled, Throttled]:
        """Change the pace of the moves in progress, whoever runs them."""
        return moves.prepare_throttle(self._sessions, arguments.throttle("rate", rate))

    def elect(
        self, *, brokers: Ids | None = None, topics: Globs | None = None, per_second: int = ELECTIONS_A_SECOND
    ) -> PreparedWorkflow:
        """Hand partitions back to their preferred leaders: all, or only those of these brokers or topics."""
        ids = () if brokers is None else some_brokers(self._sessions, "brokers", brokers)
        chosen = () if topics is None else arguments.some("topics", topics, arguments.globs)
        return prepare_workflow(
            self._sessions, leadership.elect(ids, chosen, arguments.per_second("per_second", per_second))
        )

    def retire_brokers(
        self, brokers: Ids, *, unregister: bool = False, keep_racks: bool = False, **options: Unpack[DrainOptions]
    ) -> PreparedWorkflow:
        """Mark brokers as retired, cordon them, and move everything off them."""
        ids, how = some_brokers(self._sessions, "brokers", brokers), read_drain(options, keep_racks)
        workflow = retire.retire(ids, *how, arguments.truth("unregister", unregister))
        return prepare_workflow(self._sessions, workflow, options.get("throttle"))

    def replace_broker(
        self, old: Ids, new: Ids, *, unregister: bool = False, **options: Unpack[DrainOptions]
    ) -> PreparedWorkflow:
        """Give `new` exactly the replicas and places of `old`, and retire that."""
        pair = one_broker(self._sessions, "old", old), one_broker(self._sessions, "new", new)
        workflow = retire.replace_broker(*pair, *read_drain(options), arguments.truth("unregister", unregister))
        return prepare_workflow(self._sessions, workflow, options.get("throttle"))

    def rebuild_broker(
        self, broker: Ids, *, throttle: float | str | None = None, timeout: Duration | None = None
    ) -> PreparedWorkflow:
        """Throttle a broker that returns with empty disks, and keep leadership off it until it is whole."""
        limits = Limits(**moves.read_limits({"throttle": throttle, "timeout": timeout}))
        workflow = rebuild.rebuild(one_broker(self._sessions, "broker", broker), limits)
        return prepare_workflow(self._sessions, workflow, throttle)

    def demote_brokers(self, brokers: Ids, *, per_second: int = ELECTIONS_A_SECOND) -> PreparedWorkflow:
        """Take leadership off brokers, and keep it off until they are reinstated."""
        ids = some_brokers(self._sessions, "brokers", brokers)
        return prepare_workflow(self._sessions, leadership.demote(ids, arguments.per_second("per_second", per_second)))

    def reinstate_brokers(self, brokers: Ids, *, per_second: int = ELECTIONS_A_SECOND) -> PreparedWorkflow:
        """Undo a retirement or a demotion. No replica moves back."""
        ids = some_brokers(self._sessions, "brokers", brokers)
        return prepare_workflow(
            self._sessions, leadership.reinstate(ids, arguments.per_second("per_second", per_second))
        )

    def roll(
        self,
        *,
        resume: bool = False,
        start_over: bool = False,
        abandon: bool = False,
        all_pods: bool = False,
        **options: Unpack[RollOptions],
    ) -> Prepared[Schedule, Rolled]:
        """Restart nodes in the fewest batches that fail no write.

        `restart`, `before`, `after` and `identity` are each a shell command, or a function of the node's id, which is
        called on a thread of its own and fails by raising. A rehearsal calls none of them.
        """
        return restarts.prepare_roll(
            self._sessions,
            restarts.read_restarts(self._sessions, options),
            arguments.truth("resume", resume),
            arguments.truth("start_over", start_over),
            arguments.truth("all_pods", all_pods),
            arguments.truth("abandon", abandon),
        )

    def reconfigure(
        self,
        properties: Mapping[str, object] | FilePath | None = None,
        *,
        rollback: bool = False,
        **options: Unpack[RestartOptions],
    ) -> Prepared[Reconfigured, Reconfigured]:
        """Bring brokers to these properties: live where Kafka allows, and otherwise by restarts, as in `roll`."""
        return restarts.prepare_reconfigure(
            self._sessions,
            properties,
            arguments.truth("rollback", rollback),
            restarts.read_restarts(self._sessions, options),
        )

    def features(self) -> Features:
        """Each node's release and the features that it supports, and the finalized levels."""
        return take_features(self._sessions)

    def finalize_features(self) -> Prepared[Finalized, Finalized]:
        """The last step of an upgrade, which cannot be undone. Kafka has validated it when this returns."""
        return prepare_finalize(self._sessions)

    def create_topic(
        self,
        name: str,
        partitions: int | None = None,
        replication_factor: int | None = None,
        *,
        configs: Mapping[str, object] | None = None,
        replica_assignment: Assignment | None = None,
        ignore_racks: bool = False,
        if_needed: bool = False,
    ) -> Prepared[Placed, Placed]:
        """A new topic, placed by policy on the least loaded brokers."""
        wanted = (
            arguments.text("name", name),
            _count("partitions", partitions, MOST_PARTITIONS),
            _count("replication_factor", replication_factor, MOST_REPLICAS),
            {} if configs is None else arguments.properties("configs", configs),
            _assignment(replica_assignment),
            arguments.truth("ignore_racks", ignore_racks),
            arguments.truth("if_needed", if_needed),
        )
        return prepare_topic(self._sessions, "topic create", lambda session: topic.create(session, *wanted))

    def grow_topic(
        self,
        name: str,
        partitions: int | None = None,
        *,
        replica_assignment: Assignment | None = None,
        ignore_racks: bool = False,
        if_needed: bool = False,
    ) -> Prepared[Placed, Placed]:
        """More partitions for a topic. `partitions` and `replica_assignment` cover the old ones too."""
        wanted = (
            arguments.text("name", name),
            _count("partitions", partitions, LARGEST_ID),
            _assignment(replica_assignment),
            arguments.truth("ignore_racks", ignore_racks),
            arguments.truth("if_needed", if_needed),
        )
        return prepare_topic(self._sessions, "topic grow", lambda session: topic.grow(session, *wanted))


def _count(name: str, value: object, most: int) -> int | None:
    return None if value is None else arguments.whole(name, value, 1, most)


def _assignment(value: object) -> list[Replicas] | None:
    return None if value is None else arguments.assignment("replica_assignment", value)
