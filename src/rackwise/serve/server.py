"""The HTTP server: uvicorn, on a thread of its own.

One event loop does every handshake, read and write, so a client that is slow holds a socket and nothing else. A route
is given a thread only once its whole request has arrived.
"""

import asyncio
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from rackwise.model import words
from rackwise.model.errors import BadInput, Unfinished
from rackwise.serve.application import Application
from rackwise.serve.board import Board
from rackwise.serve.routes import routes

REQUEST_SECONDS = 60.0  # to send a request and take its answer
MOST_CONNECTIONS = 800  # of the 1,024 files that a process may usually have open
KEEP_ALIVE_SECONDS = 10
SHUTDOWN_SECONDS = 1  # for the requests that are under way


class _Listener(socket.socket):
    """Past the limit the oldest connection is cut off. To turn the newest away would let idle clients shut out probes.

    They are counted here because uvicorn does not hear of one until its TLS handshake has ended.
    """

    def __init__(self, listening: socket.socket) -> None:
        super().__init__(fileno=listening.detach())
        self._accepted: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        if len(self._accepted) > MOST_CONNECTIONS:
            self._accepted = [each for each in self._accepted if each.fileno() >= 0]
        if len(self._accepted) > MOST_CONNECTIONS:
            with suppress(OSError):
                self._accepted.pop(0).shutdown(socket.SHUT_RDWR)
            raise BlockingIOError  # so that the event loop closes it before it takes another
        connection, address = super().accept()
        self._accepted.append(connection)
        return connection, address


class _Connection(H11Protocol):
    """uvicorn limits only the silence after an answer, and would keep a client that never ends a request for ever."""

    _cutoff: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._cut_off_after(REQUEST_SECONDS)

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self._cut_off_after(REQUEST_SECONDS)
        super().on_response_complete()

    def shutdown(self) -> None:
        self._cut_off_after(SHUTDOWN_SECONDS)
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._cutoff:
            self._cutoff.cancel()
        super().connection_lost(exc)

    def _cut_off_after(self, seconds: float) -> None:
        if self._cutoff:
            self._cutoff.cancel()
        self._cutoff = self.loop.call_later(seconds, self.transport.abort)


@contextmanager
def serving(boards: Sequence[Board], host: str, port: int, tls: tuple[str, str] | None) -> Iterator[int]:
    """Serve in the background, and yield the port. `tls` is the paths of a certificate and its key."""
    context = _tls_context(*tls) if tls else None
    with _listener(host, port) as listener, closing(Application(routes(boards))) as application:
        server, port = uvicorn.Server(_config(application, context)), listener.getsockname()[1]
        thread = threading.Thread(target=lambda: asyncio.run(_serve(server, listener)), name="http", daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


async def _serve(server: uvicorn.Server, listener: socket.socket) -> None:
    # What goes wrong on one client's connection ends that connection, and does not belong in the log of the clusters.
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    await server.serve([listener])


def _config(application: Application, context: ssl.SSLContext | None) -> uvicorn.Config:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        http=_Connection,
        ws="none",
        lifespan="off",
        workers=1,
        proxy_headers=False,
        headers=[("server", "rackwise")],
        ssl_context_factory=(lambda *_: context) if context else None,
        h11_max_incomplete_event_size=65_536,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS + 1,
        log_config=None,
        log_level="critical",
        access_log=False,
    )
    config.load()
    return config


def _tls_context(certificate: str, key: str) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # with none, OpenSSL would ask on the terminal
    except (OSError, ValueError):
        raise BadInput(
            "--tls-cert and --tls-key must be PEM files that belong together, the key unencrypted."
        ) from None
    return context


def _listener(host: str, port: int) -> socket.socket:
    """On the first of the host's addresses that can be had. `::` takes IPv4 as well."""
    with suppress(OSError, UnicodeError):
        for family, *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE):
            with suppress(OSError, ValueError):
                listener = socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each connection inherits it
                return _Listener(listener)
    raise Unfinished(f"Cannot listen on {words.address(host, port)}. Choose another --listen.")
