"""Emptying brokers: plan from a fresh look, move, and look again, until nothing is left on them.

Kafka goes on placing new partitions on a broker that it cannot cordon, so one plan may not be enough. No plan is kept:
a later run finds the moves in flight, takes them over, and plans the rest.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from rackwise.control.apply import Moves, legs, preflight, routes
from rackwise.control.apply.direction import Forward
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.routes import Clients
from rackwise.control.broker.leaders import partitions_on
from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.control.overrides import restorable
from rackwise.model import words
from rackwise.model.action import Look, Notice
from rackwise.model.admin import MIN_ISR, Scope
from rackwise.model.errors import BadInput, Refused
from rackwise.model.moves import Ledger, Limits
from rackwise.model.observation import Observation
from rackwise.model.plan import Change, Plan
from rackwise.model.policy import Policy
from rackwise.model.proposal import Hold
from rackwise.model.record import RECORD_TOPIC, hidden_record_holders
from rackwise.model.request import Request
from rackwise.model.run import Outcome, Tally
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.planner.proposal import propose

MOST_ROUNDS, POLL_SECONDS = 10, 1.0
_HELD: dict[Hold, str] = {
    "moving": "it is being reassigned",
    "no_source": "it has no live in-sync replica to copy from",
    "cordoned": "it is also on cordoned {brokers}, which Kafka refuses in any target",
    "down": "it is also on {brokers}, now down; bring that back, or retire it too",
}


@dataclass(frozen=True)
class Round:
    work: Work
    held: Mapping[PartitionId, str]  # on the brokers, and not to be moved as things stand
    due: bool  # there is a move that can start, or something that an earlier run has left to put back


@dataclass(frozen=True)
class Emptying:
    """What is asked for."""

    brokers: frozenset[int]
    request: Request
    policy: Policy | None
    limits: Limits
    clients: Clients = field(default_factory=dict)

    def round(self, snapshot: Snapshot, ledger: Ledger, no_lowering: str | None) -> Round:
        """It changes only partitions that are on the brokers. Raises Refused where no plan is legal."""
        on_them = {partition.id: partition for partition in partitions_on(snapshot, self.brokers)}
        detours = legs.unfinished(ledger, snapshot)
        changes = {pid: Change(*pid, p.target) for pid, p in on_them.items() if p.moving and pid not in detours}
        for ours in ledger.flying:
            partition, change = snapshot.partition.get(ours.id), ours.detour or ours
            if partition is None or self.brokers.isdisjoint(change.origin or ()):
                continue
            if self.brokers.isdisjoint(change.replicas) if ours.id in detours else partition.target == change.replicas:
                changes[ours.id] = change  # it may have arrived, and be waiting for its election
        held: dict[PartitionId, str] = {}
        if resting := {pid for pid, partition in on_them.items() if not partition.moving and pid not in detours}:
            known = tuple(b for b in self.request.remove if b in snapshot.table.broker_index)
            proposal = propose(snapshot, structs.replace(self.request, remove=known), self.policy)
            moved = (c for c in proposal.plan.partitions if c.id in resting and self.brokers.isdisjoint(c.replicas))
            changes |= {change.id: change for change in moved}
            held = dict.fromkeys(resting - changes.keys(), "no legal place was found for it; see `rackwise plan`")
            for each in proposal.held:
                why = _HELD[each.reason].format(brokers=words.named("broker", each.brokers))
                held |= dict.fromkeys(held.keys() & set(each.partitions), why)
        plan = Plan(version=1, partitions=tuple(changes.values()))
        work = preflight.prepare(plan, Forward(), snapshot, self.limits, ledger, no_lowering)
        if self.limits.copy_in_rack:
            work = routes.find(work, snapshot, self.policy, self.limits, self.clients).taken(work)
        held |= {pid: str(why) for pid, why in work.held.items()}
        left_over = bool(ledger.flying or restorable(ledger.overrides, snapshot))
        return Round(work, held, len(work.moves) > len(work.held) or left_over)


@dataclass(frozen=True)
class Drain:
    emptying: Emptying
    since: float  # when it last had a look, or began
    rounds: tuple[Moves, ...] = ()
    works: tuple[Work, ...] = ()  # what each round set out to do
    moving: bool = False  # the last round is under way
    held: Mapping[PartitionId, str] = field(default_factory=dict)  # as of the last plan
    last: bool = True  # if not, another follows once the brokers are cordoned

    @property
    def look(self) -> Look:
        return self.rounds[-1].look if self.moving else Look(Scope(quorum=False), ledger=True)

    @property
    def tally(self) -> Tally:
        tallies = [each.tally for each in self.rounds]
        return Tally(
            done=sum(each.done for each in tallies),
            total=sum(each.total for each in tallies),
            copied=sum(each.copied for each in tallies),
            bytes=sum(each.bytes for each in tallies),
            throttle=tallies[-1].throttle if tallies else self.emptying.limits.throttle,
        )

    @property
    def changed(self) -> bool:
        return any(each.changed for each in self.rounds)

    def step(self, seen: Observation) -> "Next[Drain] | Ended[Drain]":
        if not self.moving:
            return self._plan(seen)
        stepped = self.rounds[-1].step(seen)
        moves = stepped.operation
        now_at = replace(self, rounds=(*self.rounds[:-1], moves), since=seen.now)
        if isinstance(stepped, Next):
            return Next(now_at, stepped.actions, stepped.seconds)
        # A throttle that is left on a broker which is down does not keep the others from being emptied.
        left = moves.state.ledger.overrides
        restored = all(each.key != MIN_ISR and each.resource not in seen.configs for each in left) and not seen.error
        if stepped.halt and not (moves.complete and restored and not seen.signals):
            return Ended(now_at, stepped.actions, stepped.halt)
        return Next(replace(now_at, moving=False), stepped.actions, 0)

    def _plan(self, seen: Observation) -> "Next[Drain] | Ended[Drain]":
        brokers, limits, snapshot = self.emptying.brokers, self.emptying.limits, seen.snapshot
        if halt := reason_to_stop(seen):
            return Ended(self, (), halt)
        if snapshot is None or not seen.permit.may_start:
            if seen.error and seen.now - self.since >= limits.patience:
                return Ended(self, (), Halt(str(seen.error)))
            return Next(self, (), POLL_SECONDS)
        try:
            found = self.emptying.round(
                snapshot, seen.ledger, None if seen.ledger.min_isr else seen.permit.record_trouble
            )
        except (Refused, BadInput) as error:
            return Ended(self, (), Halt(str(error), Outcome.REFUSED))
        now_at = replace(self, held=found.held, since=seen.now)
        if found.due and len(self.rounds) < MOST_ROUNDS:
            moves = Moves.begin(found.work, limits, seen.ledger, snapshot, seen.now)
            more = words.count(len(found.work.moves), "more partition")
            news = [Notice(f"Moving {more} off {words.named('broker', brokers)}.")] if found.work.moves else []
            now_at = replace(now_at, rounds=(*self.rounds, moves), works=(*self.works, found.work), moving=True)
            return Next(now_at, news if self.rounds else (), 0)
        return Ended(now_at, (), why_not_empty(snapshot, brokers) if self.last else None)


def why_not_empty(snapshot: Snapshot, brokers: frozenset[int]) -> Halt | None:
    if left := partitions_on(snapshot, brokers):
        where = words.named("broker", {b for partition in left for b in brokers.intersection(partition.replicas)})
        return Halt(f"Replicas of {words.some([each.id for each in left])} are still on {where}.")
    if holders := brokers & hidden_record_holders(snapshot):
        where = words.named("broker", holders)
        return Halt(f"Topic {RECORD_TOPIC} is still on {where}, and these credentials may not describe it.")
    return None
