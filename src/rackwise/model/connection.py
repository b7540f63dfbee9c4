"""How to reach a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Connection:
    bootstrap: tuple[str, ...]  # host:port
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)  # client properties, which hold secrets
