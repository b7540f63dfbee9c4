"""What `check` finds."""

from typing import Literal

from msgspec import Struct

from rackwise.model import words
from rackwise.model.policy import Severity
from rackwise.model.snapshot import PartitionId

RESTART_RULE, EMPTY_RULE, SAME_FACTOR_RULE = "restart", "empty", "same-factor"  # built-in rules, as the rack rule is
TARGET_RULE = "target"
Kind = Literal[
    "only",
    "dedicated",
    "factor",
    "min_isr",
    "replicas",
    "leader",
    "cluster",
    "rack",
    "restart",
    "empty",
    "unknown",
    "mixed_factor",
    "target",
    "metadata_log",
    "shared_disk",
    "not_cordoned",
    "survive",  # and no move can mend it; where one can, the kind is "replicas"
]


class Violation(Struct, frozen=True, gc=False):
    rule: str
    severity: Severity
    kind: Kind
    topic: str  # empty where a log dir is at fault, and no partition
    number: int | None  # of the partition; None where the whole topic is at fault
    brokers: tuple[int, ...]
    reason: str
    remedy: str
    log_dir: str | None = None  # on each of `brokers`

    @property
    def partition(self) -> PartitionId | None:
        return None if self.number is None else PartitionId(self.topic, self.number)

    def __str__(self) -> str:
        brokers = words.named("broker", self.brokers)
        if not self.topic:
            return f"{self.log_dir} of {brokers}"
        where = f" on {brokers}" if self.brokers else ""
        inside = f" ({self.log_dir})" if self.log_dir and self.kind != "unknown" else ""
        return f"{self.partition or self.topic}{where}{inside}"


class Group(Struct, frozen=True):
    """The violations of one rule that have one reason. `violations` may hold only the first few of `count`."""

    rule: str
    severity: Severity
    kind: Kind
    reason: str
    remedy: str
    count: int
    violations: tuple[Violation, ...]


class Verdict(Struct, frozen=True, kw_only=True):
    groups: tuple[Group, ...]
    covered: dict[str, int]  # how many topics each rule covers
    topics: tuple[str, ...]  # that some rule covers
    notes: tuple[str, ...] = ()
    empty: tuple[str, ...] = ()  # the brokers and log dirs that were to hold nothing, as `--empty` takes them

    @property
    def violations(self) -> list[Violation]:
        return [violation for group in self.groups for violation in group.violations]

    @property
    def errors(self) -> int:
        return sum(group.count for group in self.groups if group.severity == "error")

    @property
    def warnings(self) -> int:
        return sum(group.count for group in self.groups if group.severity == "warning")

    @property
    def ok(self) -> bool:
        return not self.errors
