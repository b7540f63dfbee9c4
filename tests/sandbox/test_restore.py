"""The shared clusters come back clean, whatever a test did to them."""

import pytest
from kafka.admin import ConfigResource

RATE = "leader.replication.throttled.rate"


def on(*layouts):
    return pytest.mark.parametrize("layout", [pytest.param(name, marks=pytest.mark.live(name)) for name in layouts])


@on("default", "zookeeper")
def test_a_shared_cluster_is_restored_after_a_test_that_left_a_mess(kafka, layout):
    topic = kafka.create_topic([[1, 2, 3], [2, 3, 4]], {"min.insync.replicas": "2"})
    kafka.fill(topic, 200_000)
    throttle = ConfigResource("BROKER", "1", {RATE: ("SET", "1000")})
    assert kafka.admin().alter_configs([throttle], raise_on_unknown=False) == {"broker": {"1": "OK"}}
    kafka.wait_until(lambda: broker_config(kafka, 1, RATE) == "1000")
    kafka.configure(2, {"log.retention.hours": "5"})
    kafka.restart(2)
    assert broker_config(kafka, 2, "log.retention.hours") == "5"
    kafka.stop(3)

    assert kafka.restore()

    assert all(map(kafka.serves, kafka.nodes))
    assert topic not in kafka.admin().list_topics()
    assert broker_config(kafka, 1, RATE) != "1000"
    assert broker_config(kafka, 2, "log.retention.hours") == "168"


def broker_config(kafka, broker, key):
    found = kafka.admin().describe_configs([ConfigResource("BROKER", str(broker))], config_filter="all")
    return found["broker"][str(broker)].get(key, {}).get("value")
