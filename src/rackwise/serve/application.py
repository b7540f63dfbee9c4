"""From ASGI to routes that are plain functions of a whole request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import parse_qs

import msgspec

from rackwise.model import words
from rackwise.model.errors import BadInput, RackwiseError
from rackwise.report.documents.failure import Failure

LARGEST_BODY = 2**20
THREADS = 2  # for each route, so that none waits behind another
Message = Mapping[str, Any]


class Request(NamedTuple):
    query: Mapping[str, list[str]]
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


class Route(NamedTuple):
    method: str
    answer: Callable[[Request], Reply]


def json_reply(status: int, document: msgspec.Struct) -> Reply:
    return Reply(status, msgspec.json.encode(document) + b"\n", "application/json")


def _failure(status: int, sentence: str) -> Reply:
    return json_reply(status, Failure(error=sentence))


_TOO_LARGE = _failure(413, f"A body is at most {LARGEST_BODY:,} bytes.")


class Application:
    def __init__(self, routes: Mapping[str, Route]) -> None:
        self._routes = routes
        self._threads = {path: ThreadPoolExecutor(THREADS, f"http {path}") for path in routes}

    def close(self) -> None:
        for threads in self._threads.values():
            threads.shutdown(wait=False, cancel_futures=True)

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        parts = _parts_of_body(receive)
        try:
            reply = await self._reply(scope, parts)
            headers = {
                "Content-Type": reply.content_type,
                "Content-Length": str(len(reply.body)),
                "X-Content-Type-Options": "nosniff",
            }
            if reply.status == 405:
                headers["Allow"] = self._routes[scope["path"]].method
            encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
            await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
            await send({"type": "http.response.body", "body": reply.body, "more_body": True})
            async for _ in parts:  # closing on a client that is still sending would reset it, and lose it the answer
                pass
            await send({"type": "http.response.body"})
        except ConnectionAbortedError:
            return

    async def _reply(self, scope: Message, parts: AsyncIterator[bytes]) -> Reply:
        route = self._routes.get(scope["path"])
        if route is None:
            return _failure(404, f"There is no such route. There are {words.some(list(self._routes), 9)}.")
        if scope["method"].replace("HEAD", "GET") != route.method:
            return _failure(405, f"This route takes {route.method}.")
        if int(dict(scope["headers"]).get(b"content-length", 0)) > LARGEST_BODY:
            return _TOO_LARGE
        body = bytearray()
        async for part in parts:
            body += part
            if len(body) > LARGEST_BODY:
                return _TOO_LARGE
        request = Request(parse_qs(scope["query_string"].decode("latin-1")), bytes(body))
        try:
            return await asyncio.wrap_future(self._threads[scope["path"]].submit(route.answer, request))
        except RackwiseError as error:
            return _failure(400 if isinstance(error, BadInput) else 503, str(error))


async def _parts_of_body(receive: Callable[[], Awaitable[Message]]) -> AsyncIterator[bytes]:
    """Raises if the client has gone, or the server has itself answered 400 to a malformed chunk."""
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        yield message["body"]
        if not message["more_body"]:
            return
