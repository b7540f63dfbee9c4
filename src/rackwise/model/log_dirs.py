"""Log dirs as an operator names them, and the ones that those names stand for."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import LogDirId, Snapshot


class NamedLogDir(NamedTuple):
    broker: int | None  # None for every broker that has such a dir
    path: str


def resolve(named: Iterable[tuple[int | None, str]], snapshot: Snapshot, flag: str) -> tuple[LogDirId, ...]:
    """The log dirs, sorted and spelt as the cluster spells them. A name that matches none is bad input."""
    spelt = {(b.id, posixpath.normpath(each.path)): each.path for b in snapshot.brokers for each in b.log_dirs}
    found = set()
    for broker, path in named:
        plain = posixpath.normpath(path)
        matching = [
            LogDirId(b, spelt[b, plain])
            for b in (snapshot.broker if broker is None else [broker])
            if (b, plain) in spelt
        ]
        if not matching:
            raise BadInput(f"{flag}: {_why_unknown(broker, path, snapshot)}")
        found.update(matching)
    return tuple(sorted(found))


def brokers_by_path(dirs: Iterable[LogDirId]) -> dict[str, list[int]]:
    """The paths are in the order in which they first come."""
    brokers: dict[str, list[int]] = {}
    for each in dirs:
        brokers.setdefault(each.path, []).append(each.broker)
    return brokers


def _why_unknown(broker: int | None, path: str, snapshot: Snapshot) -> str:
    if broker is not None and broker not in snapshot.table.broker_index:
        return f"the cluster has no broker {broker}. It has {words.ids(snapshot.table.broker_index) or 'none'}."
    paths = sorted({each.path for b in snapshot.brokers if broker in (None, b.id) for each in b.log_dirs})
    if paths:
        lacks = "no broker has a" if broker is None else f"broker {broker} has no"
        known = f"There {'is' if len(paths) == 1 else 'are'} {words.some(paths, 8)}."
        if broker is None and snapshot.down:
            known += f" With {words.named('broker', snapshot.down)} down, some log dirs are unknown."
        return f"{lacks} log dir {path!r}. {known}"
    if broker in snapshot.down:
        return f"broker {broker} is down, so its log dirs are unknown. Start it, and try again."
    whose = "the brokers" if broker is None else f"broker {broker}"
    return (
        f"the log dirs of {whose} are unknown. Use `rackwise snapshot`, or add the output of kafka-log-dirs as "
        "another --snapshot."
    )
