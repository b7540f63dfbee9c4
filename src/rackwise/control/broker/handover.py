"""Handing partitions to other leaders, at a pace that clients can follow.

Each is checked against a fresh look, reordered if its list is to change, and then elected. Nothing is copied and no
config is overridden, so there is nothing to undo wherever it stops.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rackwise.control.apply.state import ELECTIONS_A_SECOND
from rackwise.control.broker.leaders import obstacle_to_lead, obstacle_to_reorder
from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.model import words
from rackwise.model.action import Action, Elect, Look, Notice, Reassign
from rackwise.model.admin import Scope
from rackwise.model.moves import Move, Progress
from rackwise.model.observation import Observation
from rackwise.model.run import Tally
from rackwise.model.snapshot import PartitionId, Snapshot

POLL_SECONDS, RESEND_SECONDS, PATIENCE_SECONDS = 0.25, 2.0, 60.0


@dataclass(frozen=True)
class Handover:
    moves: tuple[Move, ...]
    began: float
    rate: int = ELECTIONS_A_SECOND
    restoring: bool = False  # the order is the goal, whether or not its first replica can lead yet
    required: bool = True  # if not, a partition that does not change is only a warning
    to_demoted: bool = False  # a demoted broker may take over, as it would when the leader stops
    taken: int = 0  # so many of the moves have been taken up
    taken_at: float | None = None
    under_way: tuple[Move, ...] = ()
    sent: Mapping[tuple[PartitionId, bool], float] = field(default_factory=dict)  # when; True is for a reorder
    failed: Mapping[PartitionId, str] = field(default_factory=dict)
    changed: bool = False

    @property
    def look(self) -> Look:
        topics = frozenset(move.id.topic for move in (*self.under_way, *self._next))
        return Look(Scope(topics, quorum=False))

    @property
    def tally(self) -> Tally:
        return Tally(done=self.taken - len(self.under_way) - len(self.failed), total=len(self.moves))

    @property
    def _next(self) -> tuple[Move, ...]:
        return self.moves[self.taken : self.taken + self.rate]

    def step(self, seen: Observation) -> "Next[Handover] | Ended[Handover]":
        if halt := reason_to_stop(seen):
            return Ended(self, (), halt)
        refused = {pid: no.message for result in seen.results for pid, no in result.rejected.items() if no.final}
        now_at = self._without({pid: f"Kafka refused: {why}" for pid, why in refused.items()})
        if seen.now - (self.taken_at or self.began) >= PATIENCE_SECONDS:
            if seen.error or not seen.permit.may_start:
                return Ended(now_at, (), Halt(str(seen.error or "There is no answer about the lease.")))
            now_at = now_at._without({move.id: "Kafka did not make the change in time" for move in now_at.under_way})
        if seen.snapshot is None or not seen.permit.may_start:
            return Next(now_at, (), POLL_SECONDS)
        now_at = now_at._followed(seen.snapshot)
        due = self.taken_at is None or seen.now - self.taken_at >= 1
        if due and (batch := self._next[: self.rate - len(now_at.under_way)]):
            under_way = now_at.under_way + batch
            now_at = replace(now_at, under_way=under_way, taken=self.taken + len(batch), taken_at=seen.now)
            now_at = now_at._followed(seen.snapshot)
        if now_at.under_way or now_at.taken < len(self.moves):
            return now_at._sending(seen.snapshot, seen.now)
        if not now_at.failed:
            return Ended(now_at, ())
        pid, why = min(now_at.failed.items())
        sentence = f"{words.count(len(now_at.failed), 'partition')} did not change ({pid}: {why})."
        return Ended(now_at, (), Halt(sentence)) if self.required else Ended(now_at, [Notice(sentence)])

    def _without(self, failed: Mapping[PartitionId, str]) -> "Handover":
        ours = {move.id: failed[move.id] for move in self.under_way if move.id in failed}
        under_way = tuple(move for move in self.under_way if move.id not in ours)
        return replace(self, under_way=under_way, failed={**self.failed, **ours})

    def _followed(self, snapshot: Snapshot) -> "Handover":
        """Without what is done or has been deleted, and what can no longer be done."""
        going, failed = [], {}
        for move in self.under_way:
            if (partition := snapshot.partition.get(move.id)) is None:
                continue
            in_order = partition.replicas == move.target
            cannot_lead = obstacle_to_lead(partition, move.target[0], snapshot, self.to_demoted)
            if in_order and (partition.leader == move.target[0] or (self.restoring and cannot_lead)):
                continue
            why = obstacle_to_reorder(partition, move.target, snapshot) or (None if self.restoring else cannot_lead)
            if set(partition.origin) != set(move.target):
                if self.restoring:  # there is no order to go back to
                    continue
                why = "something else has changed its replicas"
            if why:
                failed[move.id] = why
            else:
                going.append(move)
        return replace(self, under_way=tuple(going), failed={**self.failed, **failed})

    def _sending(self, snapshot: Snapshot, now: float) -> "Next[Handover]":
        steps = {(move.id, snapshot.partition[move.id].replicas != move.target): move for move in self.under_way}
        recent = {step: at for step, at in self.sent.items() if now - at < RESEND_SECONDS}
        due = {step: move for step, move in steps.items() if step not in recent}
        actions: list[Action] = []
        if targets := {pid: move.target for (pid, reorder), move in due.items() if reorder}:
            actions.append(Reassign(targets))
        if elected := tuple(pid for pid, reorder in due if not reorder):
            actions.append(Elect(elected))
        if (tally := self.tally).done:  # most are over in a moment
            actions.append(Progress(tally.done, tally.total, len(self.under_way), 0, 0, 0, now - self.began, None))
        sent = recent | dict.fromkeys(due, now)
        return Next(replace(self, sent=sent, changed=self.changed or bool(due)), actions, POLL_SECONDS)
