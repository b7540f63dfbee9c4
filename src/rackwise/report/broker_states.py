"""What `status` and the page say of brokers that are down, marked or catching up, and of who leads."""

from collections.abc import Iterator

from rackwise.model import words
from rackwise.survey import Ailing, Survey


def named(ailing: Ailing, verbose: bool) -> str:
    """`4 partitions (a-1, a-2, a-4 and 1 more)`."""
    names = words.some(ailing.partitions, len(ailing.partitions) if verbose else 3, ailing.count)
    return f"{words.count(ailing.count, 'partition')} ({names})"


def down_sentences(found: Survey) -> Iterator[str]:
    if down := [b for b in found.brokers if not b.alive and b.id not in found.departed]:
        holders = words.ids(b.id for b in down if b.replicas and not b.retired)
        mendable = holders and any(b.alive for b in found.brokers)
        way_out = f" If that is for good, `rackwise plan --remove {holders}` finds other brokers for the replicas."
        yield f"Down: {words.named('broker', [b.id for b in down])}.{way_out if mendable else ''}"


def mark_sentences(found: Survey) -> Iterator[str]:
    if retired := [b.id for b in found.brokers if b.retired]:
        stopped = f" Stopped and empty: {words.ids(found.departed)}." if found.departed else ""
        yield f"Retired: {words.named('broker', retired)}.{stopped}"
    for b, count in found.retired_holding.items():
        yield (
            f"Broker {b} is retired, but holds {words.count(count, 'replica')}. `rackwise broker retire {b}` "
            "empties it."
        )
    if demoted := [b.id for b in found.brokers if b.demoted]:
        yield f"Demoted: {words.named('broker', demoted)}."
    for b, count in found.demoted_leading.items():
        yield (
            f"Broker {b} is demoted, but leads {words.count(count, 'partition')} that another in-sync replica could "
            f"lead. `rackwise broker demote {b}` takes that leadership away."
        )


def catch_up_sentences(found: Survey, verbose: bool) -> Iterator[str]:
    shown = sorted(found.catching_up, key=lambda each: each.percent)[: None if verbose else 5]
    for each in shown:
        yield (
            f"Broker {each.broker} is catching up: it has {words.size(each.bytes)} of {words.size(each.total_bytes)} "
            f"({int(each.percent)}%), with {words.count(each.replicas, 'replica')} out of sync."
        )
    if rest := [each.broker for each in found.catching_up if each not in shown]:
        yield f"Also catching up: {words.named('broker', rest)}. --verbose says how far."


def leader_sentences(found: Survey, verbose: bool) -> Iterator[str]:
    if (away := found.not_on_preferred_leader).count:
        whose = "its" if away.count == 1 else "their"
        yield f"Not on {whose} preferred leader: {named(away, verbose)}. {election_remedy(found)}"


def election_remedy(found: Survey) -> str:
    away, ready = found.not_on_preferred_leader.count, found.electable.count
    obstacle = "down, demoted or not known to be in sync, or the partition is moving"
    if ready == away:
        return f"`rackwise elect` hands {'it' if away == 1 else 'them'} back."
    if ready:
        return f"`rackwise elect` can hand back {ready:,} now; for the rest, that leader is {obstacle}."
    return f"None can be handed back now, as that leader is {obstacle}."
