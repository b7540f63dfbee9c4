"""Log dirs: what each replica weighs, and how much room each broker has."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from kafka.protocol.admin import DescribeLogDirsRequest
from msgspec.structs import replace

from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.configs import read_configs
from rackwise.model.admin import CORDONED, Resource
from rackwise.model.errors import Denied, RackwiseError, Unreachable, Unsupported
from rackwise.model.snapshot import FutureReplica, LogDir

_METADATA_KEYS = ("process.roles", "metadata.log.dir", "log.dirs", "log.dir")


@dataclass
class LogDirReport:
    dirs: dict[int, tuple[LogDir, ...]] = field(default_factory=dict)  # of the brokers that answered
    replicas: dict[tuple[str, int], dict[int, tuple[int, str]]] = field(default_factory=dict)  # broker: size, log dir
    future: dict[tuple[str, int], list[FutureReplica]] = field(default_factory=dict)
    metadata_logs: dict[int, str] = field(default_factory=dict)
    silent: dict[int, Unreachable] = field(default_factory=dict)  # listed, but did not answer
    unknown: list[str] = field(default_factory=list)


def read_disks(
    brokers: Brokers, partitions: Mapping[str, Sequence[int]] | None, silent: Mapping[int, Unreachable]
) -> LogDirReport:
    """The `silent` brokers have just failed to answer, and are not waited for again."""
    # An empty list of topics means all of them to some brokers, and a topic that cannot exist means none to all.
    topics = None if partitions is None else list(partitions.items()) or [(".", [0])]
    disks = LogDirReport()
    answers = brokers.ask_each({b: DescribeLogDirsRequest(topics=topics) for b in brokers.addresses if b not in silent})
    answers |= {b: error for b, error in silent.items() if b in brokers.addresses}
    for b, response in sorted(answers.items()):
        if isinstance(response, Unsupported):
            return LogDirReport(
                unknown=["Partition sizes and disks are unknown: this cluster does not describe log dirs."]
            )
        if isinstance(response, Unreachable):
            disks.unknown.append(f"The disks of broker {b} are unknown: {response}.")
            disks.silent[b] = response
            continue
        if isinstance(response, RackwiseError):
            raise response
        code = response.error_code if response.results else response.error_code or codes.CLUSTER_DENIED
        codes.require_success(code, "Describe", "read log dirs")
        dirs = []
        for result in sorted(response.results, key=lambda result: str(result.log_dir)):
            total, free = (n if n is not None and n >= 0 else None for n in (result.total_bytes, result.usable_bytes))
            dirs.append(LogDir(result.log_dir, total, free, bool(result.error_code), bool(result.is_cordoned)))
            for topic in result.topics:
                for partition in topic.partitions:
                    key, size = (topic.name, partition.partition_index), partition.partition_size
                    if partition.is_future_key:
                        disks.future.setdefault(key, []).append(FutureReplica(b, result.log_dir, size))
                    else:
                        disks.replicas.setdefault(key, {})[b] = size, result.log_dir
        disks.dirs[b] = tuple(dirs)
    _find_cordons_of_failed_dirs(brokers, disks)
    return disks


def _find_cordons_of_failed_dirs(brokers: Brokers, disks: LogDirReport) -> None:
    """A log dir that has failed does not show its cordon, so that is read from its broker's configs, where we may."""
    hurt = [Resource("broker", str(b)) for b, dirs in disks.dirs.items() if any(each.failed for each in dirs)]
    try:
        configs = read_configs(brokers, hurt, [CORDONED], synonyms=False) if hurt else {}
    except (Denied, Unsupported):
        return
    for resource, settings in configs.items():
        listed = settings[CORDONED].value if CORDONED in settings else None
        b, paths = int(resource.name), {posixpath.normpath(path.strip()) for path in (listed or "").split(",")}
        disks.dirs[b] = tuple(
            replace(each, cordoned=True) if each.failed and paths & {"*", each.path} else each for each in disks.dirs[b]
        )


def read_metadata_logs(brokers: Brokers, asked: Collection[int]) -> dict[int, str]:
    """Log dirs do not list the metadata log, so its place is read from each broker's configs, where we may."""
    try:
        configs = read_configs(brokers, [Resource("broker", str(b)) for b in asked], _METADATA_KEYS, synonyms=False)
    except (Denied, Unsupported):
        return {}
    found = {}
    for resource, settings in configs.items():
        roles, *paths = (settings[key].value if key in settings else None for key in _METADATA_KEYS)
        first = next(filter(None, paths), "").split(",")[0].strip()
        if roles and posixpath.isabs(first):
            found[int(resource.name)] = posixpath.normpath(first)
    return found
