"""Choosing ports on loopback, and asking a node whether it serves yet.

The questions are a few bytes of Kafka's protocol, written by hand because a client library would go on to other
brokers and retry, where we want this node's own answer, now.
"""

import random
import socket
import struct
from collections.abc import Collection

from rackwise.model.errors import Unfinished
from rackwise.sandbox.layout import HOST

# Below the range that outgoing connections draw from, so that none of them takes the port of a stopped node.
_PORTS = range(20000, 32000)
_METADATA, _API_VERSIONS = 3, 18
_TIMEOUT_SECONDS = 2.0


def is_free(port: int) -> bool:
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port(taken: Collection[int] = ()) -> int:
    for port in random.SystemRandom().sample(_PORTS, 500):
        if port not in taken and is_free(port):
            return port
    raise Unfinished(f"No port between {_PORTS[0]} and {_PORTS[-1]} is free on {HOST}.")


def brokers_seen_by(port: int) -> set[int] | None:
    """The live brokers in this broker's metadata, or None if it gives no answer."""
    answer = _ask(port, _METADATA, 4, struct.pack(">i?", 0, False))
    if answer is None:
        return None
    found, at = set(), 12  # past the correlation id, the throttle time and the count
    for _ in range(struct.unpack_from(">i", answer, 8)[0]):
        broker, host_length = struct.unpack_from(">ih", answer, at)
        at += 6 + host_length + 4
        at += 2 + max(struct.unpack_from(">h", answer, at)[0], 0)  # the rack
        found.add(broker)
    return found


def controller_answers(port: int) -> bool:
    return _ask(port, _API_VERSIONS, 0, b"") is not None


def ask_zookeeper(port: int, word: str) -> str:
    """The answer to one of ZooKeeper's four-letter commands; empty if there is none."""
    try:
        with socket.create_connection((HOST, port), _TIMEOUT_SECONDS) as connection, connection.makefile("rb") as reply:
            connection.sendall(word.encode())
            return reply.read().decode(errors="replace")
    except OSError:
        return ""


def _ask(port: int, api: int, version: int, body: bytes) -> bytes | None:
    request = struct.pack(">hhih", api, version, 0, 0) + body
    try:
        with socket.create_connection((HOST, port), _TIMEOUT_SECONDS) as connection, connection.makefile("rb") as reply:
            connection.sendall(struct.pack(">i", len(request)) + request)
            (size,) = struct.unpack(">i", reply.read(4))
            answer = reply.read(size) if 0 < size < 2**20 else b""
    except (OSError, struct.error):
        return None
    return answer if answer and len(answer) == size else None
