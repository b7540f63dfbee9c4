"""An operator's commands, and the state of a broker from its metrics."""

import socket

import pytest

from rackwise.drivers.command import CommandDriver
from rackwise.drivers.extras import WithExtras
from rackwise.drivers.places import Places
from rackwise.drivers.shell import ShellCommand
from rackwise.drivers.state_url import StateUrl, parse_state
from rackwise.model.errors import BadInput, Unfinished
from rackwise.model.nodes import Follow, Recovery, Restart
from rackwise.model.snapshot import Broker, Snapshot
from tests.support.live_kafka import wait_until
from tests.support.servers import answering

ODD = """a b; touch pwned $(touch pwned) `x` '" *"""


def places(rack="a", **hosts):
    return Places(
        Snapshot(brokers=(Broker(1, rack, host="k1", port=9092),), partitions=()),
        {int(n[1:]): a for n, a in hosts.items()},
    )


@pytest.mark.parametrize("template", ["printf %s {rack}", 'printf %s "{rack}"', "true && printf %s '{rack}' | cat"])
def test_a_value_is_data_however_it_is_quoted(template, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert ShellCommand("--restart", template, places(ODD)).run(1) == ODD
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "template", ["ssh {host} echo {rack}", "sh -c 'echo {rack}'", "bash -c {rack}", "eval echo {rack}"]
)
def test_a_second_shell_gets_only_plain_values(template):
    ShellCommand("--restart", template, places("eu-1")).check([1])
    with pytest.raises(BadInput, match="could be read as syntax"):
        ShellCommand("--restart", template, places(ODD)).check([1])


def test_hosts_braces_failures_and_time_limits():
    known = places(n101=("ctl", None))
    assert ShellCommand("--after", "id=x; echo {id}@{host} ${id} {other}", known).run(101) == "101@ctl x {other}"
    with pytest.raises(BadInput, match="--hosts FILE"):
        ShellCommand("--after", "echo {host}", known).check([102])
    with pytest.raises(Unfinished, match="exit status 4: last"):
        ShellCommand("--after", "echo first >&2; echo last >&2; exit 4", known).run(1)
    with pytest.raises(Unfinished, match="no answer"):
        ShellCommand("--identity", "sleep 60", known).run(1, 0.05)


def test_a_batch_runs_side_by_side_and_a_controllers_port_is_seen_to_close(tmp_path):
    meet = f"touch {tmp_path}/{{id}}; until [ -e {tmp_path}/1 -a -e {tmp_path}/101 ]; do sleep 0.01; done; echo {{id}}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        known = places(n101=listener.getsockname())
        command = ShellCommand("--restart", meet, known)
        driver = WithExtras(CommandDriver(command.run, known, frozenset([101])), known, identity=command.run)
        driver.perform(Restart((1, 101)))
        wait_until(lambda: not any(report.job.running for report in driver.observe(None).values()))
        driver.perform(Follow((1,)))
        assert [(r.identity, r.port_closed) for r in driver.observe(None).values()] == [("1", None), (None, False)]
    wait_until(lambda: driver.observe(None)[101].port_closed)


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("# HELP kafka_server_kafkaserver_brokerstate x\nkafka_server_kafkaserver_brokerstate 3.0\n", (3, None)),
        (
            'kafka_server_KafkaServer_Value{name="BrokerState",} 2.0\n'
            'kafka_log_logmanager_remaininglogstorecover{dir="/a"} 4.0\n'
            'kafka_log_logmanager_remaininglogstorecover{dir="/b"} 1.0\n'
            "kafka_log_remaining_segments_to_recover 1.2E3\n",
            (2, Recovery(5, 1200)),
        ),
        (
            '{"brokerState": 2, "recoveryState": {"remainingLogsToRecover": 7, "remainingSegmentsToRecover": 9}}',
            (2, Recovery(7, 9)),
        ),
        ("<html>", (None, None)),
        ("{", (None, None)),
    ],
)
def test_a_brokers_state(text, state):
    assert parse_state(text) == state
    with answering(lambda *_: (200, text)) as url:
        assert StateUrl(url + "/{id}", places()).recovery(1) == state[1]
