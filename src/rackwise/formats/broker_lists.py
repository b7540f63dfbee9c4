"""Lists of brokers in which labels may stand beside ids. A bad one is a ValueError with a sentence."""

import re
from collections.abc import Iterable
from itertools import takewhile

from msgspec.structs import replace

from rackwise.formats.values import parse_globs, parse_ids, parse_log_dirs, quoted
from rackwise.model.by_label import ByLabel
from rackwise.model.log_dirs import NamedLogDir


def parse_brokers(text: str, flag: str = "") -> tuple[int | ByLabel, ...]:
    """`1-4,7`, `rack=eu-*`, or both with commas between. The ids come first, sorted."""
    if "=" not in text:
        return parse_ids(text)
    parts = parse_globs(text)
    labels = []
    for n, part in enumerate(parts):
        label, equals, glob = part.partition("=")
        if equals and (not label or not glob or glob.startswith("=") or label.endswith("!")):
            raise ValueError(f"{quoted(text)} is not a list of ids and labels such as 1-4,rack=b")
        if not equals and not re.fullmatch(r"[0-9.\N{EN DASH}-]+", part):
            raise ValueError(
                f"{quoted(part)} is neither an id nor a label; give each value its label, as in rack=a,rack=b"
            )
        if equals:
            labels.append(ByLabel(label, glob, flag, tuple(takewhile(lambda each: "=" not in each, parts[n + 1 :]))))
    ids = " ".join(part for part in parts if "=" not in part)
    return (*(parse_ids(ids) if ids else ()), *labels)


def parse_broker_log_dirs(text: str, flag: str = "") -> tuple[NamedLogDir | ByLabel, ...]:
    """`BROKERS:PATH`, or `*:PATH` for every broker."""
    brokers, _, path = (part.strip() for part in text.partition(":"))
    if "=" not in brokers or not path:
        return parse_log_dirs(text)
    return log_dir_of_each(parse_brokers(brokers, flag), path)


def log_dir_of_each(brokers: Iterable[int | ByLabel | None], path: str) -> tuple[NamedLogDir | ByLabel, ...]:
    return tuple(replace(b, log_dir=path) if isinstance(b, ByLabel) else NamedLogDir(b, path) for b in brokers)
