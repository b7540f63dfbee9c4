"""A policy as the Java plugin reads it: properties, with every selector resolved to this cluster's broker ids."""

import re
import string
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from rackwise.policy.rulebook import Demand, Rulebook

FORMAT = 1
_LEGAL = string.ascii_letters + string.digits + "._-"  # in a topic's name


def export_rules(rulebook: Rulebook, cluster_id: str | None) -> bytes:
    """Rules that are only warnings refuse nothing, and are left out.

    Of `survive` the plugin gets only the brokers that have the label: the rest needs a min ISR that it may not see.
    """
    demands = [demand for demand in rulebook.demands if demand.rule.severity == "error"]
    mirrors = rulebook.policy.mirrors
    prefixes = (alias + mirrors.separator for alias in mirrors.aliases)
    entries = [
        ("format", FORMAT),
        ("cluster.id", cluster_id or ""),
        ("policy.sha256", rulebook.policy.sha256 or ""),
        ("mirror.prefixes", " ".join(prefix for prefix in prefixes if set(prefix) <= set(_LEGAL))),
        *((f"rule.{n}.{key}", value) for n, demand in enumerate(demands) for key, value in _rule(demand, rulebook)),
        ("rules", len(demands)),  # last, so that a file that is cut short is not taken
    ]
    lines = ["# Written by `rackwise policy export`. Export it again when the policy or the brokers change."]
    return "\n".join([*lines, *(f"{key}={_escaped(str(value))}" for key, value in entries), ""]).encode("ascii")


def _rule(demand: Demand, rulebook: Rulebook) -> Iterator[tuple[str, object]]:
    rule = demand.rule
    yield "name", rule.name
    yield "topics", _globs(rule.topics)
    yield "except", _globs(rule.exclude)
    if demand.banned:
        yield "only.clusters", ", ".join(rule.only_clusters)
    if rule.only or rule.never or rule.replicas or rule.spread or rule.survive:
        yield "allowed", _ids(demand.allowed)
    if demand.narrows(rulebook.brokers):
        yield "explicit", "true"
    if rule.dedicated:
        yield "dedicated", "true"
    for key, ranges in (("factor", demand.factors), ("min.isr", [rule.min_isr] if rule.min_isr else [])):
        if ranges:
            yield key, f"{max(one.least for one in ranges)} {min(one.most or 2**31 - 1 for one in ranges)}"
    if demand.limits:
        yield (
            "quotas",
            ";".join(f"{each.quota.least} {each.quota.most} {_ids(each.quota.brokers)}" for each in demand.limits),
        )
    if demand.leaders is not None:
        yield "leaders", _ids(demand.leaders)


def _ids(brokers: Iterable[int]) -> str:
    return " ".join(map(str, sorted(brokers)))


def _globs(globs: Iterable[str]) -> str:
    """Each place is `*`, a legal character, or a plain list of them in brackets, so the plugin needs no more."""

    def place(token: str) -> str:
        matching = "".join(character for character in _LEGAL if fnmatchcase(character, token))
        return token if token == "*" else matching if len(matching) == 1 else f"[{matching}]"

    return " ".join("".join(map(place, re.findall(r"\[!?+\]?+[^\]]*\]|.", glob, re.DOTALL))) for glob in globs)


def _escaped(text: str) -> str:
    units = text.encode("utf-16-be", "replace")
    codes = (int.from_bytes(units[n : n + 2]) for n in range(0, len(units), 2))
    return "".join(chr(code) if 32 <= code < 127 and chr(code) != "\\" else f"\\u{code:04x}" for code in codes)
