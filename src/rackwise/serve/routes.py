"""The routes, as a WSGI application, and the server that runs it."""

import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qs

import msgspec
from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from rackwise.control.outlook import Outlook
from rackwise.model import words
from rackwise.model.errors import BadInput, RackwiseError, Unfinished
from rackwise.report.documents.admission import review_document
from rackwise.report.documents.failure import Failure
from rackwise.report.page import page
from rackwise.serve import admission
from rackwise.serve.board import Board
from rackwise.serve.metrics import exposition

LARGEST_BODY = 2**20
Body = TypeVar("Body")
Environ = dict[str, Any]


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


def _json(status: int, document: msgspec.Struct) -> Reply:
    return Reply(status, msgspec.json.encode(document) + b"\n", "application/json")


def _failure(status: int, sentence: str) -> Reply:
    return _json(status, Failure(error=sentence))


class Routes:
    def __init__(self, boards: Sequence[Board]) -> None:
        self._boards = {board.name: board for board in boards}
        self._routes: dict[str, tuple[str, Callable[[Environ], Reply]]] = {
            "/": ("GET", self._page),
            "/metrics": ("GET", lambda _: Reply(200, exposition(boards), "text/plain; version=0.0.4; charset=utf-8")),
            "/healthz": ("GET", lambda _: _probe(all(board.running for board in boards))),
            "/readyz": ("GET", lambda _: _probe(any(board.fresh for board in boards))),
            "/admit/kafkatopic": ("POST", self._review),
            "/admit/topic": ("POST", self._portal),
        }

    def __call__(self, environ: Environ, start: Callable[..., object]) -> list[bytes]:
        method, handle = self._routes.get(environ["PATH_INFO"], ("", None))
        length = environ.get("CONTENT_LENGTH") or "0"
        try:
            if handle is None:
                reply = _failure(404, f"There is no such route. There are {words.some(list(self._routes), 9)}.")
            elif environ["REQUEST_METHOD"].replace("HEAD", "GET") != method:
                reply = _failure(405, f"This route takes {method}.")
            elif not length.isdecimal() or len(length) > 12 or int(length) > LARGEST_BODY:
                reply = _failure(413, f"A body is at most {LARGEST_BODY:,} bytes.")
            else:
                reply = handle(environ)
        except RackwiseError as error:
            reply = _failure(400 if isinstance(error, BadInput) else 503, str(error))
        headers = {
            "Content-Type": reply.content_type,
            "Content-Length": str(len(reply.body)),
            "X-Content-Type-Options": "nosniff",
        }
        if reply.status == 405:
            headers["Allow"] = method
        start(f"{reply.status} {HTTPStatus(reply.status).phrase}", list(headers.items()))
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [reply.body]

    def _outlook(self, environ: Environ, named: str | None = None) -> Outlook:
        name = parse_qs(environ.get("QUERY_STRING", "")).get("cluster", [named])[0]
        if name is None and len(self._boards) == 1:
            (name,) = self._boards
        if (board := self._boards.get(name or "")) is None:
            raise BadInput(f"Say which cluster, with ?cluster=NAME. There are {words.some(list(self._boards), 20)}.")
        if (found := board.fresh) is None:
            raise Unfinished(f"What is known of {board.name} is stale. {board.error or ''}".strip())
        return found

    def _page(self, environ: Environ) -> Reply:
        return Reply(200, page(self._outlook(environ)).encode(), "text/html; charset=utf-8")

    def _portal(self, environ: Environ) -> Reply:
        request = _body(environ, admission.TopicRequest)
        return _json(200, admission.portal_verdict(request, self._outlook(environ, request.cluster)))

    def _review(self, environ: Environ) -> Reply:
        review = _body(environ, admission.Review)
        try:
            cluster = review.cluster if len(self._boards) > 1 else None
            reasons = [] if review.exempt else admission.review_reasons(review, self._outlook(environ, cluster))
        except RackwiseError as error:
            reasons = [f"rackwise cannot judge this topic. {error}"]
        return _json(200, review_document(review.request.uid, reasons))


def _probe(healthy: bool) -> Reply:
    return Reply(200, b"ok\n") if healthy else Reply(503, b"not ok\n")


def _body(environ: Environ, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(environ["wsgi.input"].read(LARGEST_BODY).removeprefix(b"\xef\xbb\xbf"), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"The body is not what this route takes: {str(error)[:200]}.") from None


@contextmanager
def serving(boards: Sequence[Board], host: str, port: int, tls: tuple[str, str] | None) -> Iterator[int]:
    """Serve in the background, and yield the port. `tls` is the paths of a certificate and its key."""
    server = wsgi.Server((host, port), Routes(boards), numthreads=8, request_queue_size=64, server_name="rackwise")
    server.max_request_body_size, server.max_request_header_size = LARGEST_BODY, 65_536
    server.error_log = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        if tls:
            server.ssl_adapter = BuiltinSSLAdapter(*tls, private_key_password="")
    except (OSError, ssl.SSLError, ValueError):
        raise BadInput(
            "--tls-cert and --tls-key must be PEM files that belong together, the key unencrypted."
        ) from None
    try:
        server.prepare()
    except OSError:
        raise Unfinished(f"Cannot listen on {host}:{port}. Choose another --listen.") from None
    thread = threading.Thread(target=server.serve, name="http", daemon=True)
    thread.start()
    try:
        yield int(server.bind_addr[1])
    finally:
        server.stop()
        thread.join()
