"""The configs that the simulated cluster knows: a sample of Kafka's, with each kind of behaviour in it."""

import re
from typing import NamedTuple

MIN_ISR = "min.insync.replicas"


class Key(NamedTuple):
    type: str
    default: str | None
    read_only: bool = False
    inherits: str | None = None  # the broker config behind a topic config

    def accepts(self, value: str) -> bool:
        return bool(re.fullmatch(_SPELLINGS.get(self.type, ".*"), value.strip(), re.IGNORECASE))


_SPELLINGS = {"int": r"-?\d+", "long": r"-?\d+", "boolean": "true|false"}

THREAD_POOLS = {
    "background.threads": "10",
    "log.cleaner.threads": "1",
    "num.io.threads": "8",
    "num.network.threads": "3",
    "num.recovery.threads.per.data.dir": "2",
    "num.replica.fetchers": "1",
}

BROKER_KEYS = {
    **{key: Key("int", default) for key, default in THREAD_POOLS.items()},
    "auto.create.topics.enable": Key("boolean", "true", read_only=True),
    "auto.leader.rebalance.enable": Key("boolean", "true", read_only=True),
    "broker.rack": Key("string", None, read_only=True),
    "broker.session.timeout.ms": Key("int", "9000", read_only=True),
    "compression.type": Key("string", "producer"),
    "controller.quorum.fetch.timeout.ms": Key("int", "2000", read_only=True),
    "default.replication.factor": Key("int", "1", read_only=True),
    "log.cleanup.policy": Key("list", "delete"),
    "log.retention.bytes": Key("long", "-1"),
    "log.retention.hours": Key("int", "168", read_only=True),
    "log.retention.ms": Key("long", None),
    "log.segment.bytes": Key("int", "1073741824"),
    "message.max.bytes": Key("int", "1048588"),
    MIN_ISR: Key("int", "1"),
    "num.partitions": Key("int", "1", read_only=True),
    "replica.lag.time.max.ms": Key("long", "30000", read_only=True),
    "ssl.keystore.password": Key("password", None),
    "unclean.leader.election.enable": Key("boolean", "false"),
}

# These have no default and no place in a properties file: they are absent until they are set.
RATE_KEYS = {
    "follower.replication.throttled.rate": Key("long", None),
    "leader.replication.throttled.rate": Key("long", None),
    "replica.alter.log.dirs.io.max.bytes.per.second": Key("long", None),
}

TOPIC_KEYS = {
    "cleanup.policy": Key("list", "delete", inherits="log.cleanup.policy"),
    "compression.type": Key("string", "producer", inherits="compression.type"),
    "follower.replication.throttled.replicas": Key("list", ""),
    "leader.replication.throttled.replicas": Key("list", ""),
    "max.message.bytes": Key("int", "1048588", inherits="message.max.bytes"),
    MIN_ISR: Key("int", "1", inherits=MIN_ISR),
    "remote.storage.enable": Key("boolean", "false"),
    "retention.bytes": Key("long", "-1", inherits="log.retention.bytes"),
    "retention.ms": Key("long", "604800000", inherits="log.retention.ms"),
    "segment.bytes": Key("int", "1073741824", inherits="log.segment.bytes"),
    "unclean.leader.election.enable": Key("boolean", "false", inherits="unclean.leader.election.enable"),
}
