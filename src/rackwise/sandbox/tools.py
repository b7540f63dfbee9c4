"""The classes behind Kafka's own scripts, which Maven's jars come without."""

import zipfile

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.sandbox.distribution import Distribution

# Kafka has been moving its tools from Scala to Java, so a tool's package depends on the version and is looked up.
_CLASSES = {
    "kafka-acls": "AclCommand",
    "kafka-broker-api-versions": "BrokerApiVersionsCommand",
    "kafka-cluster": "ClusterTool",
    "kafka-configs": "ConfigCommand",
    "kafka-console-consumer": "ConsoleConsumer",
    "kafka-console-producer": "ConsoleProducer",
    "kafka-consumer-groups": "ConsumerGroupCommand",
    "kafka-features": "FeatureCommand",
    "kafka-get-offsets": "GetOffsetShell",
    "kafka-leader-election": "LeaderElectionCommand",
    "kafka-log-dirs": "LogDirsCommand",
    "kafka-metadata-quorum": "MetadataQuorumCommand",
    "kafka-producer-perf-test": "ProducerPerformance",
    "kafka-reassign-partitions": "ReassignPartitionsCommand",
    "kafka-topics": "TopicCommand",
}


def main_class_of(tool: str, distribution: Distribution) -> str:
    script = tool.removesuffix(".sh")
    if "." in script:
        return tool
    if script not in _CLASSES:
        raise BadInput(
            f"The sandbox knows no tool {tool!r}.{words.suggestion(script, _CLASSES)} A class name works too."
        )
    for jar in distribution.jars():
        if jar.name.startswith(("kafka-tools", "kafka_2")):
            with zipfile.ZipFile(jar) as archive:
                for entry in archive.namelist():
                    if entry.endswith(f"/{_CLASSES[script]}.class"):
                        return entry.removesuffix(".class").replace("/", ".")
    raise BadInput(f"Kafka {distribution.version} has no {script}.")
