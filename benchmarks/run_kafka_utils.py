"""run_kafka_utils.py LIBRARY SNAPSHOT ANSWER [REMOVE...]: its `decommission` and `rebalance`. Prints seconds."""

import argparse
import json
import sys
import time
from pathlib import Path

sys.path.insert(0, sys.argv[1])
from kafka_utils.kafka_cluster_manager.cluster_info.cluster_topology import ClusterTopology
from kafka_utils.kafka_cluster_manager.cluster_info.partition_count_balancer import PartitionCountBalancer
from kafka_utils.kafka_cluster_manager.cluster_info.partition_measurer import UniformPartitionMeasurer

snapshot, remove = json.loads(Path(sys.argv[2]).read_text()), list(map(int, sys.argv[4:]))
assignment = {(p["topic"], p["partition"]): p["replicas"] for p in snapshot["partitions"]}
brokers, options = {b["id"]: b for b in snapshot["brokers"]}, argparse.Namespace(balancer_args=[])
began = time.perf_counter()
measurer = UniformPartitionMeasurer(None, brokers, assignment, options)
topology = ClusterTopology(assignment, brokers, measurer, lambda broker: broker.metadata["rack"])
balancer = PartitionCountBalancer(topology, options)
if remove:
    balancer.decommission_brokers(remove)
balancer.rebalance_replication_groups()
balancer.rebalance_brokers()
print(time.perf_counter() - began)
rows = [{"topic": topic, "partition": n, "replicas": replicas} for (topic, n), replicas in topology.assignment.items()]
Path(sys.argv[3]).write_text(json.dumps({"version": 1, "partitions": rows}))
