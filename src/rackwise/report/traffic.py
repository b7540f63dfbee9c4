"""A survey of traffic, for the terminal."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rackwise.hotspots import HotCause, HotSpot, Part, Throughput, TrafficSurvey
from rackwise.model import words
from rackwise.model.measured import Measured
from rackwise.report.terminal import WIDTH, bar, columns, wrap

EXPLAINED = 3  # hot spots, without --verbose
ELECTION = "kafka-leader-election --election-type preferred --all-topic-partitions"


def top_lines(found: TrafficSurvey, verbose: bool) -> Iterator[str]:
    """The most telling lines come first, since a small terminal shows only those."""
    yield from hot_lines(found, verbose)
    if found.topics:
        topics = [[t.name, f"{t.partitions:,}", _rate(t.bytes_in), _rate(t.bytes_out)] for t in found.topics]
        yield ""
        yield from columns([["topic", "partitions", "written", "read"], *topics], "<>>>")
        partitions = [
            [str(p.id), "none" if p.leader is None else str(p.leader), _rate(p.bytes_in), _rate(p.bytes_out)]
            for p in found.partitions
        ]
        yield ""
        yield from columns([["partition", "leader", "written", "read"], *partitions], "<>>>")
    yield ""
    yield from wrap(" ".join(account(found)))


def hot_lines(found: TrafficSurvey, verbose: bool) -> Iterator[str]:
    yield from broker_lines(found)
    for paragraph in _paragraphs(found, verbose):
        yield ""
        yield from (line for sentence in paragraph for line in wrap(sentence, hang="  "))


def broker_lines(found: TrafficSurvey) -> list[str]:
    rows = [["broker", "rack", "bytes in", "skew", "bytes out", "skew"]]
    for b in found.brokers:
        rows.append([f"{b.id}{'' if b.alive else ' down'}", b.rack or "", *_cells(b.bytes_in), *_cells(b.bytes_out)])
    head, *lines = columns(rows, "<<>>>>")
    width, most = min(20, WIDTH - len(head) - 2), max(b.bytes_out.rate for b in found.brokers)
    bars = (bar(b.bytes_out.rate, most, width) for b in found.brokers)
    return [head, *(f"{line:{len(head)}}  {drawn}".rstrip() for line, drawn in zip(lines, bars, strict=True))]


def verdict(found: TrafficSurvey) -> str:
    return " ".join([*_who_is_hot(found), *_hurts(found)])


def _who_is_hot(found: TrafficSurvey) -> Iterator[str]:
    partial = [b.id for b in found.brokers if b.bytes_in.partial or b.bytes_out.partial]
    if found.hot:
        hot = {way: [spot.broker for spot in found.hot if spot.way == way] for way in ("out", "in")}
        where = (f"{words.named('broker', ids)} in bytes {way}" for way, ids in hot.items() if ids)
        yield f"Hot: {'; '.join(where)}."
    if partial:
        yield (
            f"Too many rates are unknown on {words.named('broker', partial)} to tell "
            f"{'who else' if found.hot else 'who'} is hot. Measure again."
        )
    elif not any(b.bytes_in.fair for b in found.brokers):
        yield "The brokers' shares of traffic are unknown. `rackwise plan` says why."
    elif not found.hot:
        yield "No broker is above its band of traffic." if found.topics else "No traffic was seen."


def _hurts(found: TrafficSurvey) -> Iterator[str]:
    if found.hot and (down := [b.id for b in found.brokers if not b.alive]):
        yield f"With {words.named('broker', down)} down, the others lead more than usual: mend that before you plan."
    if found.leaderless:
        yield f"The figures leave out {words.count(found.leaderless, 'partition')} with no leader."
    if found.moving:
        moving = words.count(found.moving, "partition")
        yield f"Bytes in are as they will be after the moves of {moving}, whose copying is left out."


def summary(found: TrafficSurvey) -> Iterator[str]:
    yield verdict(found)
    if found.hot:
        yield "`rackwise top` says why."
    yield from _left_out(found)


def overload(spot: HotSpot) -> str:
    share = _rate(round(spot.load.fair.share)) if spot.load.fair else "?"
    does = "sends" if spot.way == "out" else "takes in"
    return f"Broker {spot.broker} {does} {_rate(spot.load.rate)}, and its share is {share}."


def diagnosis(spot: HotSpot) -> str:
    return f"{overload(spot)} {cause(spot)}"


def _explanation(spot: HotSpot) -> list[str]:
    return [
        diagnosis(spot),
        f"  Topics: {_parts(spot.topics, spot.load.rate)}.",
        f"  Partitions: {_parts(spot.partitions, spot.load.rate)}.",
    ]


def account(found: TrafficSurvey) -> Iterator[str]:
    """What the figures are, and what they leave out."""
    yield "Bytes in count every replica's writes, and bytes out what leaders send to consumers and followers."
    if found.missing:
        yield f"This is only part of the cluster. {' '.join(found.missing)}"
    if found.measured:
        yield from _measuring(found.measured)
    yield from _left_out(found)


def _left_out(found: TrafficSurvey) -> Iterator[str]:
    for what, count in (("Writes", found.unknown_writes), ("Reads", found.unknown_reads)):
        if count:
            yield f"{what} are left out for {words.count(count, 'partition')}, where they are unknown."


def _measuring(measured: Measured) -> Iterator[str]:
    if measured.at_ms:
        yield f"Measured at {datetime.fromtimestamp(measured.at_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC."
    yield from measured.sentences


def _paragraphs(found: TrafficSurvey, verbose: bool) -> Iterator[list[str]]:
    shown = found.hot[: None if verbose else EXPLAINED]
    more = " --verbose explains the rest." if len(shown) < len(found.hot) else ""
    yield [verdict(found) + more]
    yield from map(_explanation, shown)


def cause(spot: HotSpot) -> str:
    first = spot.partitions[0]
    name = _name(first)
    beyond = f"{name} alone is {_rate(first.rate)}, more than any broker's band, so no move can mend this."
    match spot.cause:
        case HotCause.ONE_PARTITION:
            return f"The cause is one partition: {beyond} Give {first.topic} more partitions."
        case HotCause.SKEWED_KEY:
            room = "`rackwise plan --balance traffic` can make room for it, but no move can mend the skew."
            return (
                f"The cause looks like a skewed key: {name} takes {spot.topic_percent:.0f}% of its topic's writes. "
                f"{room if spot.mendable else beyond} Change the key or the partitioner."
            )
        case HotCause.LEADERS:
            return (
                "It leads partitions in place of their preferred leaders, and is in its band once they lead again. "
                f"When they are in sync, run `{ELECTION}`."
            )
    return "Try `rackwise plan --balance traffic`."


def _cells(load: Throughput) -> list[str]:
    rate = f">= {_rate(load.rate)}" if load.partial and load.rate else _rate(load.known_rate)
    return [rate, "" if load.skew is None else f"{round(load.skew):+}%"]


def _rate(rate: int | None) -> str:
    return "?" if rate is None else words.rate(rate)


def _name(part: Part) -> str:
    return part.topic if part.partition is None else f"{part.topic}-{part.partition}"


def _parts(parts: Sequence[Part], whole: int) -> str:
    return ", ".join(f"{_name(part)} ({part.rate / whole:.0%})" for part in parts)
