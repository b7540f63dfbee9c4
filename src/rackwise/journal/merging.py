"""Which of two versions of a document holds: this machine's, or the record's.

The higher epoch wins. The two can have gone separate ways only while the record could not be used. A run without a
claim has no epoch to compare, so there the later write wins. And where to drop the loser would lose a way back or
restart a node twice, it is merged into the winner, against the last version that both had.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control.roll import IDLE_SECONDS, RollRecord
from rackwise.control.roll.homes import Away, Homes
from rackwise.control.settings import Earlier
from rackwise.control.watch.memory import Budget
from rackwise.journal.store import NO_EPOCH, Entry, Provenance
from rackwise.model.admin import MIN_ISR
from rackwise.model.marks import Marks, Orders
from rackwise.model.moves import Ledger, Override
from rackwise.model.plan import Change, Plan

Document = TypeVar("Document")


@dataclass(frozen=True)
class Fork(Generic[Document]):
    """Two versions that have gone separate ways. None is a document that was removed, or never there."""

    winner: Document | None
    loser: Document | None
    base: Document | None  # the last that both had
    blind: bool  # the winner is this machine's, and was written without seeing the loser
    loser_off_record: bool  # a run that did without the record has had a hand in it


def ranked(local: Entry | None, recorded: Entry | None) -> tuple[Entry | None, Entry | None]:
    """The version that holds, and the other if that may know something which the first does not."""
    if local is None or recorded is None:
        return local or recorded, None
    comparable = local.topic_id == recorded.topic_id and local.epoch != NO_EPOCH
    if comparable and local.epoch > recorded.epoch:
        return local, None
    if comparable and local.provenance is Provenance.RECORD:
        return recorded, None
    if comparable and local.provenance is Provenance.CLAIMED:
        return (local, None) if local.epoch == recorded.epoch else (recorded, local)
    if comparable and (local.epoch, local.base) == (recorded.epoch, recorded.document):
        return local, None
    return (local, recorded) if local.at >= recorded.at else (recorded, local)


def _ledgers(fork: Fork[Ledger]) -> Ledger | None:
    """The winner may have restored what the loser has as set, so that is restored only where a read still shows it.

    A run that uses the record lowers a min ISR only there. So if both versions had one and the winner has dropped it,
    it is restored, unless a run that did without the record may have lowered it again.
    """
    winner, loser, base = fork.winner or Ledger(), fork.loser or Ledger(), fork.base or Ledger()
    shared = Ledger() if fork.loser_off_record else base
    restored = {override.slot for override in shared.overrides if override.key == MIN_ISR}
    overrides = {each.slot: replace(each, doubtful=True) for each in loser.overrides if each.slot not in restored}
    for override in winner.overrides:
        other = overrides.get(override.slot)
        overrides[override.slot] = _overrides(override, other) if other else override
    flying = {change.id: change for change in (*(c for c in loser.flying if c not in base.flying), *winner.flying)}
    lowered = {topic: n for topic, n in loser.min_isr.items() if topic not in shared.min_isr}
    min_isr = lowered | {topic: max(n, lowered.get(topic, n)) for topic, n in winner.min_isr.items()}
    return Ledger(tuple(overrides.values()), min_isr, tuple(flying.values())).unless_empty()


def _overrides(winner: Override, loser: Override) -> Override:
    """A run that did not know of the other took that one's value for the operator's."""
    mistaken = winner.original in loser.ours and winner.original is not None
    ours = (*(value for value in loser.ours if value not in winner.ours), *winner.ours)
    return replace(winner, original=loser.original if mistaken else winner.original, ours=ours)


def _rolls(fork: Fork[RollRecord]) -> RollRecord | None:
    """They are one roll if they began together, or if the winner would have adopted the loser had it seen it."""
    winner, loser, base = fork.winner, fork.loser, fork.base
    if fork.blind and winner and base and winner.began == base.began and (loser is None or loser.began != base.began):
        return loser  # the winner carried on with a roll that had ended elsewhere, and so skips nodes
    if winner is None or loser is None or winner.nodes != loser.nodes:
        return winner
    adopts = fork.blind and not (winner.started_over or winner.reconfiguring)
    if winner.began != loser.began and not (adopts and 0 < winner.began - loser.began < IDLE_SECONDS):
        return winner
    done = {*winner.done, *loser.done}
    asked = [attempt for attempt in loser.attempts if attempt.node in set(loser.under_way) - set(winner.under_way)]
    marked_again = {(attempt.node, attempt.marker) for attempt in winner.attempts}  # so it no longer tells of a restart
    asked = [replace(each, marker=None) if (each.node, each.marker) in marked_again else each for each in asked]
    attempts = {attempt.node: attempt for attempt in (*winner.attempts, *asked) if attempt.node not in done}
    return replace(winner, done=tuple(sorted(done)), attempts=tuple(attempts.values()))


def _plans(fork: Fork[Plan]) -> Plan | None:
    """A blind run found some partitions moved already, and could not tell where they had started."""
    if not (fork.blind and fork.winner and fork.loser):
        return fork.winner
    earlier = {(change.id, change.replicas, change.log_dirs): change for change in fork.loser.partitions}

    def told(change: Change) -> Change:
        other = earlier.get((change.id, change.replicas, change.log_dirs), change)
        unsure = change.origin and other.origin and set(change.origin) in (set(change.replicas), set(other.origin))
        return other if unsure else change

    return replace(fork.winner, partitions=tuple(map(told, fork.winner.partitions)))


def _earlier_values(fork: Fork[Earlier]) -> Earlier | None:
    """A blind run of the same file found some brokers changed already, and could not tell what they had had."""
    winner, loser = fork.winner, fork.loser
    if not (fork.blind and winner and loser and winner.wanted == loser.wanted):
        return winner
    edits = {(edit.node, edit.key): edit for edit in (*winner.edits, *loser.edits)}
    return replace(winner, edits=tuple(edits.values()))


def _budgets(fork: Fork[Budget]) -> Budget | None:
    if fork.winner is None or fork.loser is None:
        return fork.winner or fork.loser
    return replace(fork.winner, spent=tuple(sorted({*fork.winner.spent, *fork.loser.spent})))


def _marks(fork: Fork[Marks]) -> Marks:
    """What either version has added or taken away holds."""
    winner, loser, base = fork.winner or Marks(), fork.loser or Marks(), fork.base or Marks()

    def merged(of: Callable[[Marks], Iterable[int]]) -> frozenset[int]:
        ours, theirs = frozenset(of(winner)), frozenset(of(loser))
        return (ours & theirs) | (ours | theirs).difference(of(base))

    cordons = winner.cordons | loser.cordons if fork.blind else loser.cordons | winner.cordons
    return Marks(
        retired=merged(lambda marks: marks.retired),
        demoted=merged(lambda marks: marks.demoted),
        rebuilding=merged(lambda marks: marks.rebuilding),
        unregistered=merged(lambda marks: marks.unregistered),
        cordons={b: cordons[b] for b in merged(lambda marks: marks.cordons)},
    )


def _orders(fork: Fork[Orders]) -> Orders:
    """A blind run may have found a list reordered already, so there the other version has the earlier order."""
    winner, loser, base = (
        {change.id: change for change in (each or Orders()).partitions} for each in (fork.winner, fork.loser, fork.base)
    )
    both = winner | loser if fork.blind else loser | winner
    return Orders(tuple(c for pid, c in both.items() if pid not in base or (pid in winner and pid in loser)))


def _homes(fork: Fork[Homes]) -> Homes | None:
    """The winner is the later. If it did not know of the loser, it may have taken one of its lists for the home."""
    winner, loser, base = (
        {away.id: away for away in (each or Homes()).partitions} for each in (fork.winner, fork.loser, fork.base)
    )

    def joined(ours: Away, theirs: Away) -> Away:
        mistaken = ours.home in theirs.lists and ours.home != theirs.home
        if ours.topic_id != theirs.topic_id or not (mistaken or theirs.home in (ours.home, *ours.lists)):
            return ours
        first = theirs if mistaken else ours
        lists = tuple(dict.fromkeys((*theirs.lists, *ours.lists)))
        return replace(first, lists=lists, nodes=tuple(sorted({*ours.nodes, *theirs.nodes})))

    unknown = {pid: away for pid, away in loser.items() if away != base.get(pid)}
    return Homes(tuple(joined(away, unknown.get(pid, away)) for pid, away in (unknown | winner).items())) or None


MERGES: dict[type[Struct], Callable[[Fork[Any]], Any]] = {
    Ledger: _ledgers,
    RollRecord: _rolls,
    Homes: _homes,
    Plan: _plans,
    Earlier: _earlier_values,
    Budget: _budgets,
    Marks: _marks,
    Orders: _orders,
}
