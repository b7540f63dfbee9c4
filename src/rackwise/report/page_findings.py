"""What is wrong with one state of a cluster, the gravest first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from rackwise.dir_survey import SLIGHT_BYTES, SLIGHT_PART
from rackwise.model import words
from rackwise.model.shape import RACK_RULE
from rackwise.model.table import Bools, any_in_row
from rackwise.model.violation import RESTART_RULE, Group
from rackwise.planner.replica_sets import per_broker
from rackwise.report import broker_states, traffic
from rackwise.report.page_states import Bands, State
from rackwise.report.status import AFTER_THE_WORK
from rackwise.safety.quorum import caught_up, voters
from rackwise.safety.room import Place
from rackwise.survey import Ailing

_NAMED = 4  # brokers in a title
_UNTIL_NONE_IS_DOWN = "This can wait until no broker is down."
NOT_YET = (_UNTIL_NONE_IS_DOWN, AFTER_THE_WORK)
_LEFT_BEHIND = {
    "journal_damaged": "The journal is damaged.",
    "left_set": "Throttles or other configs that a run changed are not put back.",
    "idle_throttles": "Throttles are set, though nothing is moving.",
    "unfinished_plan": "The last plan was begun, and nothing is carrying it out.",
    "unfinished_roll": "A roll has stopped part way.",
    "unfinished_rebuild": "A rebuild has stopped part way.",
}


class Grade(IntEnum):
    CRITICAL = 0  # reads or writes fail, or a broker or a disk is lost
    SERIOUS = 1  # nothing fails yet
    UNEVEN = 2  # outside a band, and otherwise well
    NOTICE = 3


class Finding(NamedTuple):
    key: object  # the same before a plan and after it
    grade: Grade
    extent: float  # to tell whether a plan makes it better or worse
    title: str
    detail: str = ""
    remedy: str = ""
    known: bool = True  # if not, it is only that something could not be checked


def findings(state: State) -> list[Finding]:
    """Within a grade they keep the order in which they are listed here."""
    kinds = (_availability, _brokers, _replication, _disks, _rules, _hot_brokers, _evenness, _leftovers)
    found = sorted((finding for kind in kinds for finding in kind(state)), key=lambda finding: finding.grade)
    if any(b.replicas and not b.alive for b in state.survey.brokers):
        wait = _UNTIL_NONE_IS_DOWN
    elif state.runs.amid_a_run or state.survey.moving:
        wait = AFTER_THE_WORK
    else:
        return found
    return [each._replace(remedy=wait) if each.grade == Grade.UNEVEN else each for each in found]


def beyond_judging(state: State) -> set[object]:
    """The keys of the findings that this state would not show even if they held, for want of bands or facts."""
    lacking = {
        "Replicas": not any(b.band for b in state.survey.brokers),
        "Preferred leaders": not state.leader_bands,
        "Disks": not state.disk_bands,
        "hot": not (state.traffic and any(b.bytes_out.fair for b in state.traffic.brokers)),
        "log dirs": bool(state.survey.log_dirs.unplaced),
    }
    return {key for key, lacks in lacking.items() if lacks}


def _are(count: int, noun: str) -> str:
    return f"{words.count(count, noun)} {'is' if count == 1 else 'are'}"


def _these_are(noun: str, ids: Sequence[int]) -> str:
    who = words.named(noun.capitalize(), ids) if len(ids) <= _NAMED else words.count(len(ids), noun)
    return f"{who} {'is' if len(ids) == 1 else 'are'}"


def _of_partitions(state: str, grade: Grade, ailing: Ailing, meaning: str, remedy: str) -> Iterator[Finding]:
    if ailing.count:
        detail = f"{meaning}: {words.some(ailing.partitions, 3, ailing.count)}."
        yield Finding(state, grade, ailing.count, f"{_are(ailing.count, 'partition')} {state}", detail, remedy)


def _availability(state: State) -> Iterator[Finding]:
    found = state.survey
    if found.quorum and found.quorum.leader is None:
        detail = "No partition can change its leader or its ISR."
        yield Finding("quorum", Grade.CRITICAL, 1, "The controller quorum has no leader", detail)
    table = state.snapshot.table
    holders = _down_holders(state, table.leaderless | ~any_in_row(table.live))
    remedy = f"Bring back {words.named('broker', holders)}." if holders else "`rackwise status` says who may lead."
    yield from _of_partitions("offline", Grade.CRITICAL, found.offline, "No leader, so no reads or writes", remedy)
    holders = _down_holders(state, any_in_row(table.in_sync) & (table.in_sync.sum(axis=1) < table.need))
    remedy = f"Bring back {words.named('broker', holders)}." if holders else "See why the followers are behind."
    yield from _of_partitions("under min ISR", Grade.CRITICAL, found.short, "Writes with acks=all fail", remedy)


def _down_holders(state: State, rows: Bools) -> list[int]:
    """The brokers that are down, and have a replica of one of these partitions."""
    table = state.snapshot.table
    counts = per_broker(table.target[rows], len(table.brokers))
    return [b for b, n in table.broker_index.items() if counts[n] and not table.alive[n]]


def _brokers(state: State) -> Iterator[Finding]:
    found = state.survey
    if down := [b for b in found.brokers if not b.alive and b.id not in found.departed]:
        ids, replicas = [b.id for b in down], sum(b.replicas for b in down)
        held = f"{_are(replicas, 'replica') if replicas else 'No replica is'} on {'it' if len(ids) == 1 else 'them'}."
        table = state.snapshot.table
        holders = words.ids(_down_holders(state, ~table.leaderless & any_in_row(table.live)))
        remedy = f"If that is for good, `rackwise plan --remove {holders}` finds other brokers for the replicas."
        yield Finding(
            "down",
            Grade.CRITICAL if replicas else Grade.SERIOUS,
            replicas,
            f"{_these_are('broker', ids)} down",
            held if len(ids) <= _NAMED else f"{words.some([f'Broker {ids[0]}', *ids[1:]], 10)}. {held}",
            remedy if holders else "",
        )
    if failed := [each for each in found.log_dirs.dirs if each.failed]:
        lost = int(state.snapshot.table.offline.sum())
        places = words.some([f"{each.path} of broker {each.broker}" for each in failed])
        yield Finding(
            "failed log dirs",
            Grade.CRITICAL if lost else Grade.SERIOUS,
            lost,
            f"{words.count(len(failed), 'log dir')} {'has' if len(failed) == 1 else 'have'} failed",
            f"{_are(lost, 'replica') if lost else 'No replica is'} offline on {places}.",
            "`rackwise plan --balance none` replaces those replicas." if lost else "",
        )


def _replication(state: State) -> Iterator[Finding]:
    found = state.survey
    lagging = [f"broker {each.broker} ({int(each.percent)}%)" for each in found.catching_up]
    holders = _down_holders(state, state.snapshot.table.isr_known)
    remedy = f"Bring back {words.named('broker', holders)}." if holders else "See why the followers are behind."
    if lagging and not holders:
        remedy = f"Catching up: {words.some(lagging)}."
    meaning = "A replica is out of sync"
    yield from _of_partitions("under-replicated", Grade.SERIOUS, found.under_replicated, meaning, remedy)
    led = found.quorum and found.quorum.leader is not None
    if led and (behind := sorted(voters(state.snapshot) - caught_up(state.snapshot))):
        title = f"{_these_are('voter', behind)} not known to be caught up"
        yield Finding("voters", Grade.SERIOUS, len(behind), title, "The controller quorum has less to spare.")


def _disks(state: State) -> Iterator[Finding]:
    if full := sorted(state.full, key=lambda each: -each.percent):
        limit = state.survey.max_disk
        yield Finding(
            "full",
            Grade.SERIOUS,
            sum(each.percent - limit for each in full),
            f"{_are(len(full), 'disk')} more than {limit:g}% full",
            f"Fullest: {words.some([f'{Place(each.broker, each.path)} ({each.percent:g}%)' for each in full])}.",
            "Free some space, or even the disks with `rackwise plan --balance storage`.",
        )


def _rules(state: State) -> Iterator[Finding]:
    """One for each rule. A built-in rule that lacks the facts is not known to be broken, and is listed apart."""
    by_rule: dict[tuple[str, str, bool], list[Group]] = {}
    for group in state.verdict.groups:
        unknown = group.kind == "unknown" and group.rule in (RACK_RULE, RESTART_RULE)
        by_rule.setdefault((group.rule, group.severity, unknown), []).append(group)
    for (rule, severity, unknown), groups in by_rule.items():
        count, first = sum(group.count for group in groups), groups[0]
        name = f"the {rule} rule" if rule in (RACK_RULE, RESTART_RULE) else f"rule {rule}"
        title = f"The {rule} rule cannot be checked" if unknown else f"{words.count(count, 'violation')} of {name}"
        if len(groups) == 1 and not unknown and first.violations[0].partition:
            broken = f"{'breaks' if count == 1 else 'break'} {name}"
            fault = "cannot take writes through a restart" if first.kind == "restart" else broken
            title = f"{words.count(count, 'partition')} {fault}"
        names = [one.partition or one.topic or one for one in first.violations]
        each = "each " if first.count > 1 and first.reason.startswith("has ") else ""
        detail = f"{words.some(names, 3, first.count)}: {each}{first.reason}."
        if count > first.count:
            detail += f" {count - first.count:,} more for other reasons."
        grade = Grade.SERIOUS if severity == "error" and not unknown else Grade.NOTICE
        yield Finding((rule, severity, unknown), grade, count, title, detail, first.remedy, not unknown)


def _hot_brokers(state: State) -> Iterator[Finding]:
    if state.traffic and (hot := state.traffic.hot):
        extent = sum(spot.load.rate - spot.load.fair.band[1] for spot in hot if spot.load.fair)
        title = f"{_these_are('broker', sorted({spot.broker for spot in hot}))} hot"
        yield Finding("hot", Grade.UNEVEN, extent, title, traffic.overload(hot[0]), traffic.cause(hot[0]))


def _evenness(state: State) -> Iterator[Finding]:
    found, table = state.survey, state.snapshot.table
    replicas, bands = {b.id: b.replicas for b in found.brokers}, {b.id: b.band for b in found.brokers if b.band}
    yield from _outside("Replicas", replicas, bands, "{:,.0f}".format, "rackwise plan")
    counts = per_broker(table.target[:, :1], len(table.brokers))
    leaders = {b: int(counts[n]) for b, n in table.broker_index.items()}
    # A broker can lead only what it holds, so reordering alone may not do where the replicas are uneven.
    command = "rackwise plan" if any(b.outside_band for b in found.brokers) else "rackwise plan --balance leaders"
    yield from _outside("Preferred leaders", leaders, state.leader_bands, "{:,.0f}".format, command)
    stored, totals = state.stored, {b.id: b.total_bytes for b in state.snapshot.brokers if b.total_bytes}
    notable = {  # disks that are all but empty are far from their shares, and none the worse for it
        b: band
        for b, band in state.disk_bands.items()
        if abs(stored.get(b, 0) - sum(band) / 2) > (SLIGHT_PART * totals[b] if b in totals else SLIGHT_BYTES)
    }
    yield from _outside("Disks", stored, notable, words.size, "rackwise plan --balance storage")
    if uneven := [each for each in found.log_dirs.uneven if each.mendable]:
        worst = max(uneven, key=lambda each: each.bytes[1] - each.bytes[0] if each.bytes else 0)
        spread = f"hold from {' to '.join(map(words.size, worst.bytes))}" if worst.bytes else "differ in fill"
        yield Finding(
            "log dirs",
            Grade.UNEVEN,
            sum(each.bytes[1] - each.bytes[0] if each.bytes else 1 for each in uneven),
            f"Log dirs are uneven on {words.count(len(uneven), 'broker')}",
            f"Those of broker {worst.broker} {spread}.",
            "`rackwise plan --balance log-dirs` evens them.",
        )


def _outside(
    what: str, loads: Mapping[int, int], bands: Bands, show: Callable[[float], str], command: str
) -> Iterator[Finding]:
    beyond = {b: max(low - loads[b], loads[b] - high) for b, (low, high) in bands.items() if b in loads}
    if outside := [b for b, distance in beyond.items() if distance > 0]:
        worst = max(outside, key=beyond.__getitem__)
        band = " to ".join(dict.fromkeys(map(show, bands[worst])))
        yield Finding(
            what,
            Grade.UNEVEN,
            sum(beyond[b] for b in outside),
            f"{what} are uneven on {words.count(len(outside), 'broker')}",
            f"Broker {worst} has {show(loads[worst])}, and should have {band}.",
            f"`{command}` evens them.",
        )


def _leftovers(state: State) -> Iterator[Finding]:
    """What an earlier operation has yet to finish."""
    found = state.survey
    if left := [_LEFT_BEHIND[problem.kind] for problem in state.runs.left_behind]:
        title, remedy = "An earlier run has left something behind", "The commands are below, under Health now."
        yield Finding("left", Grade.SERIOUS, len(left), title, " ".join(left), remedy)
    if (away := found.not_on_preferred_leader).count:
        title = f"{_are(away.count, 'partition')} not on {'its' if away.count == 1 else 'their'} preferred leader"
        remedy = broker_states.election_remedy(found)
        yield Finding("away", Grade.NOTICE, away.count, title, f"{words.some(away.partitions, 3, away.count)}.", remedy)
    for b, count in found.retired_holding.items():
        title = f"Broker {b} is retired, but holds {words.count(count, 'replica')}"
        yield Finding(("retired", b), Grade.NOTICE, count, title, remedy=f"`rackwise broker retire {b}` empties it.")
    for b, count in found.demoted_leading.items():
        title = f"Broker {b} is demoted, but leads {words.count(count, 'partition')}"
        remedy = f"`rackwise broker demote {b}` takes that leadership away."
        yield Finding(("demoted", b), Grade.NOTICE, count, title, remedy=remedy)
    if found.versions.mixed or found.versions.unfinalized:
        title = f"The upgrade to Kafka {found.versions.newest} is not finished"
        yield Finding("upgrade", Grade.NOTICE, 1, title, remedy="`rackwise features` says what is left.")
