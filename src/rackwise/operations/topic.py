"""`topic create` and `topic grow`: new partitions, placed by policy."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rackwise.control.lease import LeaseNeed
from rackwise.control.topic import NewTopicPartitions
from rackwise.model import words
from rackwise.model.action import AddPartitions
from rackwise.model.admin import MIN_ISR, TOPIC_NAME, Cause, Rejection, Resource, Scope, same_value
from rackwise.model.errors import BadInput, Denied, Refused, Unfinished
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Partition, Replicas, Snapshot
from rackwise.operations.runnable import Runnable, Tell
from rackwise.operations.session import Session
from rackwise.planner.new_partitions import MOST_PARTITIONS, NewPartitions
from rackwise.policy import survival


@dataclass(frozen=True)
class PreparedTopic:
    session: Session
    name: str
    kept: list[Replicas]  # the partitions that it has already
    new: list[Replicas]  # none if it is as it was asked to be already
    configs: Mapping[str, str]

    def validate(self) -> None:
        """Have Kafka check it, and change nothing."""
        cluster = self.session.cluster
        if not self.new:
            return
        if self.kept:
            _require_taken(cluster.add_partitions(self.name, len(self.kept), self.new, True), "would not")
        else:
            _require_taken(cluster.create_topic(self.name, self.new, self.configs, True), "would not")

    def run(self, tell: Tell) -> None:
        request = AddPartitions(self.name, len(self.kept), tuple(self.new), self.configs)
        runnable = Runnable(
            command="topic grow" if self.kept else "topic create",
            summary=self.name,
            begin=lambda: NewTopicPartitions(request),
            lease=LeaseNeed.NONE,
        )
        ran = self.session.run(runnable, tell)
        _require_taken(ran.operation.rejection if ran.operation else None, "did not")
        if error := ran.error(advice=""):
            raise error


def create(
    session: Session,
    name: str,
    partitions: int | None,
    factor: int | None,
    configs: Mapping[str, str],
    given: list[Replicas] | None = None,
    ignore_racks: bool = False,
    if_needed: bool = False,
) -> PreparedTopic:
    """`given` is a placement to check and use. With `if_needed`, a topic that is just as asked is no obstacle."""
    require_sensible(name, partitions, factor, configs, given)
    session.read_journal()
    snapshot = session.snapshot(Scope(quorum=False))
    if given:
        partitions, factor = len(given), len(given[0])
    if name in snapshot.topic and if_needed:
        old = _partitions_of(snapshot, name)
        differences = [*_other_shape(old, partitions, factor, given), *_other_configs(session, name, configs)]
        if differences:
            raise Refused(f"Topic {name} exists already, but {'; '.join(differences)}. Nothing was changed.")
        return PreparedTopic(session, name, [partition.target for partition in old], [], {})
    if name in snapshot.topic:
        raise Refused(f"Topic {name} exists already. To add partitions, use `rackwise topic grow`.")
    new = NewPartitions(snapshot, session.policy(), name, ignore_racks)
    factor = factor or 0
    min_isr = _min_isr(session, new, configs)
    _require(new.objections(factor, min_isr) or survival.objections(new.placement, name, factor, min_isr, given or ()))
    return PreparedTopic(
        session, name, [], _checked(new, given, 0) if given else new.place(partitions or 0, factor), configs
    )


def require_sensible(
    name: str, partitions: int | None, factor: int | None, configs: Mapping[str, str], given: list[Replicas] | None
) -> None:
    """What can be told of a new topic without a cluster."""
    if not re.fullmatch(TOPIC_NAME, name):
        raise BadInput(
            f"{name[:80]!r} is not a topic name. Use up to 249 letters, digits, dots, dashes and underscores."
        )
    _require_not_the_record(name)
    if given and ((partitions or len(given)) != len(given) or (factor or len(given[0])) != len(given[0])):
        raise BadInput("--replica-assignment does not have that many partitions and replicas. Give it alone.")
    if not given and not (partitions and factor):
        raise BadInput("Give --partitions and --replication-factor, or else --replica-assignment.")
    if not re.fullmatch(r"[1-9]\d{0,8}", configs.get(MIN_ISR, "1").strip()):
        raise BadInput(f"--config {MIN_ISR} must be a whole number, at least 1.")


def grow(
    session: Session,
    name: str,
    partitions: int | None,
    given: list[Replicas] | None = None,
    ignore_racks: bool = False,
    if_needed: bool = False,
) -> PreparedTopic:
    """`partitions` and `given` cover the old partitions too. With `if_needed`, it may have that many already."""
    _require_not_the_record(name)
    session.read_journal()
    snapshot = session.snapshot(Scope(quorum=False))
    old = _partitions_of(snapshot, name)
    total, factor = partitions or len(given or ()), len(old[0].target)
    enough = if_needed and total == len(old)
    if not enough and not len(old) < total <= len(old) + MOST_PARTITIONS:
        raise BadInput(
            f"Topic {name} has {words.count(len(old), 'partition')}, and can only grow. Give --partitions a larger "
            f"total, by at most {MOST_PARTITIONS:,}."
        )
    if given and (len(given) != total or len(given[0]) != factor):
        raise BadInput(f"--replica-assignment must list all {total} partitions, each with {factor} replicas.")
    if enough:
        return PreparedTopic(session, name, [partition.target for partition in old], [], {})
    if any(partition.moving for partition in old):
        raise Refused(f"Topic {name} is being moved. Grow it when that is done.")
    new = NewPartitions(snapshot, session.policy(), name, ignore_racks)
    _require(new.objections(factor, None))
    sets = _checked(new, given[len(old) :], len(old)) if given else new.place(total - len(old), factor)
    return PreparedTopic(session, name, [partition.replicas for partition in old], sets, {})


def _partitions_of(snapshot: Snapshot, name: str) -> list[Partition]:
    """All of them, in order."""
    old = sorted((p for p in snapshot.partitions if p.topic == name), key=lambda p: p.partition)
    if not old:
        raise BadInput(f"There is no topic {name[:80]!r}.{words.suggestion(name, snapshot.topic)}")
    if old[-1].partition >= len(old) or (name in snapshot.topic and snapshot.topic[name].partition_count):
        raise BadInput(f"The snapshot shows only some partitions of {name}. Use one that has them all.")
    return old


def _other_shape(
    old: Sequence[Partition], partitions: int | None, factor: int | None, given: Sequence[Replicas] | None
) -> Iterator[str]:
    """How a topic differs from the one that is asked for. A partition that is moving is taken at its target."""
    factors = sorted({len(partition.target) for partition in old})
    if len(old) != partitions:
        way_out = " (`rackwise topic grow` adds more)" if len(old) < (partitions or 0) else ""
        yield f"it has {words.count(len(old), 'partition')}, not {partitions:,}{way_out}"
    if factors != [factor]:
        way_out = "`rackwise plan --replication-factor` changes that"
        yield f"its replication factor is {words.some(factors)}, not {factor} ({way_out})"
    elif given and (others := [p.id for p, replicas in zip(old, given, strict=False) if p.target != replicas]):
        yield f"the replicas of {words.some(others)} are not those of --replica-assignment"


def _other_configs(session: Session, name: str, configs: Mapping[str, str]) -> Iterator[str]:
    """Of a topic's configs, a snapshot is sure to hold only the min ISR, so a rehearsal compares no other."""
    if keys := sorted(key for key in configs if key == MIN_ISR or not session.rehearsal):
        resource = Resource("topic", name)
        settings = session.cluster.configs([resource], keys).get(resource, {})
        for key in keys:
            if not same_value(setting := settings.get(key), configs[key]):
                now = "unset" if setting is None or setting.value is None else setting.value
                yield f"its {key} is {now}, not {configs[key]}"


def _require_not_the_record(name: str) -> None:
    if name == RECORD_TOPIC:
        raise BadInput(f"{RECORD_TOPIC} holds the record of runs, and rackwise looks after it. Name another topic.")


def _require(objections: Sequence[str]) -> None:
    if objections:
        raise Refused(" ".join(objections) + " Nothing was changed.")


def _min_isr(session: Session, new: NewPartitions, configs: Mapping[str, str]) -> int | None:
    """The topic's own, or else what it would inherit, where a rule asks."""
    if MIN_ISR in configs:
        return int(configs[MIN_ISR])
    covering = [duty.demand.rule for duty in new.duties if duty.covered]
    rules = [rule for rule in covering if rule.min_isr]
    if not rules and not any(rule.survive for rule in covering):
        return None
    brokers = [] if session.rehearsal else [Resource("broker", str(b)) for b in new.available]
    values = {s[MIN_ISR].value for s in session.cluster.configs(brokers, [MIN_ISR]).values() if MIN_ISR in s}
    if len(values) != 1 and not rules:
        raise BadInput(f"Whether {new.topic} can survive a loss depends on its min ISR. Give --config {MIN_ISR}=N.")
    if len(values) != 1:
        raise BadInput(f"Rule {rules[0].name!r} asks for a min ISR of {rules[0].min_isr}. Give --config {MIN_ISR}=N.")
    return int(values.pop() or 1)


def _checked(new: NewPartitions, sets: list[Replicas], first: int) -> list[Replicas]:
    if strangers := {b for replicas in sets for b in replicas} - new.placement.rulebook.brokers:
        raise BadInput(f"--replica-assignment: the cluster has no {words.named('broker', strangers)}. Check the ids.")
    if retired := new.snapshot.retired.intersection(b for replicas in sets for b in replicas):
        raise Refused(
            f"--replica-assignment names retired {words.named('broker', retired)}. Choose others, or undo that with "
            f"`rackwise broker reinstate {words.ids(retired)}`. Nothing was changed."
        )
    _require(new.complaints(sets, first))
    return sets


def _require_taken(rejection: Rejection | None, verb: str) -> None:
    if rejection:
        error = {Cause.DENIED: Denied, Cause.RETRY: Unfinished}.get(rejection.cause, Refused)
        raise error(f"Kafka {verb} take it: {rejection.message}.")
