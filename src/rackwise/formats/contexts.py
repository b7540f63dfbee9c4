"""Named clusters, from one file in the user's configuration, and the connection that properties describe."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from rackwise.formats.client_properties import ADDRESSES, vetted
from rackwise.formats.properties import read_properties
from rackwise.formats.providers import resolved
from rackwise.formats.yaml_tree import YamlNode, read_tree
from rackwise.model.connection import Connection, Secret
from rackwise.model.errors import BadInput
from rackwise.model.words import some, suggestion

_ADDRESS = re.compile(r"(?:\w+://)?(\[[0-9A-Fa-f:.%\w]+\]|[\w.-]{1,253})(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class Context:
    name: str | None = None
    bootstrap: str | None = None
    command_config: str | None = None
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    policy: str | None = None

    def connection(self) -> Connection:
        """Properties given directly win over those in the file, and an address given directly over both."""
        given = {**(read_properties(self.command_config) if self.command_config else {}), **self.properties}
        listed = self.bootstrap or next((resolved(key, given) for key in ADDRESSES if given.get(key)), "")
        addresses = tuple(_address(each, isinstance(listed, Secret)) for each in re.split(r"[,\s]+", listed) if each)
        if not addresses:
            raise BadInput("Name a cluster: -b HOST:PORT, --context NAME, or --snapshot FILE.")
        properties, warning = vetted(given)
        whose = f"Context {self.name!r}: " if self.name else ""
        return Connection(addresses, properties, (f"{whose}{warning}",) if warning else ())


def config_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(os.environ.get("RACKWISE_CONFIG") or Path(folder) / "rackwise" / "config.yaml")


class Contexts:
    """The config file, read once."""

    def __init__(self, wanted: str) -> None:
        """`wanted` is the name or the glob to speak of if there is no file."""
        self._path = path = config_file()
        if not path.exists():
            raise BadInput(f"There is no context {wanted!r}, because {path} does not exist. Create it, or use -b.")
        top = read_tree(path).fields(["contexts"], ["version"])
        self._all = {key: _context(key, node, path.parent) for key, node in top["contexts"].mapping().items()}

    def named(self, name: str) -> Context:
        if name not in self._all:
            raise BadInput(f"{self._path} has no context {name!r}.{suggestion(name, self._all) or self._listed}")
        return self._all[name]

    def is_glob(self, name: str) -> bool:
        """A context's own name is never one, whatever characters it has."""
        return any(character in name for character in "*?[") and name not in self._all

    def matching(self, glob: str) -> list[str]:
        """Their names, in the order of the file. There is at least one."""
        if not (names := [name for name in self._all if fnmatchcase(name, glob)]):
            raise BadInput(f"No context in {self._path} matches {glob!r}.{self._listed}")
        return names

    @property
    def _listed(self) -> str:
        return f" It has {some(list(self._all), 8) or 'none'}."


def _context(name: str, node: YamlNode, folder: Path) -> Context:
    given = node.fields(optional=["bootstrap-server", "command-config", "properties", "policy"])
    files = {
        key: str(folder / Path(given[key].text()).expanduser()) for key in ("command-config", "policy") if key in given
    }
    properties = given["properties"].mapping() if "properties" in given else {}
    return Context(
        name,
        ",".join(given["bootstrap-server"].texts()) if "bootstrap-server" in given else None,
        files.get("command-config"),
        {key: "" if value.value is None else value.text() for key, value in properties.items()},
        files.get("policy"),
    )


def _address(text: str, secret: bool) -> str:
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match[2] or 1) < 65536:
        shown = "An address with a user name" if "@" in text else repr(text[:80])
        if secret:
            shown = "What bootstrap.servers refers to"
        raise BadInput(f"{shown} is not a broker's address. Write HOST:PORT, with commas between several.")
    address = f"{match[1]}:{int(match[2] or 9092)}"
    return Secret(address) if secret else address
