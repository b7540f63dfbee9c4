"""Which port each listener of a sandbox takes."""

from rackwise.model.errors import BadInput
from rackwise.sandbox import network
from rackwise.sandbox.layout import LAST_PORT, Layout
from rackwise.sandbox.settings import Ports


def with_ports(layout: Layout, known: Ports) -> Ports:
    """A port for every listener of every node, keeping those already given out."""
    ports = {node: dict(known.get(node, {})) for node in layout.processes}
    advice = "No broker was added." if known else "Choose another --port."
    for node, own in ports.items():
        for listener in layout.listeners_of(node):
            if listener in own:
                continue
            taken = [port for others in ports.values() for port in others.values()]
            if (port := layout.port_of(node, listener)) is None:
                port = network.free_port(taken)
            elif port > LAST_PORT:
                raise BadInput(f"Port {port}, which {layout.name_of(node)} would take, is past {LAST_PORT}. {advice}")
            elif port in taken or not network.is_free(port):
                way_out = "Free it, and add the broker again." if known else advice
                raise BadInput(f"Port {port}, which {layout.name_of(node)} would take, is in use. {way_out}")
            own[listener] = port
    return ports
