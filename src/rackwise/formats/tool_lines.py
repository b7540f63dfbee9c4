"""What the readers of tools' text share: numbered lines, and the errors for a bad one."""

import re
from typing import Any

from rackwise.formats.json_objects import converted
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Snapshot

Lines = list[tuple[str, str]]  # for each: its file and line number, and its text with single blanks
Facts = dict[str, Any]  # shaped as a snapshot file is

IDS = r"(?:\d{1,10}(?:, ?\d{1,10})*)?"
_LONGEST = 100_000  # beyond this a line is JSON, or a topic with long throttle lists


def lines_of(text: str, name: str) -> Lines:
    plain = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text).split("\n")
    return [
        (f"{name}, line {n}", " ".join(line.split()))
        for n, line in enumerate(plain, 1)
        if len(line) < _LONGEST or line.lstrip().startswith("Topic:")
    ]


def ids_in(text: str | None) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text or "")]


def snapshot_of(name: str, **facts: object) -> Snapshot:
    return converted({"partitions": []} | facts, Snapshot, name)


def partition_facts(topic: str, number: str | int, leader: str | int, replicas: list[int], isr: list[int]) -> Facts:
    led = None if leader == "none" or int(leader) < 0 else int(leader)
    return {"topic": topic, "partition": int(number), "leader": led, "replicas": replicas, "isr": isr}


def broken_line(where: str, tool: str) -> BadInput:
    return BadInput(
        f"{where}: this line of {tool} is cut short, wrapped or altered. Save the output again, straight to a file."
    )


def miscounted(where: str, what: str, found: int, declared: int) -> BadInput:
    return BadInput(f"{where}: {what} {declared:,}, but {found:,} follow. Save the whole output again, once.")
