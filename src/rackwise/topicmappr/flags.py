"""Flags as Go's `flag` package reads them, each also a TOPICMAPPR_* variable."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from rackwise.model.errors import BadInput

_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "FALSE", "False"), False
)
_ALIASES = {"rebuild-topic": "rebuild-topics"}  # as one of the original's examples has it
# Later releases have subcommands. `rebuild` is what the first did, with two flags renamed and these added.
_RENAMED = {"map-string": "rebuild-map", "topics": "rebuild-topics"}
_LATER_FLAGS = (
    "chunk-step-size", "chunked", "leader-evac-brokers", "leader-evac-topics", "metrics-age", "min-rack-ids",
    "optimize-leadership", "partition-size-factor", "phased-reassignment", "skip-no-ops", "sub-affinity",
    "topics-exclude",
)  # fmt: skip
_OTHER_SUBCOMMANDS = {
    "rebalance": "rackwise plan --balance storage",
    "scale": "rackwise plan --balance storage",
    "version": "rackwise --version",
}


def _flag(default: Any, about: str) -> Any:
    return field(default=default, metadata={"about": about})


@dataclass(frozen=True)
class Flags:
    bootstrap_server: str = _flag("", "Read the cluster from these brokers, in place of ZooKeeper")
    brokers: str = _flag("", "The brokers that the topics are to be on")
    command_config: str = _flag("", "Client properties for -bootstrap-server")
    force_rebuild: bool = _flag(False, "Even the topics over all of -brokers, not only replace what is missing")
    ignore_warns: bool = _flag(False, "Write maps in spite of warnings")
    optimize: str = _flag("distribution", "What storage placement favours: distribution or storage")
    out_file: str = _flag("", "Also write all topics to this file, with .json added")
    out_path: str = _flag("", "The folder for the maps")
    placement: str = _flag("count", "What to even: count or storage")
    rebuild_map: str = _flag("", "A partition map, as JSON")
    rebuild_topics: str = _flag("", "Topics or regular expressions, with commas between")
    replication: int = _flag(0, "The new replication factor")
    use_meta: bool = _flag(True, "Look up which brokers exist, and their racks")
    verbose: bool = _flag(False, "Accepted; it changes nothing")
    zk_addr: str = _flag("localhost:2181", "ZooKeeper's address")
    zk_metrics_prefix: str = _flag("topicmappr", "The znode that holds partitionmeta and brokermetrics")
    zk_prefix: str = _flag("", "The znode under which Kafka keeps its own")


_FIELDS = {each.name.replace("_", "-"): each for each in fields(Flags)}


def usage() -> list[str]:
    lines = ["Usage of topicmappr:"]
    for name, each in _FIELDS.items():
        default = f" (default {str(each.default).lower()})" if each.default else ""
        kind = {str: " string", int: " int"}.get(type(each.default), "")
        lines += [f"  -{name}{kind} [TOPICMAPPR_{each.name.upper()}]{default}", f"      {each.metadata['about']}"]
    return [
        *lines,
        "",
        "The subcommand rebuild is taken too, with its -map-string and -topics.",
        "",
        "Example:",
        "  rackwise topicmappr -rebuild-topics orders -brokers 1,2,4 \\",
        "      -bootstrap-server kafka1:9092",
    ]


def parse_flags(arguments: Sequence[str], environment: Mapping[str, str]) -> Flags | None:
    """None if help is asked for. Go would drop every flag after a stray word in silence; here that is an error."""
    given: dict[str, str] = {}
    left, rebuild = list(arguments), False
    while left and left != ["--"]:
        word = left.pop(0)
        if word == "rebuild" and not rebuild:
            rebuild = True
            continue
        if word == "help":
            return None
        if word in _OTHER_SUBCOMMANDS:
            raise BadInput(f"Of topicmappr's subcommands only rebuild is taken. Use `{_OTHER_SUBCOMMANDS[word]}`.")
        if not (match := re.fullmatch(r"--?([^-=][^=]*)(?:=(.*))?", word, re.DOTALL)):
            raise BadInput(f"{word[:80]!r} is not a flag. Write a boolean as -use-meta=false.")
        name, value = (_ALIASES | _RENAMED).get(match[1], match[1]), match[2]
        if name in ("h", "help"):
            return None
        if name in _LATER_FLAGS:
            raise _unsupported(f"--{name}")
        if name not in _FIELDS:
            raise BadInput(f"flag provided but not defined: -{name[:80]}. See -help.")
        given[name] = _implied_value(name, left) if value is None else value
    given = _from_environment(environment, rebuild) | given
    return Flags(**{_FIELDS[name].name: _typed(name, text) for name, text in given.items()})


def _implied_value(name: str, left: list[str]) -> str:
    """For a flag without `=`: true if it is a boolean, and otherwise the next argument, which is taken off the list."""
    if type(_FIELDS[name].default) is bool:
        return "true"
    if not left:
        raise BadInput(f"flag needs an argument: -{name}. See -help.")
    return left.pop(0)


def _from_environment(environment: Mapping[str, str], rebuild: bool) -> dict[str, str]:
    found = {}
    for name in (*_FIELDS, *_RENAMED, *_LATER_FLAGS) if rebuild else _FIELDS:
        if text := environment.get(variable := "TOPICMAPPR_" + name.upper().replace("-", "_")):
            if name in _LATER_FLAGS:
                raise _unsupported(variable)
            found[_RENAMED.get(name, name)] = text
    return found


def _unsupported(name: str) -> BadInput:
    return BadInput(
        f"{name} is from a later topicmappr, and is not taken. Leave it out, or see `rackwise plan --help`."
    )


def _typed(name: str, text: str) -> Any:
    kind: type = type(_FIELDS[name].default)
    if (kind is bool and text not in _BOOLEANS) or (kind is int and not re.fullmatch(r"\+?[0-9]{1,9}", text)):
        raise BadInput(f"invalid value {text[:80]!r} for flag -{name}. See -help.")
    return _BOOLEANS[text] if kind is bool else kind(text)
