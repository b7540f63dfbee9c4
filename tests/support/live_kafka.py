"""A sandbox for tests: what they need to set a scene, and putting it back as it was for the next one."""

import itertools
import os
import signal
import time
import warnings
from contextlib import suppress
from functools import partial

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError
from kafka.protocol.admin import DescribeConfigsRequest, DescribeGroupsRequest, IncrementalAlterConfigsRequest
from kafka.protocol.consumer import LeaveGroupRequest
from kafka.protocol.metadata import FindCoordinatorRequest, MetadataRequest
from kafka.protocol.producer import ProduceRequest
from kafka.record import MemoryRecordsBuilder
from msgspec.structs import replace

from rackwise.cluster.kafka.lease import GROUP, OFFSETS
from rackwise.model.errors import Unfinished
from rackwise.sandbox import Sandbox
from rackwise.sandbox.network import brokers_seen_by

STEADY = {
    "auto.leader.rebalance.enable": "false",
    "auto.create.topics.enable": "false",
    "log.retention.check.interval.ms": "2000",
    "log.cleaner.backoff.ms": "1000",
}
RECORD_BYTES, RECORDS_A_BATCH = 100_000, 5  # two batches fill a follower's fetch
BROKER = 4  # the resource type
SET, DELETE = 0, 1
_serial = itertools.count(1)


def session_of(layout):
    """From Kafka 4 even a broker that stopped cleanly cannot join again until its session is over, so it is short.

    Where the active controller may change, a broker needs longer, to find the next. Heartbeats are 500 ms apart.
    """
    if layout.version.startswith("3."):
        return {}
    return {"broker.session.timeout.ms": "4000" if layout.controllers == 1 else "6000"}


def wait_until(condition, what="a condition", seconds=120):
    """Return the first true value of `condition()`. An error from Kafka counts as not yet."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while True:
        try:
            if last := condition():
                return last
        except KafkaError as error:
            last = error
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}; the last answer was {last!r}"
        time.sleep(pause)
        pause = min(1.5 * pause, 0.2)


def _batch(values):
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=2**20)
    for value in values:
        builder.append(int(time.time() * 1000), None, value)
    builder.close()
    return bytes(builder.buffer())


class LiveKafka(Sandbox):
    wait_until = staticmethod(wait_until)

    @classmethod
    def up_for_tests(cls, folder, layout):
        settings = STEADY | session_of(layout) | dict(layout.settings)
        kafka = cls.up(folder / "cluster", replace(layout, settings=settings))
        kafka.files = folder
        kafka._admin, kafka._spoilt = None, False
        kafka._files_at_first = {node: kafka.settings_file(node).read_bytes() for node in kafka.nodes}
        kafka._configs_at_first = wait_until(kafka._dynamic_configs, "the brokers' configs")
        kafka._archive_classes()
        kafka._note_log_ends()
        return kafka

    def admin(self):
        """kafka-python's admin client, made anew whenever a node has come or gone, since it never finds that out."""
        pids = [self.pid(node) for node in self.nodes]
        if self._admin is None or pids != self._admin_pids:
            self.close_clients()
            self._admin, self._admin_pids = KafkaAdminClient(bootstrap_servers=self._running_addresses()), pids
        return self._admin

    def close_clients(self):
        if self._admin is not None:
            self._admin.close()
            self._admin = None

    def topic_name(self, stem="topic"):
        """A name that no other test has used."""
        return f"{stem}{next(_serial)}"

    def create_topic(self, assignment, configs=None, *, stem="topic", name=None):
        """Create a topic from a list of replica lists, wait until every broker knows it, and return its name."""
        name = name or self.topic_name(stem)
        wanted = {"assignments": dict(enumerate(map(list, assignment))), "configs": dict(configs or {})}
        self.admin().create_topics({name: wanted}, timeout_ms=120_000)
        serving = [broker for broker in self.brokers if self.pid(broker)]
        held = {(broker, name, n) for n, replicas in enumerate(assignment) for broker in replicas if broker in serving}
        wait_until(lambda: all(name in self._topics_known_to(broker) for broker in serving), f"topic {name}")
        wait_until(lambda: held <= self._replicas_on_disk(), f"the logs of {name}")
        return name

    def partitions(self, topic):
        """kafka-python's description of each, in order: `replica_nodes`, `isr_nodes`, `leader_id`."""
        return sorted(self.admin().describe_topics([topic])[0]["partitions"], key=lambda p: p["partition_index"])

    def fill(self, topic, size, partitions=None):
        """Write about `size` bytes that do not compress to each partition."""
        record = os.urandom(min(size, RECORD_BYTES))
        whole, rest = divmod(size // len(record), RECORDS_A_BATCH)
        # kafka-python's checksum takes a second for every 6 MB, so one batch is built, and sent again and again.
        batches = [_batch([record] * RECORDS_A_BATCH)] * whole if whole else []
        if rest:
            batches.append(_batch([record] * rest))
        for partition in range(len(self.partitions(topic))) if partitions is None else partitions:
            wait_until(partial(self._append, topic, partition, list(batches)), f"writes to {topic}-{partition}")

    def wait_in_sync(self):
        def in_sync():
            partitions = [p for topic in self.admin().describe_topics() for p in topic["partitions"]]
            return all(set(p["isr_nodes"]) == set(p["replica_nodes"]) and p["leader_id"] >= 0 for p in partitions)

        wait_until(in_sync, "every replica to be in sync")

    def wait_gone(self, *brokers):
        """Wait until no running broker lists these. After `kill`, that takes a session timeout."""
        ports = [int(address.split(":")[1]) for address in self._running_addresses()]
        wait_until(lambda: not any(set(brokers) & (brokers_seen_by(port) or set()) for port in ports), "fencing")

    def free_lease(self):
        """As the coordinator does ten seconds after a holder was killed. For tests that are about something else."""
        serving = next(broker for broker in self.brokers if self.pid(broker))
        with suppress(KafkaError):  # then the lease runs out by itself
            if OFFSETS not in self._topics_known_to(serving):
                return
            found = self._send(FindCoordinatorRequest(key=GROUP, key_type=0, max_version=3), serving)
            if found.error_code:
                return
            request = DescribeGroupsRequest(groups=[GROUP], include_authorized_operations=False)
            for member in self._send(request, found.node_id).groups[0].members:
                self._send(LeaveGroupRequest(group_id=GROUP, member_id=member.member_id, max_version=2), found.node_id)

    def spoil(self):
        """Say that this test leaves what `restore` cannot undo, so that the next one gets a new cluster."""
        self._spoilt = True

    def errors_logged(self, node):
        """Since this test began."""
        text = self.log_file(node).read_bytes()[self._log_ends.get(node, 0) :].decode(errors="replace")
        return [line for line in text.splitlines() if " ERROR " in line]

    def restore(self):
        """Undo the last test. False if a new cluster is needed instead."""
        if self._spoilt or set(Sandbox(self.folder).nodes) != set(self._files_at_first):
            return False
        if any({self.version_of(node), self.installed_on(node)} != {self.version} for node in self.nodes):
            return False
        try:
            self._restore_nodes()
            if any(log_dir["error_code"] for _, log_dir in self._log_dirs()):
                return False
            wait_until(self._clear, "the last test's topics and configs to go", 60)
            self.wait_in_sync()
            self.free_lease()
        except (AssertionError, KafkaError, Unfinished) as error:
            warnings.warn(f"starting a new cluster, because the last could not be restored: {error!r}", stacklevel=1)
            return False
        self._note_log_ends()
        return True

    def _append(self, topic, partition, batches):
        """Take each batch off the list once it is acknowledged, and say whether all are."""
        found = self.partitions(topic)
        while batches and partition < len(found) and (leader := found[partition]["leader_id"]) >= 0:
            data = [ProduceRequest.TopicProduceData(name=topic, partition_data=[(partition, batches[-1])])]
            request = ProduceRequest(transactional_id=None, acks=-1, timeout_ms=25_000, topic_data=data, max_version=12)
            if self._send(request, leader).responses[0].partition_responses[0].error_code:
                break
            batches.pop()
        return not batches

    def _archive_classes(self):
        """With an empty cache, as in CI, every restart in a version's first cluster would load its classes slowly."""
        if lists := list(self.folder.glob("*/classes.txt")):
            self._jvm.save_class_list(lists)
            self._jvm.build_archive(lambda _: None)

    def _restore_nodes(self):
        edited = [node for node, text in self._files_at_first.items() if self.settings_file(node).read_bytes() != text]
        for pid in filter(None, map(self.pid, self.nodes)):
            os.kill(pid, signal.SIGCONT)
        for node in edited:
            self.settings_file(node).write_bytes(self._files_at_first[node])
        if edited:
            self.stop(*edited)
        self.start()

    def _clear(self):
        """Take away what is left, and say whether nothing was.

        The offsets topic stays: a broker of Kafka 3 never again coordinates the groups of one that was deleted.
        """
        admin = self.admin()
        if moving := admin.list_partition_reassignments():
            admin.alter_partition_reassignments(dict.fromkeys(TopicPartition(*partition) for partition in moving))
        known = {name for broker in self.brokers for name in self._topics_known_to(broker)}
        if topics := [name for name in known if not name.startswith("__")]:
            admin.delete_topics(topics, raise_errors=False)
        configs = self._dynamic_configs()
        for name, first in self._configs_at_first.items():
            changes = [(key, DELETE, None) for key in configs[name] if key not in first]
            changes += [(key, SET, value) for key, value in first.items() if configs[name].get(key) != value]
            if changes:
                request = IncrementalAlterConfigsRequest(resources=[(BROKER, name, changes)], validate_only=False)
                self._send(request, int(name or 1))
        logs = [name for _, name, _ in self._replicas_on_disk() if not name.startswith("__")]
        return not (moving or topics or logs) and configs == self._configs_at_first

    def _dynamic_configs(self):
        """Of each broker, and under "" the cluster's defaults."""
        found = {}
        for name in ["", *map(str, self.brokers)]:
            request = DescribeConfigsRequest(resources=[(BROKER, name, None)], include_synonyms=True, min_version=1)
            source = 2 if name else 3  # set on this broker, or on all
            configs = self._send(request, int(name or 1)).results[0].configs
            found[name] = {s.name: s.value for config in configs for s in config.synonyms if s.source == source}
            found[name] |= {c.name: c.value for c in configs if c.config_source == source and not c.synonyms}
        return found

    def _topics_known_to(self, broker):
        request = MetadataRequest(topics=None, allow_auto_topic_creation=False)
        return [topic.name for topic in self._send(request, broker).topics]

    def _log_dirs(self):
        return [
            (found["broker"], log_dir) for found in self.admin().describe_log_dirs() for log_dir in found["log_dirs"]
        ]

    def _replicas_on_disk(self):
        return {
            (broker, topic["name"], partition["partition_index"])
            for broker, log_dir in self._log_dirs()
            for topic in log_dir["topics"]
            for partition in topic["partitions"]
        }

    def _send(self, request, broker):
        connections = self.admin()._manager
        return connections.run(connections.send, request, broker)

    def _running_addresses(self):
        return [self.address(broker) for broker in self.brokers if self.pid(broker)]

    def _note_log_ends(self):
        self._log_ends = {node: self.log_file(node).stat().st_size for node in self.layout.processes}
