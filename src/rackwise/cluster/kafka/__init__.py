"""The cluster interface over Kafka's admin protocol. Nothing outside this package imports kafka-python.

Requests are built here and not by `KafkaAdminClient`, which drops the broker's error codes and messages, shows a
denied read as an empty one, never notices that its controller has died, and logs passwords.
"""

from rackwise.cluster.kafka.cluster import KafkaCluster

__all__ = ["KafkaCluster"]
