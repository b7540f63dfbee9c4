"""`watch`'s server, under clients that are slow, silent or mistaken."""

import signal
import socket
import ssl
import threading
from contextlib import ExitStack, nullcontext, suppress
from http.client import HTTPConnection

import pytest

from rackwise.control.outlook import outlook
from rackwise.control.watch.deciding import Looked
from rackwise.serve.application import LARGEST_BODY, THREADS
from rackwise.serve.board import Board
from rackwise.serve.server import serving
from tests.support.careless import ASKED, TOPIC, answer, connect, crowd, head
from tests.support.certificates import Authority
from tests.support.clusters import snapshot
from tests.support.live_kafka import wait_until
from tests.support.operating import running
from tests.support.servers import ROOT, free_port, http

CHUNKED = "Transfer-Encoding: chunked"
EXAMPLE = "--snapshot", ROOT / "examples" / "cluster.json"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def pem_files(authority):
    return tuple(map(str, authority.issue("server")))


@pytest.fixture(scope="module", params=["http", "https"])
def scheme(request):
    return request.param


@pytest.fixture(scope="module")
def tls(scheme, authority):
    return ssl.create_default_context(cafile=authority.file) if scheme == "https" else None


@pytest.fixture(scope="module")
def port(tls, pem_files):
    board = Board("default", 3600, lambda: None, lambda _: None)
    board.tell(Looked(0, outlook(snapshot("abc", {"old": [(1, 2, 3)]}), None)))
    with serving([board], "127.0.0.1", 0, tls and pem_files) as port:
        yield port


@pytest.mark.slow
def test_every_route_answers_while_hundreds_of_slow_clients_are_still_connected(scheme, port, tls):
    with crowd(port, tls, 200) as (idle, posts):
        assert {http(f"{scheme}://127.0.0.1:{port}{path}", body, tls)[0] for path, body in ASKED.items()} == {200}
        for connection in idle:
            connection.sendall(head(line="GET /healthz"))
        for connection in posts:
            connection.sendall(TOPIC[1:])
        assert {answer(connection)[0] for connection in idle + posts} == {200}


def test_no_route_waits_behind_pages_that_are_slow_to_draw(scheme, port, tls, monkeypatch):
    drawn = threading.Event()
    monkeypatch.setattr("rackwise.serve.routes.page", lambda _: str(drawn.wait()))
    readers = [connect(port, tls) for _ in range(5 * THREADS)]
    try:
        for reader in readers:
            reader.sendall(head(line="GET /"))
        assert {http(f"{scheme}://127.0.0.1:{port}{path}", body, tls)[0] for path, body in ASKED.items()} == {200}
    finally:
        drawn.set()
    for reader in readers:
        with reader:
            assert answer(reader) == (200, b"True")


BODIES = {
    "in two chunks": (CHUNKED, chunk(TOPIC[:9]) + chunk(TOPIC[9:]) + chunk(b""), 200),
    "with an extension and a trailer": (CHUNKED, b"%x;a=b\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(TOPIC), TOPIC), 200),
    "as large as may be": (CHUNKED, chunk(TOPIC.ljust(LARGEST_BODY)) + chunk(b""), 200),
    "a byte more": (CHUNKED, chunk(TOPIC.ljust(LARGEST_BODY + 1)) + chunk(b""), 413),
    "many chunks and no end": (CHUNKED, chunk(b" " * 65_536) * 80, 413),
    "a size that is no number": (CHUNKED, chunk(b"{") + b"zz\r\n", 400),
    "a size below zero": (CHUNKED, b"-1\r\n", 400),
    "a size too long": (CHUNKED, b"f" * 40 + b"\r\n", 400),
    "more than its size": (CHUNKED, b"2\r\nabcd\r\n", 400),
    "empty": (CHUNKED, chunk(b""), 400),
    "declared too large": (f"Content-Length: {10**15}", b"", 413),
    "too large and sent all the same": (f"Content-Length: {8 * LARGEST_BODY}", b" " * 8 * LARGEST_BODY, 413),
}


@pytest.mark.parametrize("case", BODIES)
def test_a_body_is_taken_or_turned_away_and_is_never_a_500(port, tls, case):
    header, body, status = BODIES[case]
    with connect(port, tls) as connection:
        connection.sendall(head(header, "Connection: close") + body)
        assert answer(connection)[0] == status


def test_a_chunk_that_goes_wrong_after_the_route_began_to_read_is_a_400(port, tls):
    with connect(port, tls) as connection:
        connection.sendall(head(CHUNKED, "Expect: 100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(chunk(b"{") + b"zz\r\n")
        assert answer(connection)[0] == 400


@pytest.mark.parametrize("sent", [b"", b"GET /hea", head("Content-Length: 9") + b"{"])
def test_a_request_that_never_ends_is_cut_off(port, tls, sent, monkeypatch):
    monkeypatch.setattr("rackwise.serve.server.REQUEST_SECONDS", 0.05)
    heard = b""
    with suppress(ConnectionError, ssl.SSLEOFError), connect(port, tls) as connection:
        connection.sendall(sent)
        heard = connection.recv(100)
    assert heard == b""


def test_past_the_limit_the_oldest_connections_make_way(scheme, tls, pem_files, monkeypatch):
    """Under TLS, these have not even begun their handshake."""
    monkeypatch.setattr("rackwise.serve.server.MOST_CONNECTIONS", 3)
    with serving([], "127.0.0.1", 0, tls and pem_files) as port, ExitStack() as stack:
        oldest = [stack.enter_context(connect(port)) for _ in range(5)]
        newest = [stack.enter_context(connect(port, tls)) for _ in range(2)]
        assert http(f"{scheme}://127.0.0.1:{port}/healthz", None, tls)[0] == 200
        assert [connection.recv(1) for connection in oldest] == [b""] * 5
        for connection in newest:
            connection.sendall(head(line="GET /healthz"))
            assert answer(connection)[0] == 200


def test_an_ipv6_address_is_shown_in_brackets(rackwise, monkeypatch):
    monkeypatch.setattr("rackwise.serve.server.serving", lambda *_: nullcontext(9750))
    monkeypatch.setattr("rackwise.cli.watch.watch", lambda *given: given[-1].append(signal.SIGTERM))
    assert "Serving on http://[::1]:9750" in rackwise("watch", *EXAMPLE, "--listen", "[::1]:9750", expect=143).err


def test_one_connection_serves_head_and_wrong_methods_in_turn():
    with serving([], "localhost", 0, None) as port:
        client, seen = HTTPConnection("localhost", port), []
        for method, path, body in (("HEAD", "/healthz", None), ("POST", "/metrics", b"{}"), ("GET", "/healthz", None)):
            client.request(method, path, body)
            response = client.getresponse()
            seen.append((response.status, response.getheader("Allow"), response.read()[:3]))
        client.close()
    assert seen == [(200, None, b""), (405, "GET", b'{"e'), (200, None, b"ok\n")]


@pytest.mark.slow
def test_a_signal_ends_it_quietly_with_slow_clients_connected(scheme, tls, pem_files, tmp_path):
    port, flags = free_port(), ("--tls-cert", pem_files[0], "--tls-key", pem_files[1]) if tls else ()
    with running("watch", *EXAMPLE, "--listen", port, *flags, log=tmp_path / "log") as process:
        wait_until(lambda: http(f"{scheme}://127.0.0.1:{port}/readyz", None, tls)[0] == 200)
        with crowd(port, tls, 3), connect(port, tls) as mistaken:
            mistaken.sendall(head(CHUNKED, line="POST /nowhere"))
            assert answer(mistaken)[0] == 404
            mistaken.sendall(b"zz\r\n")
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 143
    log = (tmp_path / "log").read_text()
    assert "Traceback" not in log and log.endswith("Stopped watching.\n")


def test_a_port_that_is_taken_and_a_key_that_does_not_fit_each_get_a_line(rackwise, authority, pem_files):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen on" in rackwise("watch", *EXAMPLE, "--listen", taken.getsockname()[1], expect=3).err
    for key in (authority.issue("other")[1], "absent.key"):
        flags = "--listen", "0", "--tls-cert", pem_files[0], "--tls-key", key
        assert "belong together" in rackwise("watch", *EXAMPLE, *flags, expect=2).prose
