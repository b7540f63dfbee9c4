"""What each route answers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeVar

import msgspec

from rackwise.control.outlook import Outlook
from rackwise.model import words
from rackwise.model.errors import BadInput, RackwiseError, Unfinished
from rackwise.report.documents.admission import review_document
from rackwise.report.page import page
from rackwise.serve import admission
from rackwise.serve.application import Reply, Request, Route, json_reply
from rackwise.serve.board import Board
from rackwise.serve.metrics import exposition

Body = TypeVar("Body")
Boards = Mapping[str, Board]


def routes(boards: Sequence[Board]) -> dict[str, Route]:
    named = {board.name: board for board in boards}
    return {
        "/": Route("GET", partial(_page, named)),
        "/metrics": Route("GET", lambda _: Reply(200, exposition(boards), "text/plain; version=0.0.4; charset=utf-8")),
        "/healthz": Route("GET", lambda _: _probe(all(board.running for board in boards))),
        "/readyz": Route("GET", lambda _: _probe(any(board.fresh for board in boards))),
        "/admit/kafkatopic": Route("POST", partial(_review, named)),
        "/admit/topic": Route("POST", partial(_portal, named)),
    }


def _page(boards: Boards, request: Request) -> Reply:
    return Reply(200, page(_outlook(boards, request)).encode(), "text/html; charset=utf-8")


def _portal(boards: Boards, request: Request) -> Reply:
    topic = _body(request, admission.TopicRequest)
    return json_reply(200, admission.portal_verdict(topic, _outlook(boards, request, topic.cluster)))


def _review(boards: Boards, request: Request) -> Reply:
    review = _body(request, admission.Review)
    try:
        cluster = review.cluster if len(boards) > 1 else None
        reasons = [] if review.exempt else admission.review_reasons(review, _outlook(boards, request, cluster))
    except RackwiseError as error:
        reasons = [f"rackwise cannot judge this topic. {error}"]
    return json_reply(200, review_document(review.request.uid, reasons))


def _probe(healthy: bool) -> Reply:
    return Reply(200, b"ok\n") if healthy else Reply(503, b"not ok\n")


def _outlook(boards: Boards, request: Request, named: str | None = None) -> Outlook:
    name = request.query["cluster"][0] if "cluster" in request.query else named
    if name is None and len(boards) == 1:
        (name,) = boards
    if (board := boards.get(name or "")) is None:
        raise BadInput(f"Say which cluster, with ?cluster=NAME. There are {words.some(list(boards), 20)}.")
    if (found := board.fresh) is None:
        raise Unfinished(f"What is known of {board.name} is stale. {board.error or ''}".strip())
    return found


def _body(request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(request.body.removeprefix(b"\xef\xbb\xbf"), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"The body is not what this route takes: {str(error)[:200]}.") from None
