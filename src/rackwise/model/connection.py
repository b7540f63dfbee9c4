"""How to reach a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field


class Secret(str):
    """A value that a config provider gave. Whatever it is used as, no message quotes it."""

    __slots__ = ()


def shown(value: str, instead: str) -> str:
    return instead if isinstance(value, Secret) else value


@dataclass(frozen=True)
class Connection:
    bootstrap: tuple[str, ...]  # host:port
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)  # client properties, which hold secrets
    warnings: tuple[str, ...] = ()  # of properties that are not used
