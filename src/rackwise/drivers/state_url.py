"""Whether a broker is recovering its logs, from the Prometheus JMX exporter or from Strimzi's agent."""

import json
import re
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from rackwise.drivers.places import Places
from rackwise.model.errors import BadInput, Unreachable
from rackwise.model.nodes import Recovery

RECOVERING = 2  # Kafka's BrokerState
TIMEOUT_SECONDS = 5  # for a whole answer
GRACE_SECONDS = 0.5  # how long to wait for a new answer before a recent one is used
RECENT_SECONDS = 30
LARGEST_ANSWER = 256 * 2**20
_SAMPLE = re.compile(r"^([a-z_:][\w:]*)(\{.*\})?\s+([-+\d.e]+)", re.IGNORECASE | re.MULTILINE)


class _Request(threading.Thread):
    """A socket's timeout starts again with every byte, so the request has a thread, and the wait for it a deadline."""

    def __init__(self, url: str) -> None:
        super().__init__(name="state url", daemon=True)
        self._url, self.deadline = url, time.monotonic() + TIMEOUT_SECONDS
        self._text: str | None = None
        self._failure = f"no answer in {TIMEOUT_SECONDS:g} s"
        self.start()

    def run(self) -> None:
        try:
            with build_opener(ProxyHandler({})).open(self._url, timeout=TIMEOUT_SECONDS) as response:
                body = bytearray()
                while len(body) < LARGEST_ANSWER and (chunk := response.read1(2**16)):
                    if time.monotonic() > self.deadline:
                        return
                    body += chunk
                if not response.length:  # or it was cut short
                    self._text = body.decode(errors="replace")
        except HTTPError as error:
            self._failure = f"status {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            self._failure = "no answer"
            if isinstance(error, URLError) and isinstance(error.reason, ConnectionRefusedError):
                self._text = ""

    def text(self) -> str:
        """The body. It is empty if the connection was refused, the only proof that no broker runs there."""
        self.join(max(0, self.deadline - time.monotonic()))
        if self._text is None:
            raise Unreachable(self._failure)
        return self._text


class StateUrl:
    def __init__(self, template: str, places: Places) -> None:
        if not template.startswith(("http://", "https://")):
            raise BadInput("--state-url must start with http:// or https://, as in 'http://{host}:9404/metrics'.")
        self._template, self._places = template, places
        self._latest: dict[int, _Request] = {}
        self._previous: dict[int, _Request] = {}  # the one before it

    def url(self, node: int) -> str:
        def value(match: re.Match[str]) -> str:
            text = self._places.value(node, match[1])
            return f"[{text}]" if re.fullmatch(r"[0-9a-f]*:[0-9a-f:]+", text) else quote(text, safe="")

        return re.sub(r"\{(id|host|rack)\}", value, self._template)

    def read(self, node: int) -> str | None:
        try:
            return _Request(self.url(node)).text() or None
        except (Unreachable, BadInput):
            return None

    def without_state(self, nodes: Iterable[int]) -> list[int]:
        """The nodes that do not give their state now. They are asked side by side."""
        nodes = list(nodes)
        with ThreadPoolExecutor(64) as pool:
            states = pool.map(lambda node: parse_state(self.read(node) or "")[0], nodes)
            return [node for node, state in zip(nodes, states, strict=True) if state is None]

    def recovery(self, node: int) -> Recovery | None:
        """The node's log recovery, or None if it is not recovering or not running. Raises `Unreachable` if unknown.

        A node has one request under way at most, and a slow one holds up only the first look.
        """
        request = self._latest.get(node)
        if request is None or not request.is_alive():
            if request:
                self._previous[node] = request
            try:
                request = self._latest[node] = _Request(self.url(node))
            except BadInput:
                return None  # a controller whose host is unknown, and which has no logs to recover
            request.join(GRACE_SECONDS)
        now, previous = time.monotonic(), self._previous.get(node)
        if previous and request.is_alive() and now < request.deadline and now < previous.deadline + RECENT_SECONDS:
            request = previous
        return parse_state(request.text())[1]


def parse_state(text: str) -> tuple[int | None, Recovery | None]:
    """The broker's state, and its recovery if one is under way.

    The exporter's rules decide whether a bean's name goes in a metric's name or its labels, so both are searched.
    """
    if text.lstrip().startswith("{"):
        return _from_agent(text)
    totals: dict[str, int] = {}
    for name, labels, value in _SAMPLE.findall(text):
        plain = (name + labels).lower().replace("_", "")
        for bean in ("brokerstate", "remaininglogstorecover", "remainingsegmentstorecover"):
            if bean in plain and re.fullmatch(r"\d{1,15}(\.\d*)?(e\+?\d)?", value, re.IGNORECASE):
                totals[bean] = totals.get(bean, 0) + int(float(value))
    state, left = totals.get("brokerstate"), (totals.get(f"remaining{what}torecover") for what in ("logs", "segments"))
    recovery = Recovery(*left)
    return state, recovery if state == RECOVERING or recovery.logs else None


def _from_agent(text: str) -> tuple[int | None, Recovery | None]:
    try:
        answer = json.loads(text)
        state, left = int(answer["brokerState"]), answer.get("recovery") or answer.get("recoveryState") or {}
        amounts = [left.get(f"remaining{what}ToRecover") for what in ("Logs", "Segments")]
        return state, Recovery(*(n if n is None else int(n) for n in amounts)) if state == RECOVERING else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        return None, None
