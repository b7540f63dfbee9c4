"""Brokers that an operator names by a label, where ids are taken."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from msgspec import Struct, structs

from rackwise.model.log_dirs import NamedLogDir

Value = TypeVar("Value")


class ByLabel(Struct, frozen=True):
    """`rack=eu-*`. It stands among ids until a cluster is at hand; `rackwise.policy.naming` knows its ids."""

    label: str
    glob: str
    flag: str = ""  # the flag or argument that it was given to, for messages
    followed_by: tuple[str, ...] = ()  # the ids written right after it, which could be meant as more of its values
    log_dir: str | None = None  # it names this log dir of each broker, as in `rack=a:/data/1`

    def __str__(self) -> str:
        return f"{self.label}={self.glob}"


def labels_in(value: object) -> Iterator[ByLabel]:
    """The labels in a tuple, in tuples within it, or in the fields of a record of options."""
    if isinstance(value, ByLabel):
        yield value
    for part in value if type(value) is tuple else _fields(value).values():
        yield from labels_in(part)


def with_ids(value: Value, ids_of: Callable[[ByLabel], tuple[int, ...]]) -> Value:
    """The same value with ids in the place of its labels. A tuple that had one has its ids sorted, each once."""
    if not any(labels_in(value)):
        return value
    if not isinstance(value, tuple):
        changes = {name: with_ids(part, ids_of) for name, part in _fields(value).items()}
        replace: Callable[..., Value] = structs.replace if isinstance(value, Struct) else dataclasses.replace
        return replace(value, **changes)
    parts: list[object] = []
    for part in value:
        if isinstance(part, ByLabel):
            parts += (b if part.log_dir is None else NamedLogDir(b, part.log_dir) for b in ids_of(part))
        else:
            parts.append(with_ids(part, ids_of))
    ids = sorted({part for part in parts if isinstance(part, int)})
    return cast(Value, (*ids, *(part for part in parts if not isinstance(part, int))))


def _fields(value: object) -> dict[str, Any]:
    if isinstance(value, Struct) and not isinstance(value, ByLabel):
        return structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}
