"""Which ports a sandbox takes, and which folder. No node is started here."""

import json
import socket

import pytest

from rackwise.sandbox import Layout, Sandbox, default_folder, lifecycle


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def old_sandbox(folder, port):
    """As release 0.1.0 left one, whose controller took any free port."""
    record = {
        "layout": {"racks": ["a"], "port": port},
        "distribution": {"java": "java", "libs": "libs", "version": "3.9.2"},
        "cluster_id": "x",
        "ports": {"1": {"CLIENT": port}, "101": {"CONTROLLER": 23456}},
    }
    (folder / "sandbox.json").write_text(json.dumps(record))
    return folder


@pytest.mark.parametrize(
    ("kind", "others"),
    [
        ({"controllers": 3}, [9142, 9143, 9144]),
        ({"controllers": 3, "combined": True}, [9142, 9143, 9144]),
        ({"zookeeper": True}, [9142]),
        ({"listeners": {"TLS": "SSL"}}, [9142, *range(9192, 9242)]),
    ],
)
def test_every_port_follows_the_first_and_none_is_given_twice(kind, others):
    layout = Layout(racks=("a",) * 50, port=9092, **kind)
    ports = [layout.port_of(node, listener) for node in layout.processes for listener in layout.listeners_of(node)]
    assert sorted(ports) == [*range(9092, 9142), *others]


@pytest.mark.parametrize(("flags", "node"), [((), "controller 101"), (("--zookeeper",), "ZooKeeper")])
def test_a_port_in_use_is_one_line_and_leaves_nothing(rackwise, tmp_path, monkeypatch, flags, node):
    monkeypatch.setattr("rackwise.sandbox.network.is_free", lambda port: port != 9142)
    said = rackwise("sandbox", "up", "--port", 9092, "--dir", tmp_path / "box", *flags, expect=2).err
    assert said == f"rackwise: Port 9142, which {node} would take, is in use. Choose another --port.\n"
    assert not (tmp_path / "box").exists()


def test_a_first_port_that_leaves_no_room_for_the_controller_is_refused(rackwise):
    assert "controller 101 would take, is past 65535" in rackwise("sandbox", "up", "--port", 65500, expect=2).err


def test_an_old_sandbox_keeps_its_ports_and_grows_only_onto_a_free_one(rackwise, tmp_path, taken):
    said = rackwise("sandbox", "add", "b", "--dir", old_sandbox(tmp_path, taken - 1), expect=2).err
    assert said == f"rackwise: Port {taken}, which broker 2 would take, is in use. Free it, and add the broker again.\n"
    assert (Sandbox(tmp_path).brokers, Sandbox(tmp_path).address(101)) == ((1,), "127.0.0.1:23456")


def test_a_port_taken_while_its_node_was_stopped_is_named(rackwise, tmp_path, monkeypatch, taken):
    monkeypatch.setattr(lifecycle, "RELEASE_SECONDS", 0)
    said = rackwise("sandbox", "start", 1, "--dir", old_sandbox(tmp_path, taken), expect=2).err
    assert said == f"rackwise: Port {taken}, which broker 1 listens on, is in use. Free it, and start the node again.\n"


def test_the_variable_names_the_default_folder_which_roll_uses_too(rackwise, tmp_path, monkeypatch):
    monkeypatch.setenv("RACKWISE_SANDBOX_DIR", str(old_sandbox(tmp_path, 9092)))
    assert rackwise("sandbox", "status", "--json").json["dir"] == str(default_folder()) == str(tmp_path)
