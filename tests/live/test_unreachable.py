"""A cluster that cannot be reached is named, and soon."""

import socket

import pytest

from rackwise.cluster.kafka import wire
from rackwise.sandbox import Layout, Sandbox
from tests.support.servers import free_port


def test_a_refused_or_silent_address_is_named(rackwise, monkeypatch):
    assert 2 * wire.CONNECT_SECONDS < 15
    monkeypatch.setattr(wire, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        closed, mute = (f"127.0.0.1:{port}" for port in (free_port(), silent.getsockname()[1]))
        said = rackwise("status", "-b", f"{closed},{mute}", expect=3).err
    assert said.startswith(
        f"rackwise: Cannot reach the cluster: {closed} refused the connection and {mute} did not answer in time."
    )


@pytest.mark.live("own")
def test_an_advertised_address_that_is_unreachable_is_named(rackwise, tmp_path):
    from rackwise.formats.properties import read_properties

    layout = Layout(racks=("a",), combined=True, listeners={"OUTSIDE": "PLAINTEXT"})
    with Sandbox.up(tmp_path / "k", layout) as sandbox:
        real, wrong = sandbox.address(1, "OUTSIDE"), f"127.0.0.1:{free_port()}"
        advertised = read_properties(sandbox.settings_file(1))["advertised.listeners"]
        sandbox.configure(1, {"advertised.listeners": advertised.replace(real, wrong)})
        sandbox.restart(1)
        said = rackwise("status", "-b", real, expect=3).err
    assert said.startswith(
        f"rackwise: Cannot reach the address that the cluster advertises: {wrong} refused the connection."
    )
