"""The output of `kafka-topics --describe`, Apache's or Confluent's."""

import re
from collections import Counter

from rackwise.formats.fragments import Fragment
from rackwise.formats.tool_lines import IDS, Facts, Lines, broken_line, ids_in, miscounted, partition_facts, snapshot_of
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import PartitionId

_TOPIC = re.compile(
    r"Topic: ?(\S+)(?: TopicId: ?(\S+))? PartitionCount: ?(\d{1,10}) ReplicationFactor: ?\d+( .*?)? Configs:(.*)"
)
_PARTITION = re.compile(
    rf"Topic: ?(\S+) Partition: ?(\d{{1,10}}) Leader: ?(none|-1|\d{{1,10}}) Replicas: ?({IDS}) Isr: ?({IDS})"
    r"(?: ?([A-Z][A-Za-z ]*:.*))?"
)
_COLUMN = re.compile(r"(?:^| )([A-Z][A-Za-z]*(?: [A-Z][A-Za-z]*)?):")
_LISTS = {
    "Adding Replicas": "adding",
    "Removing Replicas": "removing",
    "Elr": "elr",
    "LastKnownElr": "last_known_elr",
    "Offline": "offline",
}
_PART_OF_A_LINE = re.compile(
    rf"^(Topic|TopicId|Partition|Isr|Replicas|Leader|Configs|Observers|{'|'.join(_LISTS)}):"
    r"|(?i:\bPartition: ?\d+\W+Leader:|\bPartitionCount: ?\d|\bReplicas: ?[\d, ]+\W+Isr:)"
)
_WRAPPED_LIST = re.compile(r"[\d,]+( [A-Z][A-Za-z ]*:.*)?")
_FAILURE = re.compile(r"Error while executing topic command|\bERROR\b.*\bTopicCommand\b|^at \S+\.TopicCommand\b")
# These errors name no tool, so they count only beside the output of kafka-topics. log4j's own complaints do not match.
_ERROR = re.compile(
    r"^\[[^\]]*\] (ERROR|FATAL) |Exception in thread |^Topic \S+ (doesn't|does not) exist"
    r"|(^|(?<!-> )\bERROR:? .*)(org\.apache\.kafka|kafka|java\.util\.concurrent)\.[\w.$]*Exception\b"
)


def described_topics(lines: Lines, name: str) -> Fragment | None:
    reader, before, error, warned = _Reader(), None, None, False
    for where, line in lines:
        if match := _PARTITION.fullmatch(line):
            reader.add_partition(match, where)
        elif match := _TOPIC.fullmatch(line):
            reader.add_topic(match, where)
        elif _FAILURE.search(line):
            reader.partial.append(f"{where}: kafka-topics could not read a topic.")
        elif _ERROR.search(line):
            if not warned or line.startswith("["):  # the exception under a warning is not a failure
                error = error or where
        elif _PART_OF_A_LINE.search(line) or (line and before and _continues(before, line)):
            raise broken_line(where, "kafka-topics")
        if line:
            before = match
        warned = not match and " WARN " in line
    if error and (reader.partitions or reader.topics):
        reader.partial.append(f"{error}: kafka-topics reported an error, so topics may be missing.")
    return reader.fragment(name) if reader.partitions or reader.topics or reader.partial else None


def _continues(before: re.Match[str], line: str) -> bool:
    """Whether a line is the wrapped end of the one before, or the first letters of the next."""
    if "Topic:".startswith(line):
        return True
    if before.re is _TOPIC:
        return " " not in line and re.search(r"[\w,=]", line) is not None
    return _WRAPPED_LIST.fullmatch(line) is not None


def _columns(text: str | None) -> list[tuple[str, str]]:
    pieces = _COLUMN.split(text or "")
    return [(column, value.strip()) for column, value in zip(pieces[1::2], pieces[2::2], strict=True)]


def _observers(where: str, topic: str) -> BadInput:
    """An observer is a replica that is meant to stay out of the ISR, so every rule here would misjudge it."""
    return BadInput(
        f"{where}: topic {topic} has Confluent's Observers, which rackwise does not support. Use Confluent's own "
        "tools on this cluster."
    )


class _Reader:
    def __init__(self) -> None:
        self.topics: list[Facts] = []
        self.partitions: list[Facts] = []
        self.partial: list[str] = []
        self._declared: dict[str, tuple[str, int]] = {}  # by topic: the place and value of its PartitionCount
        self._first_seen: dict[str, str] = {}
        self._offline: dict[PartitionId, list[int]] = {}
        self._unread: dict[str, str] = {}  # by column, where it first is

    def add_topic(self, match: re.Match[str], where: str) -> None:
        topic, topic_id, count, more, listed = match.groups()
        if re.search(r'"observers": ?\[ ?\{', listed):
            raise _observers(where, topic)
        for column, _ in (*_columns(more), *_columns(listed)):
            if column != "MarkedForDeletion":
                self._unread.setdefault(column, where)
        configs = dict(re.findall(r"(?<![\w.])([\w.]+)=([^,\s]*)", listed))
        tiered = configs.get("remote.storage.enable") == "true"
        self.topics.append(
            {"name": topic, "id": topic_id, "min_isr": configs.get("min.insync.replicas"), "tiered": tiered}
        )
        self._declared[topic] = where, int(count)

    def add_partition(self, match: re.Match[str], where: str) -> None:
        topic, number, leader, replicas, isr, more = match.groups()
        facts = partition_facts(topic, number, leader, ids_in(replicas), ids_in(isr))
        if more and not _COLUMN.match(more):
            raise broken_line(where, "kafka-topics")
        for column, value in _columns(more):
            if column in _LISTS:
                if _LISTS[column] in facts or not re.fullmatch(f"N/A|{IDS}", value):
                    raise broken_line(where, "kafka-topics")
                facts[_LISTS[column]] = ids_in(value)
            elif column != "MarkedForDeletion":
                self._skip_column(column, value, topic, where)
        if ("adding" in facts) != ("removing" in facts):
            raise broken_line(where, "kafka-topics")
        if offline := facts.pop("offline", None):
            self._offline[PartitionId(topic, int(number))] = offline
        self.partitions.append(facts)
        self._first_seen.setdefault(topic, where)

    def _skip_column(self, column: str, value: str, topic: str, where: str) -> None:
        """A column that says anything of a partition may bear on what is safe, so only an empty one is skipped."""
        if column.endswith("Observers"):
            if value not in ("", "N/A"):
                raise _observers(where, topic)
        elif value in ("", "N/A"):
            self._unread.setdefault(column, where)
        else:
            raise BadInput(
                f"{where}: rackwise does not know the column {column}, which may bear on what is safe. Use "
                "`rackwise snapshot`, or remove the column if it does not."
            )

    def fragment(self, name: str) -> Fragment:
        found = Counter(str(partition["topic"]) for partition in self.partitions)
        unknown = [f"{where}: the column {column} was not read." for column, where in self._unread.items()]
        if self.partitions and not self.topics:
            unknown.append(
                f"{name} has no line that opens a topic, so it may be filtered, as by --under-replicated-partitions."
            )
        for topic, where in self._first_seen.items():
            if self.topics and topic not in self._declared:
                raise BadInput(f"{where}: the line that opens topic {topic} is missing. Save the whole output.")
        cut_short = {}
        for facts in self.topics:
            topic = facts["name"]
            where, count = self._declared[topic]
            if found[topic] == count:
                continue
            error = miscounted(where, f"topic {topic} has a PartitionCount of", found[topic], count)
            if found[topic] > count:
                raise error
            facts["partition_count"] = count
            if facts is self.topics[-1] and self._ends_early(topic, found[topic]):
                cut_short[topic] = error
        snapshot = snapshot_of(
            name, topics=self.topics, partitions=self.partitions, unknown=unknown, partial=self.partial[:1]
        )
        return Fragment(name, snapshot, offline=self._offline, cut_short=cut_short)

    def _ends_early(self, topic: str, shown: int) -> bool:
        """Whether the last topic stops as it would in a file that was cut, which may have lost whole topics too."""
        return bool(self.partitions) and all(p["partition"] < shown for p in self.partitions if p["topic"] == topic)
