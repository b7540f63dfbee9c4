"""The JSON that Kafka's own tools and kcat print or take."""

import re
import shlex

from msgspec import Struct

from rackwise.formats.fragments import Fragment
from rackwise.formats.json_objects import JsonObject, converted
from rackwise.formats.kcat import kcat_json
from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Broker, FutureReplica, Id, LogDir, PartitionId, Size, Snapshot


def from_json(json_object: JsonObject, name: str) -> Fragment | None:
    """Read the JSON of kcat or kafka-log-dirs. Return None for any other."""
    value = json_object.value
    if "originating_broker" in value:
        return kcat_json(json_object, name)
    brokers = value.get("brokers")
    if isinstance(brokers, list) and brokers and isinstance(brokers[0], dict) and "logDirs" in brokers[0]:
        return _log_dirs(converted(brokers, list[_BrokerDirs], json_object.where), name)
    if "partitions" not in value and (topics := _topics_to_move(value.get("topics"))):
        flag = shlex.quote(",".join(topics)) if len(topics) <= 5 else f"with its {words.count(len(topics), 'topic')}"
        raise BadInput(
            f"{name} is a topics-to-move file, which does not say where replicas are. Leave it out, and pass "
            f"--topics {flag}."
        )
    return None


def _topics_to_move(listed: object) -> list[str]:
    if isinstance(listed, list) and all(isinstance(each, dict) and each.keys() == {"topic"} for each in listed):
        return [" ".join(str(each["topic"]).split())[:249] for each in listed]
    return []


class _Copy(Struct, rename="camel"):
    partition: str
    size: Size
    is_future: bool = False


class _Dir(Struct, rename="camel"):
    log_dir: str
    partitions: list[_Copy] = []
    error: str | None = None
    total_bytes: int = -1
    usable_bytes: int = -1


class _BrokerDirs(Struct, rename="camel"):
    broker: Id
    log_dirs: list[_Dir]


def _log_dirs(listed: list[_BrokerDirs], name: str) -> Fragment:
    """The tool does not print whether a log dir is cordoned."""
    copies: dict[PartitionId, dict[int, tuple[int, str]]] = {}
    futures: dict[PartitionId, list[FutureReplica]] = {}
    brokers = []
    for each in listed:
        dirs = []
        for one in each.log_dirs:
            total, free = (n if 0 <= n < 2**63 else None for n in (one.total_bytes, one.usable_bytes))
            dirs.append(LogDir(one.log_dir, total, free, one.error is not None))
            for copy in one.partitions if one.error is None else ():
                if not (match := re.fullmatch(r"(.+)-(\d{1,10})", copy.partition)):
                    raise BadInput(f"{name}: {copy.partition[:80]!r} is not a partition's name. Save the output again.")
                pid = PartitionId(match[1], int(match[2]))
                if copy.is_future:
                    futures.setdefault(pid, []).append(FutureReplica(each.broker, one.log_dir, copy.size))
                else:
                    copies.setdefault(pid, {})[each.broker] = copy.size, one.log_dir
        brokers.append(Broker(each.broker, alive=True, log_dirs=tuple(dirs)))
    snapshot = Snapshot(brokers=tuple(brokers), partitions=())
    return Fragment(name, snapshot, of_log_dirs=True, copies=copies, futures=futures)
