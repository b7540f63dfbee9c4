"""The configs that the simulated cluster knows: all of a broker's, and a sample of a topic's."""

import re
from importlib.resources import files
from typing import NamedTuple

from msgspec import json

from rackwise.model.admin import MIN_ISR


class Key(NamedTuple):
    type: str
    default: str | None
    read_only: bool = False
    inherits: str | None = None  # the broker config behind a topic config

    def accepts(self, value: str) -> bool:
        return bool(re.fullmatch(_SPELLINGS.get(self.type, ".*"), value.strip(), re.IGNORECASE))


_SPELLINGS = {"int": r"-?\d+", "long": r"-?\d+", "boolean": "true|false"}

THREAD_POOLS = (
    "background.threads",
    "log.cleaner.threads",
    "num.io.threads",
    "num.network.threads",
    "num.recovery.threads.per.data.dir",
    "num.replica.fetchers",
    "remote.log.manager.copier.thread.pool.size",
    "remote.log.manager.expiration.thread.pool.size",
    "remote.log.manager.follower.thread.pool.size",
    "remote.log.reader.threads",
)

# Every config that Kafka 4.4, 3.9 or 3.7 describes, as the newest of them that has it does. A contract test checks it.
BROKER_KEYS = json.decode(files(__package__).joinpath("broker_configs.json").read_bytes(), type=dict[str, Key])

# These have no default and no place in a properties file: they are absent until they are set.
RATE_KEYS = {
    "follower.replication.throttled.rate": Key("long", None),
    "leader.replication.throttled.rate": Key("long", None),
    "replica.alter.log.dirs.io.max.bytes.per.second": Key("long", None),
}

TOPIC_KEYS = {
    "cleanup.policy": Key("list", "delete", inherits="log.cleanup.policy"),
    "compression.type": Key("string", "producer", inherits="compression.type"),
    "delete.retention.ms": Key("long", "86400000", inherits="log.cleaner.delete.retention.ms"),
    "follower.replication.throttled.replicas": Key("list", ""),
    "leader.replication.throttled.replicas": Key("list", ""),
    "max.message.bytes": Key("int", "1048588", inherits="message.max.bytes"),
    "message.timestamp.type": Key("string", "CreateTime", inherits="log.message.timestamp.type"),
    "min.cleanable.dirty.ratio": Key("double", "0.5", inherits="log.cleaner.min.cleanable.ratio"),
    "min.compaction.lag.ms": Key("long", "0", inherits="log.cleaner.min.compaction.lag.ms"),
    MIN_ISR: Key("int", "1", inherits=MIN_ISR),
    "remote.storage.enable": Key("boolean", "false"),
    "retention.bytes": Key("long", "-1", inherits="log.retention.bytes"),
    "retention.ms": Key("long", "604800000", inherits="log.retention.ms"),
    "segment.bytes": Key("int", "1073741824", inherits="log.segment.bytes"),
    "segment.ms": Key("long", "604800000", inherits="log.roll.ms"),
    "unclean.leader.election.enable": Key("boolean", "false", inherits="unclean.leader.election.enable"),
}
