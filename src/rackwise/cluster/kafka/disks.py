"""Log dirs: what each replica weighs, and how much room each broker has."""

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.by_topic import Keys
from rackwise.cluster.kafka.configs import read_configs
from rackwise.cluster.kafka.dir_listing import ListedDir, all_dirs_request, dirs_request
from rackwise.model.admin import CORDONED, Resource
from rackwise.model.errors import Denied, RackwiseError, Unreachable, Unsupported
from rackwise.model.snapshot import LogDir

_METADATA_KEYS = ("process.roles", "metadata.log.dir", "log.dirs", "log.dir")


@dataclass
class LogDirReport:
    dirs: dict[int, tuple[LogDir, ...]] = field(default_factory=dict)  # of the brokers that answered
    listed: list[tuple[int, ListedDir]] = field(default_factory=list)  # each of those, with its broker and replicas
    metadata_logs: dict[int, str] = field(default_factory=dict)
    silent: dict[int, Unreachable] = field(default_factory=dict)  # listed, but did not answer
    unknown: list[str] = field(default_factory=list)

    def topics(self) -> set[str]:
        return {name.decode() for name in set().union(*(each.entries.topics for _, each in self.listed))}

    def holders(self, topic: str) -> set[int]:
        return {b for b, each in self.listed if topic.encode() in each.entries.topics}


def read_disks(brokers: Brokers, partitions: Keys | None, silent: Mapping[int, Unreachable]) -> LogDirReport:
    """The `silent` brokers have just failed to answer, and are not waited for again."""
    request = all_dirs_request if partitions is None else partial(dirs_request, partitions, np.arange(len(partitions)))
    disks = LogDirReport()
    answers = brokers.ask_each({b: request() for b in brokers.addresses if b not in silent})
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
        code = response.error_code if response.dirs else response.error_code or codes.CLUSTER_DENIED
        codes.require_success(code, "Describe", "read log dirs")
        disks.dirs[b] = tuple(each.log_dir for each in response.dirs)
        disks.listed += [(b, each) for each in response.dirs]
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
