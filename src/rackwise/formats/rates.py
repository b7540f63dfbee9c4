"""Rates from elsewhere: a file that gives them for partitions, and does not say where those are."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from rackwise.formats.fragments import Fragment
from rackwise.formats.json_objects import JsonObject, converted
from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.measured import Measured
from rackwise.model.snapshot import Id, Name, PartitionId, Rate, Snapshot

_RATES = ("bytes_in", "bytes_out")


class _Row(Struct):
    topic: Name
    partition: Id
    bytes_in: Rate | None = None
    bytes_out: Rate | None = None


class _File(Struct):
    partitions: list[_Row]


def from_rates(json_object: JsonObject, name: str) -> Fragment | None:
    """None unless some partition has a rate, and none has replicas."""
    rows = json_object.value.get("partitions")
    keys = {key for row in rows if isinstance(row, dict) for key in row} if isinstance(rows, list) else set()
    if "replicas" in keys:
        return None
    if keys.isdisjoint(_RATES):
        if others := sorted(key[:40] for key in keys if "bytes" in key.lower()):
            raise BadInput(f"{name}: rates are read from bytes_in and bytes_out. Rename {words.some(others)}.")
        return None
    read = converted(json_object.value, _File, name).partitions
    rates = {PartitionId(row.topic, row.partition): (row.bytes_in, row.bytes_out) for row in read}
    if len(rates) < len(read):
        twice = Counter(PartitionId(row.topic, row.partition) for row in read).most_common(1)[0][0]
        raise BadInput(f"{name}: partition {twice} is listed twice. Keep one, or add them up.")
    ignored = sorted(keys.difference(_Row.__struct_fields__))
    warning = f"{name} gives rates, and its other keys are not read: {words.some([key[:40] for key in ignored])}."
    return Fragment(name, Snapshot(partitions=(), unknown=(warning,) if ignored else ()), rates=rates)


def with_rates(snapshot: Snapshot, fragments: Sequence[Fragment]) -> Snapshot:
    """Each rate is that of the last file that gives it. The account is of the files whose rates are left."""
    latest: dict[PartitionId, dict[str, float]] = {}
    used: list[Fragment] = []  # the last first
    for fragment in reversed(fragments):
        if _take_rates(fragment, snapshot, latest):
            used.append(fragment)
    accounts = (fragment.snapshot.measured for fragment in used or reversed(fragments))
    measured = next(filter(None, accounts), None)
    others = [fragment.source for fragment in reversed(used) if not measured or fragment.snapshot.measured != measured]
    if others and (measured or any(fragment.rates for fragment in used)):
        measured = measured or Measured()
        measured = structs.replace(measured, files=tuple(dict.fromkeys((*measured.files, *others))))
    if measured and others and sum(map(len, latest.values())) == 2 * len(snapshot.partitions):
        measured = structs.replace(measured, unknown=())
    if not (latest or measured or any(fragment.rates for fragment in fragments)):
        return snapshot
    return structs.replace(
        snapshot,
        partitions=tuple(structs.replace(p, **latest.get(p.id, {})) for p in snapshot.partitions),
        measured=measured,
        unknown=(*snapshot.unknown, *_strays(snapshot, fragments)),
    )


def _take_rates(fragment: Fragment, snapshot: Snapshot, latest: dict[PartitionId, dict[str, float]]) -> bool:
    """Add to `latest` the rates that it lacks, and say whether there were any."""
    given = {pid: rates for pid, rates in fragment.rates.items() if pid in snapshot.partition}
    for p in fragment.snapshot.partitions:
        if p.bytes_in is not None or p.bytes_out is not None:
            given[p.id] = p.bytes_in, p.bytes_out
    taken = False
    for pid, rates in given.items():
        for field, rate in zip(_RATES, rates, strict=True):
            if rate is not None and field not in latest.setdefault(pid, {}):
                latest[pid][field], taken = rate, True
    return taken


def _strays(snapshot: Snapshot, fragments: Sequence[Fragment]) -> Iterator[str]:
    for fragment in fragments:
        if strays := sorted(pid for pid in fragment.rates if pid not in snapshot.partition):
            yield f"{fragment.source} gives rates for what no other file shows: {words.some(strays)}."
