"""A fragment is what one tool's output says about a cluster. Several are merged into one snapshot."""

from base64 import urlsafe_b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from msgspec import Struct, json, structs

from rackwise.formats.replica_dirs import with_replica_dirs
from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Broker, FutureReplica, LogDir, Partition, PartitionId, Quorum, Snapshot, Topic

Part = TypeVar("Part", bound=Struct)
_MAY_DIFFER = {"size", "sizes", "free_bytes", "last_caught_up_ms", "host", "port", "log_dirs", "voters"}
_MAY_DIFFER |= {"bytes_in", "bytes_out"}  # `rates.with_rates` chooses between them
_MAY_DIFFER |= {"unreachable"}  # it depends on where the snapshot was taken
_MAY_DIFFER |= {"future"}  # `replica_dirs.with_replica_dirs` gathers them, and a partition's log dirs
_HIGHEST_WINS = {"min_isr", "partition_count"}  # an inherited min ISR is that of whichever broker answered
ALL_TOPICS = "*"


@dataclass
class Fragment:
    source: str
    snapshot: Snapshot
    lists_live_brokers: bool = False  # it lists every live broker, so any other is down
    of_log_dirs: bool = False  # a listing of log dirs, perhaps of only some brokers and topics
    of_moves: bool = False  # a listing of the partitions that are moving, and no others
    copies: Mapping[PartitionId, Mapping[int, tuple[int, str]]] = field(default_factory=dict)  # broker: size, log dir
    futures: Mapping[PartitionId, Sequence[FutureReplica]] = field(default_factory=dict)
    offline: Mapping[PartitionId, Sequence[int]] = field(default_factory=dict)  # on a failed log dir or a dead broker
    covers: str | None = None  # the one topic that it says it is for, or ALL_TOPICS
    unread: Mapping[str, str] = field(default_factory=dict)  # topics that the tool could not read, and why
    cut_short: Mapping[str, BadInput] = field(default_factory=dict)  # by topic; raised if no file has the rest
    rates: Mapping[PartitionId, tuple[float | None, float | None]] = field(default_factory=dict)  # in and out, alone


def merged(fragments: Sequence[Fragment], racks: Mapping[int, str], min_isr: int | None) -> Snapshot:
    """Merge the fragments. It is an error if two disagree, except on what changes by the minute, such as sizes."""
    parts = [(fragment.source, fragment.snapshot) for fragment in fragments]
    partitions: Sequence[Partition] = next((s.partitions for _, s in parts if s.partitions), ())
    if sum(bool(snapshot.partitions) for _, snapshot in parts) > 1:
        partitions = _merge_by_subject((source, f"partition {p.id}", p) for source, s in parts for p in s.partitions)
    if listings := [fragment.copies for fragment in fragments if fragment.copies]:
        partitions = [_with_sizes(p, [listing.get(p.id, {}) for listing in listings]) for p in partitions]
    topics = _merge_by_subject(
        [(source, f"topic {topic.name}", topic) for source, snapshot in parts for topic in snapshot.topics]
        + [("", f"topic {name}", Topic(name)) for name in {partition.topic for partition in partitions}]
    )
    (cluster,) = _merge_by_subject((source, "the cluster", _identity(snapshot)) for source, snapshot in parts)
    unknown = [sentence for _, snapshot in parts for sentence in snapshot.unknown]
    unknown += _min_isr_warnings(fragments, topics, min_isr)
    snapshot = structs.replace(
        cluster,
        brokers=_brokers(fragments, tuple(partitions), racks),
        topics=tuple(structs.replace(t, min_isr=t.min_isr or min_isr) for t in sorted(topics, key=lambda t: t.name)),
        partitions=tuple(partitions),
        quorum=_quorum([(source, snapshot.quorum) for source, snapshot in parts if snapshot.quorum]),
        unknown=tuple(dict.fromkeys(unknown)),
    )
    return with_replica_dirs(snapshot, fragments)


def _identity(snapshot: Snapshot) -> Snapshot:
    return Snapshot(
        cluster_id=snapshot.cluster_id,
        zookeeper_controller=snapshot.zookeeper_controller,
        finalized=snapshot.finalized,
        partitions=(),
    )


def _brokers(
    fragments: Sequence[Fragment], partitions: tuple[Partition, ...], racks: Mapping[int, str]
) -> tuple[Broker, ...]:
    """Every broker that anything names. Neither `--racks` nor a listing of log dirs is a list of all the brokers."""
    reported = [(fragment.source, broker) for fragment in fragments for broker in fragment.snapshot.brokers]
    listed = {broker.id for _, broker in reported}
    named = listed.union(racks, (b for partition in partitions for b in partition.replicas))
    if live_lists := [fragment for fragment in fragments if fragment.lists_live_brokers]:
        reported = [(source, _without_presumption(broker)) for source, broker in reported]
        for fragment in live_lists:
            reported += [(fragment.source, broker) for broker in _missing_from_list(fragment, named, partitions)]
    else:
        # A broker that was presumed down stays so, unless a file says whether it is alive.
        stated = {broker.id for _, broker in reported if broker.alive is not None and not broker.presumed_down}
        reported = [
            (source, _without_presumption(broker) if broker.id in stated else broker) for source, broker in reported
        ]
        lists = [
            (f.source, _without_presumption(b)) for f in fragments if not f.of_log_dirs for b in f.snapshot.brokers
        ]
        known = Snapshot(brokers=_merge_brokers(lists), partitions=partitions)
        reported += [("", known.unlisted_broker(b)) for b in named - listed]
    return _merge_brokers([*reported, *(("--racks", Broker(b, rack)) for b, rack in racks.items())])


def _without_presumption(broker: Broker) -> Broker:
    return structs.replace(broker, alive=None, presumed_down=False) if broker.presumed_down else broker


def _missing_from_list(fragment: Fragment, named: set[int], partitions: Sequence[Partition]) -> list[Broker]:
    """The brokers that a list of live brokers leaves out, marked as down.

    Kafka removes a dead broker from every ISR. If one is still in sync, the list may have been filtered, so that broker
    is only presumed to be down.
    """
    if not (absent := named.difference(fragment.snapshot.broker)):
        return []
    if led := next((partition for partition in partitions if partition.leader in absent), None):
        raise BadInput(
            f"{fragment.source} and the partitions disagree: its list of brokers leaves out broker {led.leader}, "
            f"which leads {led.id}. Capture them again, whole and at the same time."
        )
    in_sync = {b for partition in partitions if partition.leader is not None for b in partition.isr or ()}
    return [Broker(b, alive=False, presumed_down=b in in_sync) for b in absent]


def _merge_brokers(reported: Iterable[tuple[str, Broker]]) -> tuple[Broker, ...]:
    accounts = list(reported)
    dirs: dict[int, dict[str, LogDir]] = {}
    for _, broker in accounts:
        known = dirs.setdefault(broker.id, {})
        known |= {each.path: _merge_log_dir(known.get(each.path, each), each) for each in broker.log_dirs}
    brokers = _merge_by_subject((source, f"broker {broker.id}", broker) for source, broker in accounts)
    return tuple(structs.replace(b, log_dirs=tuple(dirs[b.id].values())) for b in sorted(brokers, key=lambda b: b.id))


def _merge_log_dir(first: LogDir, other: LogDir) -> LogDir:
    """It has the first size that is given, and is failed or cordoned if either file says so."""
    sized = other if first.total_bytes is None else first
    return structs.replace(sized, failed=first.failed or other.failed, cordoned=first.cordoned or other.cordoned)


def _min_isr_warnings(fragments: Sequence[Fragment], topics: Sequence[Topic], given: int | None) -> Iterator[str]:
    values = {(t.name, t.min_isr) for fragment in fragments for t in fragment.snapshot.topics if t.min_isr}
    if differing := sorted(name for name, n in Counter(name for name, _ in values).items() if n > 1):
        yield f"The files differ on the min ISR of {words.some(differing)}, as brokers can. The highest is used."
    theirs = [topic for topic in topics if topic.name != RECORD_TOPIC]
    if given and (lower := sorted(topic.name for topic in theirs if (topic.min_isr or given) < given)):
        yield (
            f"--min-isr {given} is not used for {words.some(lower)}: it supplies only what the files lack, and they "
            f"give a lower value. If a broker enforces {given} there, this answer may be wrong: correct the value in "
            "the file, or use `rackwise snapshot`."
        )


def _quorum(reported: list[tuple[str, Quorum]]) -> Quorum | None:
    if not reported:
        return None
    voters = _merge_by_subject(
        (source, f"voter {voter.id}", voter) for source, quorum in reported for voter in quorum.voters
    )
    whole = _merge_by_subject((source, "the quorum", quorum) for source, quorum in reported)[0]
    return structs.replace(whole, voters=tuple(sorted(voters, key=lambda voter: voter.id)))


def _merge_by_subject(reported: Iterable[tuple[str, str, Part]]) -> list[Part]:
    """Merge what several files say about the same broker, topic or partition. Each item is (file, subject, facts)."""
    grouped: dict[str, list[tuple[str, Part]]] = {}
    for source, subject, part in reported:
        grouped.setdefault(subject, []).append((source, part))
    return [parts[0][1] if len(parts) == 1 else _merge_fields(subject, parts) for subject, parts in grouped.items()]


def _merge_fields(subject: str, parts: list[tuple[str, Part]]) -> Part:
    first, values = parts[0][1], {}
    for name, unknown in _defaults(first.__class__).items():
        known = [(source, value) for source, part in parts if (value := getattr(part, name)) != unknown]
        if not known:
            continue
        if name in _HIGHEST_WINS:
            values[name] = max(value for _, value in known)
            continue
        values[name] = known[0][1]
        for other in known[1:]:
            if name not in _MAY_DIFFER and _comparable(name, other[1]) != _comparable(name, values[name]):
                raise _disagreement(subject, name, known[0], other)
    return structs.replace(first, **values)


def _disagreement(subject: str, name: str, one: tuple[str, object], other: tuple[str, object]) -> BadInput:
    values = f"{name} is {_shown(one[1])} in one and {_shown(other[1])} in the other"
    if one[0] == other[0]:
        return BadInput(f"{one[0]} has two accounts of {subject}: {values}. Keep only the one that is current.")
    return BadInput(f"{one[0]} and {other[0]} disagree on {subject}: {values}. Capture them again, at the same time.")


@cache
def _defaults(kind: type[Struct]) -> dict[str, object]:
    """The default of each field, which stands for "unknown"."""
    return {each.name: each.default for each in structs.fields(kind)}


def _comparable(name: str, value: Any) -> object:
    if name == "id" and isinstance(value, str):  # a topic's: a snapshot has it in hex, and Kafka's tools in base64
        with suppress(ValueError):
            return urlsafe_b64encode(UUID(value).bytes).decode().rstrip("=")
    return frozenset(value) if name in ("isr", "adding", "removing", "offline", "elr", "last_known_elr") else value


def _shown(value: object) -> str:
    return json.encode(value).decode()


def _with_sizes(partition: Partition, listings: Sequence[Mapping[int, tuple[int, str]]]) -> Partition:
    """Each listing may be of other brokers. Of two readings of one replica, the first counts."""
    sizes = {b: copies[b][0] for copies in reversed(listings) for b in partition.replicas if b in copies}
    if not sizes or partition.size is not None:
        return partition
    size = (
        sizes[partition.leader]
        if isinstance(partition.leader, int) and partition.leader in sizes
        else max(sizes.values())
    )
    behind = partition.isr is not None and any(b not in partition.isr for b in sizes)
    each = tuple(map(sizes.get, partition.replicas)) if partition.moving or behind else None
    return structs.replace(partition, size=size, sizes=each)
