"""A placement policy, as its file states it. `rackwise.policy.rulebook` says what it means on one cluster."""

from typing import Literal

from msgspec import Struct

from rackwise.model import words

Severity = Literal["error", "warning"]
Globs = tuple[str, ...]

RACK = "rack"  # the label that every broker with a rack has
LEAST_WEIGHT, MOST_WEIGHT = 0.01, 100


class Selector(Struct, frozen=True):
    """The brokers with these ids, or else those on which every label matches one of its globs."""

    ids: frozenset[int] | None = None
    labels: tuple[tuple[str, Globs], ...] = ()
    line: int = 0

    def __str__(self) -> str:
        if self.ids is not None:
            return f"[{words.ids(self.ids)}]"
        pairs = (f"{label}: {globs[0] if len(globs) == 1 else list(globs)}" for label, globs in self.labels)
        return "{" + ", ".join(pairs) + "}"


class Labelling(Struct, frozen=True):
    """Labels, a weight or both, to give the brokers that a selector matches."""

    match: Selector
    labels: tuple[tuple[str, str], ...]
    clusters: Globs = ()  # where it applies; everywhere if empty
    weight: float | None = None  # their share of replicas, leaders and traffic, where an ordinary broker has 1


class Range(Struct, frozen=True):
    """Both ends are included."""

    least: int = 1
    most: int | None = None

    def __contains__(self, n: int) -> bool:
        return self.least <= n and (self.most is None or n <= self.most)

    def __str__(self) -> str:
        if self.most is None:
            return f"at least {self.least}"
        if self.least == self.most:
            return str(self.least)
        return f"at most {self.most}" if self.least == 1 else f"{self.least} to {self.most}"


class Counts(Struct, frozen=True):
    """Exactly this many replicas for each value of a label, and none elsewhere."""

    by: str
    counts: tuple[tuple[str, int], ...]
    line: int = 0

    @property
    def total(self) -> int:
        return sum(n for _, n in self.counts)


class Spread(Struct, frozen=True):
    """At most this many replicas for any one value of a label."""

    by: str
    most: int
    line: int = 0


class Rule(Struct, frozen=True):
    name: str
    topics: Globs
    exclude: Globs = ()
    only: Selector | None = None
    never: Selector | None = None
    dedicated: bool = False  # no other topic may use the brokers in `only`
    factor: Range | None = None
    min_isr: Range | None = None
    replicas: Counts | None = None
    spread: Spread | None = None
    leader: Selector | None = None
    clusters: Globs = ()  # where the rule applies; everywhere if empty
    only_clusters: Globs = ()  # where its topics may exist; anywhere if empty
    severity: Severity = "error"
    line: int = 0
    survive: str | None = None  # a label: its topics take writes while the brokers with any one value of it are lost


class Mirrors(Struct, frozen=True):
    """How MirrorMaker 2 names a copy: the source cluster's alias, the separator, the topic."""

    aliases: tuple[str, ...] = ()
    separator: str = "."

    def originals(self, topic: str) -> list[str]:
        """The topics that this one is a copy of, or a copy of a copy of."""
        prefixes = [alias + self.separator for alias in self.aliases]
        names = [topic]
        for name in names:  # the list grows as it is read, so that copies of copies are found
            names += {name.removeprefix(prefix) for prefix in prefixes}.difference(names, [""])
        return names[1:]


class Policy(Struct, frozen=True, kw_only=True):
    rules: tuple[Rule, ...] = ()
    brokers: tuple[Labelling, ...] = ()
    clusters: tuple[tuple[str, str | None], ...] = ()  # the clusters that share the file: name, and id if given
    mirrors: Mirrors = Mirrors()
    file: str = "the policy"
    sha256: str | None = None  # of the file
    cluster: str | None = None  # the name of the cluster that it is being applied to
    shared: bool = False  # it serves other clusters too, so a selector may match nothing in this one

    def at(self, line: int) -> str:
        """A place in the file, for a message."""
        return f"{self.file}, line {line}" if line else self.file
