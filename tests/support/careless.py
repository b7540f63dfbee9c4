"""Clients that hold connections to a server of the test's own, on loopback, and are in no hurry."""

import json
import socket
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse

TOPIC = json.dumps({"topic": "new", "partitions": 3, "replication_factor": 3}).encode()
NEW_TOPIC = {"kind": "KafkaTopic", "metadata": {"name": "new"}, "spec": {"partitions": 3, "replicas": 3}}
REVIEW = json.dumps({"request": {"uid": "7", "object": NEW_TOPIC}}).encode()
ASKED = {"/healthz": None, "/readyz": None, "/metrics": None, "/admit/topic": TOPIC, "/admit/kafkatopic": REVIEW}
HALF_A_HELLO = b"\x16\x03\x01\x02\x00\x01"


def connect(port, tls=None):
    plain = socket.create_connection(("127.0.0.1", port), timeout=30)
    return tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain


def head(*headers, line="POST /admit/topic"):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: 127.0.0.1", *headers, "", ""]).encode()


def answer(connection):
    """The status and the body."""
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


@contextmanager
def crowd(port, tls, each):
    """Gives connections that have sent nothing, and posts that lack all but the first byte of TOPIC.

    Under TLS there are as many again that have stalled before, or half way through, the handshake.
    """
    with ExitStack() as stack:
        for n in range(each if tls else 0):
            stack.enter_context(connect(port)).sendall(HALF_A_HELLO if n % 2 else b"")
        idle, posts = ([stack.enter_context(connect(port, tls)) for _ in range(each)] for _ in range(2))
        for post in posts:
            post.sendall(head(f"Content-Length: {len(TOPIC)}") + TOPIC[:1])
        yield idle, posts
