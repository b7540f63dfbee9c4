"""The policy file. Every error names its line."""

import hashlib
import re

from rackwise.formats.files import LARGEST_SETTINGS, FilePath, name_of, read_text
from rackwise.formats.values import parse_ids
from rackwise.formats.yaml_tree import YamlNode, parse_tree
from rackwise.model.policy import (
    LEAST_WEIGHT,
    MOST_WEIGHT,
    RACK,
    Counts,
    Labelling,
    Mirrors,
    Policy,
    Range,
    Rule,
    Selector,
    Spread,
)
from rackwise.model.snapshot import MOST_REPLICAS

VERSION = 1
DEMANDS = (
    "only",
    "never",
    "dedicated",
    "factor",
    "min_isr",
    "replicas",
    "spread",
    "survive",
    "leader",
    "only_clusters",
)


def read_policy(path: FilePath) -> Policy:
    return parse_policy(read_text(path, LARGEST_SETTINGS), name_of(path))


def parse_policy(text: str, file: str = "the policy") -> Policy:
    root = parse_tree(text, file)
    top = root.fields(["version"], ["brokers", "rules", "clusters", "mirrors", "$schema"])
    if top["version"].integer() != VERSION:
        raise top["version"].error(f"this rackwise reads policies of version {VERSION}. Upgrade it.")
    rules: dict[str, Rule] = {}
    for node in top["rules"].items() if "rules" in top else ():
        rule = _rule(node)
        if rule.name in rules:
            raise node.error(f"the rule at line {rules[rule.name].line} is also named {rule.name!r}. Rename one.")
        rules[rule.name] = rule
    clusters = top["clusters"].mapping() if "clusters" in top else {}
    return Policy(
        rules=tuple(rules.values()),
        brokers=tuple(map(_labelling, top["brokers"].items() if "brokers" in top else ())),
        clusters=tuple((name, _cluster_id(node)) for name, node in clusters.items()),
        mirrors=_mirrors(top["mirrors"]) if "mirrors" in top else Mirrors(),
        file=file,
        sha256=hashlib.sha256(text.encode()).hexdigest(),
        shared=len(clusters) > 1,
    )


def _rule(node: YamlNode) -> Rule:
    given = node.fields(["name", "topics"], [*DEMANDS, "except", "clusters", "severity"])
    name = given["name"].text()
    dedicated = "dedicated" in given and given["dedicated"].boolean()
    if dedicated and "only" not in given:
        raise given["dedicated"].error("`dedicated` needs `only`, to say which brokers.")
    if not given.keys() & set(DEMANDS) - {"dedicated"}:
        raise node.error(f"rule {name!r} asks for nothing. Give it one of {', '.join(DEMANDS)}.")
    only, never, leader = (_selector(given[key]) if key in given else None for key in ("only", "never", "leader"))
    factor, min_isr = (_range(given[key]) if key in given else None for key in ("factor", "min_isr"))
    return Rule(
        name=name,
        topics=_globs(given["topics"]),
        exclude=given["except"].texts() if "except" in given else (),
        only=only,
        never=never,
        dedicated=dedicated,
        factor=factor,
        min_isr=min_isr,
        replicas=_counts(given["replicas"]) if "replicas" in given else None,
        spread=_spread(given["spread"]) if "spread" in given else None,
        survive=_label(given["survive"]) if "survive" in given else None,
        leader=leader,
        clusters=_globs(given["clusters"]) if "clusters" in given else (),
        only_clusters=_globs(given["only_clusters"]) if "only_clusters" in given else (),
        severity=given["severity"].choice("error", "warning") if "severity" in given else "error",
        line=node.line,
    )


def _globs(node: YamlNode) -> tuple[str, ...]:
    globs = node.texts()
    if not globs or not all(globs):
        raise node.error(f"{node.name} is empty. Give a name or a glob, or a list of them.")
    return globs


def _selector(node: YamlNode) -> Selector:
    if isinstance(node.value, dict):
        selector = Selector(None, tuple((label, _globs(globs)) for label, globs in node.mapping().items()), node.line)
    else:
        selector = Selector(frozenset(b for item in node.one_or_more() for b in item.parsed(parse_ids)), (), node.line)
    if not selector.ids and not selector.labels:
        raise node.error(f"{node.name} selects nothing. Give ids, as in [1, 2], or labels, as in {{rack: a}}.")
    return selector


def _range(node: YamlNode) -> Range:
    if not isinstance(node.value, dict):
        exactly = node.integer(1, MOST_REPLICAS)
        return Range(exactly, exactly)
    ends = {key: end.integer(1, MOST_REPLICAS) for key, end in node.fields(optional=["min", "max"]).items()}
    if not ends or ends.get("min", 1) > ends.get("max", MOST_REPLICAS):
        raise node.error(f"{node.name} needs `min`, `max` or both, with `min` no more than `max`.")
    return Range(ends.get("min", 1), ends.get("max"))


def _counts(node: YamlNode) -> Counts:
    given = node.fields(["by", "counts"])
    counts = tuple((value, n.integer(0, MOST_REPLICAS)) for value, n in given["counts"].mapping().items())
    if not any(n for _, n in counts):
        raise given["counts"].error("`counts` places no replica. Write it as in {dc1: 2, dc2: 1}.")
    return Counts(given["by"].text(), counts, node.line)


def _spread(node: YamlNode) -> Spread:
    given = node.fields(["by", "max"])
    return Spread(given["by"].text(), given["max"].integer(1, MOST_REPLICAS), node.line)


def _label(node: YamlNode) -> str:
    if not node.text().strip():
        raise node.error(f"{node.name} is empty. Give a label, such as rack.")
    return node.text()


def _labelling(node: YamlNode) -> Labelling:
    given = node.fields(["match"], ["labels", "weight", "clusters"])
    if "labels" not in given and "weight" not in given:
        raise node.error("this entry of `brokers` gives them nothing. Add `labels`, `weight` or both.")
    labels = given["labels"].mapping() if "labels" in given else {}
    if RACK in labels:
        raise labels[RACK].error("`rack` is each broker's own broker.rack. Choose another name for this label.")
    return Labelling(
        _selector(given["match"]),
        tuple((label, value.text()) for label, value in labels.items()),
        _globs(given["clusters"]) if "clusters" in given else (),
        _weight(given["weight"]) if "weight" in given else None,
    )


def _weight(node: YamlNode) -> float:
    text = node.text().strip()
    if not re.fullmatch(r"[0-9]+(\.[0-9]{1,2})?", text) or not LEAST_WEIGHT <= float(text) <= MOST_WEIGHT:
        raise node.error(
            f"`weight` must be a number from {LEAST_WEIGHT} to {MOST_WEIGHT}, with at most two decimals, such as 1.5."
        )
    return float(text)


def _cluster_id(node: YamlNode) -> str | None:
    given = node.fields(optional=["id"])
    return given["id"].text() if "id" in given else None


def _mirrors(node: YamlNode) -> Mirrors:
    given = node.fields(["aliases"], ["separator"])
    return Mirrors(_globs(given["aliases"]), given["separator"].text() if "separator" in given else ".")
