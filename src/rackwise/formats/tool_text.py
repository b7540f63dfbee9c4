"""The text that Kafka's own tools and kcat print.

Prompts and logs are passed over. A line that looks like a tool's and is not understood is refused if it could bear on
what is safe, and otherwise named in a warning.
"""

import re
from collections.abc import Iterator

from rackwise.formats.described_topics import described_topics
from rackwise.formats.fragments import Fragment
from rackwise.formats.kcat import kcat_text
from rackwise.formats.tool_lines import (
    IDS,
    Facts,
    Lines,
    broken_line,
    ids_in,
    lines_of,
    snapshot_of,
)
from rackwise.model.errors import BadInput

DEFAULT_FETCH_TIMEOUT_MS = 2000

_MOVE = re.compile(rf"([\w.-]+)-(\d{{1,10}}): replicas: ({IDS})\.(?: adding: ({IDS})\.)?(?: removing: ({IDS})\.)?")
_API = re.compile(
    r"(\S+):(\d{1,5}) \(id: (\d{1,10}) rack: ((?:(?! \w+: ).)*?)(?: isFenced: (true|false))?\) -> (\(.*|ERROR.*)"
)
_ENDPOINT = re.compile(r"(\d{1,10}) (\S+) (\d{1,5}) ?(.*?)(?: ?\b(unfenced|fenced))? (broker|controller)")
_ENDPOINT_ROW = re.compile(r"(^\d+ \S+ \d+ .*|fenced )broker$")
_VOTER_ROW = re.compile(r"( -?\d+){4} (Leader|Follower|Observer)$")
_STARTED = "Successfully started (partition )?reassign"
_NOT_READ = {
    "(Dynamic|All|Default) configs for |Configs for ": "the output of kafka-configs was not read",
    "Status of partition reassignment": "the output of --verify was not read",
    _STARTED: "moves were started here, so the assignment may have changed since",
}


def from_text(text: str, name: str) -> Iterator[Fragment]:
    lines = lines_of(text, name)
    if fragment := described_topics(lines, name):
        yield fragment
    rest = [(where, line) for where, line in lines if not line.startswith("Topic:")]  # in a large paste, few
    for reader in (_listed_moves, _api_versions, _endpoints, _quorum_replication, _quorum_status, kcat_text):
        if fragment := reader(rest, name):
            yield fragment


def unread_text(text: str, name: str) -> Iterator[str]:
    """A warning for each kind of Kafka's output that is there, and that no reader takes."""

    def where(found: re.Match[str]) -> str:
        return f"{name}, line {text.count(chr(10), 0, found.start()) + 1}"

    if found := re.search(r"^[ \t]*min\.insync\.replicas=\d+ sensitive=", text, re.MULTILINE):
        raise BadInput(
            f"{where(found)}: rackwise does not read the output of kafka-configs. Leave it out. Where kafka-topics "
            "shows no min.insync.replicas, pass the highest of any broker as --min-isr N; where it shows a lower one "
            "that the topic inherits, correct it in that file."
        )
    for opening, what in _NOT_READ.items():
        if found := re.search(f"^(?:{opening})", text, re.MULTILINE):
            yield f"{where(found)}: {what}."


def started_moves(text: str, name: str) -> tuple[str, ...]:
    """If the text has the output of --execute, a sentence that says why the snapshot is partial."""
    if re.search(f"^{_STARTED}", text, re.MULTILINE):
        return (f"{name} does not show the replicas that its moves are adding.",)
    return ()


def _listed_moves(lines: Lines, name: str) -> Fragment | None:
    moves, before = [], None
    for where, line in lines:
        if match := _MOVE.fullmatch(line):
            lists = dict(zip(("replicas", "adding", "removing"), map(ids_in, match.groups()[2:]), strict=True))
            moves.append({"topic": match[1], "partition": int(match[2])} | lists)
        elif re.search(r"-\d+: rep(licas: ?\d|\w*:?$)", line) or (before and line.startswith(("adding", "removing"))):
            raise broken_line(where, "kafka-reassign-partitions")
        before = match
    none = any(line == "No partition reassignments found." for _, line in lines)
    return Fragment(name, snapshot_of(name, partitions=moves), of_moves=True) if moves or none else None


def _api_versions(lines: Lines, name: str) -> Fragment | None:
    brokers, unclosed, any_closed = [], None, False
    for where, line in lines:
        if match := _API.fullmatch(line):
            host, port, node, rack, fenced, rest = match.groups()
            state = {"answering": False} if rest.startswith("ERROR") else {"alive": fenced != "true"}
            brokers.append({"id": node, "host": host, "port": port, "rack": None if rack == "null" else rack} | state)
            unclosed = where if rest == "(" else None
        elif line == ")":
            unclosed, any_closed = None, True
        elif not unclosed and re.match(r"\w+\(\d+\): (\d|UNSUPPORTED)", line):
            raise BadInput(f"{where}: the line that names this broker is missing. Save the whole output again.")
        elif re.match(r"\S+:\d+ \((id|i?$)", line) or re.search(r"\(id: \d+ rack: [^()]*\) ->", line):
            raise broken_line(where, "kafka-broker-api-versions")
    grepped = len(brokers) > 1 and not any_closed
    if unclosed and not grepped:
        raise BadInput(f"{unclosed}: the output for this broker is cut short. Save the whole of it again.")
    return Fragment(name, snapshot_of(name, brokers=brokers), lists_live_brokers=True) if brokers else None


def _table(lines: Lines, header: str, row: re.Pattern[str], tool: str) -> Iterator[tuple[list[str], str, str]]:
    """Yield the column names, the place and the text of each row. A log line amid the rows does not end the table."""
    names: list[str] = []
    unbroken = False
    for where, line in lines:
        numbered = re.match(r"\d+( |$)", line)
        if re.match(header, line):
            names, unbroken = line.split(), True
        elif names and numbered and (unbroken or row.search(line)):
            yield names, where, line
        elif row.search(line):
            raise BadInput(f"{where}: this row of {tool} is altered, or its header is. Save the whole output again.")
        elif line:
            unbroken = False


def _endpoints(lines: Lines, name: str) -> Fragment | None:
    brokers = []
    for _, where, line in _table(lines, "ID HOST PORT RACK", _ENDPOINT_ROW, "kafka-cluster"):
        if not (match := _ENDPOINT.fullmatch(line)):
            raise broken_line(where, "kafka-cluster")
        node, host, port, rack, state, kind = match.groups()
        if kind == "broker":
            rack = None if rack in ("", "null") else rack
            brokers.append({"id": node, "host": host, "port": port, "rack": rack, "alive": state != "fenced"})
    return Fragment(name, snapshot_of(name, brokers=brokers), lists_live_brokers=True) if brokers else None


def _quorum_replication(lines: Lines, name: str) -> Fragment | None:
    voters, leader, tool = [], None, "kafka-metadata-quorum"
    for names, where, line in _table(lines, r"(NodeId|ReplicaId) .*LastCaughtUpTimestamp", _VOTER_ROW, tool):
        if " ago" in line:
            raise BadInput(f"{where}: these times are rounded. Run kafka-metadata-quorum without --human-readable.")
        row = dict(zip(names, line.split(), strict=False))
        if row.get("Status") not in ("Leader", "Follower", "Observer") or "LastCaughtUpTimestamp" not in row:
            raise broken_line(where, tool)
        if row["Status"] != "Observer":
            stamp = row["LastCaughtUpTimestamp"]
            voters.append({"id": row[names[0]], "last_caught_up_ms": None if stamp == "-1" else stamp})
            leader = row[names[0]] if row["Status"] == "Leader" else leader
    if not voters:
        return None
    assumed = (
        f"The quorum's fetch timeout is not in the files, so Kafka's default of {DEFAULT_FETCH_TIMEOUT_MS} ms is used."
    )
    quorum = {"leader": leader, "fetch_timeout_ms": DEFAULT_FETCH_TIMEOUT_MS, "voters": voters}
    return Fragment(name, snapshot_of(name, quorum=quorum, unknown=[assumed]))


def _quorum_status(lines: Lines, name: str) -> Fragment | None:
    found = {
        m[1]: (where, m[2])
        for where, line in lines
        if (m := re.match(r"(ClusterId|LeaderId|CurrentVoters): ?(.*)", line))
    }
    if "LeaderId" not in found and "CurrentVoters" not in found:
        return None
    where, listed = found.get("CurrentVoters") or (found["LeaderId"][0], "")
    if "LeaderId" not in found or not listed.endswith("}]" if "{" in listed else "]"):
        raise broken_line(where, "kafka-metadata-quorum")
    voters: list[Facts] = [{"id": node} for node in re.findall(r"\d{1,10}", listed)] if "{" not in listed else []
    for entry in re.findall(r'"id": ?(\d{1,10})(?:[^{}]*?://([^"]+):(\d{1,5})")?', listed):
        voters.append({"id": entry[0], "host": entry[1].strip("[]") or None, "port": entry[2] or None})
    if not voters:
        raise broken_line(where, "kafka-metadata-quorum")
    quorum = {"leader": None if found["LeaderId"][1] == "-1" else found["LeaderId"][1], "voters": voters}
    return Fragment(name, snapshot_of(name, cluster_id=found.get("ClusterId", ("", None))[1], quorum=quorum))
