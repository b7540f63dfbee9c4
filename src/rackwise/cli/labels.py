"""Turning the labels among a command's ids into ids, before the command is called."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields
from typing import TypeVar

from rackwise.cluster.interface import EVERYTHING
from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.by_label import ByLabel, labels_in, with_ids
from rackwise.model.errors import BadInput
from rackwise.model.policy import RACK, Policy
from rackwise.model.snapshot import Snapshot
from rackwise.operations.source import Source
from rackwise.policy.naming import FOR_LABELS, Naming
from rackwise.report.terminal import note

Value = TypeVar("Value")


@dataclass(frozen=True)
class _AlreadyRead(Source):
    """A source that keeps what its files held, since standard input or a pipe can be read only once."""

    from_files: Snapshot | None = None
    from_policy_file: Policy | None = None

    def snapshot(self, scope: Scope = EVERYTHING) -> Snapshot:
        return super().snapshot(scope) if self.from_files is None else self.from_files

    def policy(self) -> Policy | None:
        return self.from_policy_file or super().policy()


def resolved(source: Source, value: Value) -> tuple[Source, Value]:
    """The value with this cluster's ids in the place of its labels, and the source to use from now on."""
    if not any(labels_in(value)):
        return source, value
    policy = source.policy() if any(named.label != RACK for named in labels_in(value)) else None
    if source.rehearsal:
        snapshot = source.snapshot()
    else:
        with closing(source.cluster()) as cluster:
            snapshot = cluster.snapshot(FOR_LABELS)
    same = {field.name: getattr(source, field.name) for field in fields(Source) if field.init}
    read = _AlreadyRead(**same, from_files=snapshot if source.rehearsal else None, from_policy_file=policy)
    return read, told(value, Naming(snapshot, policy).ids, f"{source.name}: " if source.one_of_several else "")


def resolved_alike(sources: list[Source], value: Value) -> tuple[list[Source], Value]:
    """For a command that takes one list of ids for all its clusters."""
    found = [resolved(source, value) for source in sources]
    if any(each != found[0][1] for _, each in found[1:]):
        raise BadInput("The labels come to other ids in each of these clusters. Give one --context.")
    return [source for source, _ in found], found[0][1]


def told(value: Value, ids_of: Callable[[ByLabel], tuple[int, ...]], prefix: str = "") -> Value:
    """Replace the labels, and say on standard error what each came to."""
    found = {named: ids_of(named) for named in labels_in(value)}
    note(*dict.fromkeys(f"{prefix}{named} is {words.named('broker', ids)}." for named, ids in found.items()))
    return with_ids(value, found.__getitem__)
