"""Controllers that cannot be asked cost little, and those that are not ours are not believed."""

import socket
from contextlib import closing

import pytest

from rackwise.cluster.kafka import controllers as module
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.controllers import Controllers, settings_request
from rackwise.model.connection import Connection


@pytest.fixture
def port():
    """Bound, and closed until it is told to listen. It never answers."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        bound.setblocking(False)
        yield bound


@pytest.fixture
def brokers(port):
    made = Brokers(Connection((f"127.0.0.1:{port.getsockname()[1]}",)))
    made.addresses = {1: f"127.0.0.1:{port.getsockname()[1]}"}
    with closing(made.wire):
        yield made


def asked(brokers, place):
    controllers = Controllers(brokers)
    controllers.learn({101: place})
    assert controllers.ask_each({101: settings_request(101)}) == {}
    return controllers


def connections(port):
    count = 0
    while True:
        try:
            port.accept()[0].close()
        except BlockingIOError:
            return count
        count += 1


def test_a_closed_port_is_tried_again_and_a_silent_one_is_left_alone(brokers, port, monkeypatch):
    monkeypatch.setattr(module, "ANSWER_SECONDS", 0.2)
    monkeypatch.setattr(module, "KNOCK_SECONDS", 60)
    controllers = asked(brokers, port.getsockname())
    assert controllers.trouble(101).endswith("refused the connection")
    port.listen()
    controllers.greet([101])
    assert controllers.trouble(101).endswith("did not answer in time") and connections(port)
    assert controllers.ask_each({101: settings_request(101)}) == {}
    assert connections(port) == 0


def test_the_loopback_address_of_a_remote_cluster_is_not_called(brokers, port):
    port.listen()
    brokers.addresses = {1: "kafka1.invalid:9092"}  # only compared, and never called
    assert "which from here is this machine" in asked(brokers, port.getsockname()).trouble(101)
    assert connections(port) == 0


@pytest.mark.parametrize(("mechanism", "called"), [("PLAIN", False), ("SCRAM-SHA-256", True)])
def test_a_password_is_not_shown_to_a_host_that_nothing_vouches_for(port, mechanism, called):
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
    brokers = Brokers(Connection(("localhost:1",), login | {"sasl.username": "u", "sasl.password": "p"}))
    brokers.addresses = {1: "localhost:1"}  # only compared, and never called
    with closing(brokers.wire):
        trouble = asked(brokers, port.getsockname()).trouble(101)
    assert ("refused the connection" in trouble, "would show the credentials" in trouble) == (called, not called)


def test_a_controller_with_no_address_is_no_error(brokers):
    assert asked(brokers, None).trouble(101) == "its address is unknown"


@pytest.mark.live("quorum")
def test_only_the_controller_of_this_cluster_with_this_id_is_believed(kafka):
    brokers = Brokers(Connection((kafka.address(1),)))
    with closing(brokers.wire):
        brokers.metadata(())
        place = {node: ("127.0.0.1", int(kafka.address(node).split(":")[1])) for node in kafka.controllers}
        assert asked(brokers, place[102]).trouble(101).endswith("is another controller")
        brokers.cluster_id = "another"
        assert asked(brokers, place[101]).trouble(101).endswith("belongs to another cluster")
