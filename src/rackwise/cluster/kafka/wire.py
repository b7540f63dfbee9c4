"""Requests to brokers by address, each with a bounded wait and the real reason when it fails.

The event loop runs on the calling thread and only during a call, so one `Wire` belongs to one thread.
"""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from kafka import errors
from kafka.future import Future
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from rackwise.cluster.kafka.security import client_options
from rackwise.formats.values import parse_duration
from rackwise.model.connection import Connection, shown
from rackwise.model.errors import BadInput, Denied, RackwiseError, Unreachable, Unsupported
from rackwise.model.words import some

Key = TypeVar("Key")
CONNECT_SECONDS = 6.0  # twice, for a bootstrap address and an advertised one, is within the 15 s that we promise
REQUEST_SECONDS = 12.0
LARGEST_ANSWER = 2**30

log = logging.getLogger(__name__)
logging.getLogger("kafka").addHandler(logging.NullHandler())
logging.getLogger("kafka").propagate = False  # its debug lines hold SASL exchanges


class TimedOut(Unreachable):
    """A broker used up the whole wait, where others fail at once."""


def _shown(to: str) -> str:
    return shown(to, "an address in bootstrap.servers")


class Wire:
    def __init__(self, connection: Connection) -> None:
        self.request_seconds = _request_seconds(connection)
        self._options: dict[str, Any] = client_options(connection) | {
            "receive_message_max_bytes": LARGEST_ANSWER,
            "request_timeout_ms": self.request_seconds * 1000,
        }
        self._loop, self._admitted = NetworkSelector(), False
        self._links: dict[str, tuple[Any, Any]] = {}  # address: (manager, connection)
        self._deadline = math.inf

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Every wait in the block, to connect or for an answer, ends so many seconds from now at the latest."""
        outer, self._deadline = self._deadline, time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = outer

    @property
    def trusts_any_host(self) -> bool:
        """Whether logging in would hand a password or a token to whoever answers at an address."""
        plain = self._options.get("sasl_mechanism") in ("PLAIN", "OAUTHBEARER", "AWS_MSK_IAM")
        return plain and not self._options.get("ssl_check_hostname")

    def patience(self, seconds: float) -> float:
        """So many seconds, or as many as are left. Never zero, which kafka-python may take for no limit."""
        return max(0.01, min(seconds, self._deadline - time.monotonic()))

    def first_to_answer(self, addresses: Sequence[str], role: str) -> str:
        """One of these to which a connection is open, or opens first."""
        self._loop.poll(timeout_ms=0)
        for known in addresses:
            if known in self._links and self._links[known][1].connected:
                return known
        winner, failures = Future(), {}

        async def attempt(candidate: str) -> None:
            try:
                await self._connect(candidate)
            except (errors.KafkaError, OSError, RackwiseError) as error:
                failures[candidate] = self._explain(candidate, error)
            if not winner.is_done and (candidate not in failures or len(failures) == len(set(addresses))):
                winner.success(candidate)

        async def race() -> Any:
            for candidate in dict.fromkeys(addresses):
                self._loop.call_soon_with_future(attempt, candidate).add_errback(
                    lambda bug: winner.is_done or winner.failure(bug)
                )
            return await winner

        if (chosen := self._loop.run(race)) not in failures:
            return cast(str, chosen)
        for failure in failures.values():
            if not isinstance(failure, Unreachable):
                raise failure
        reasons = some([failures[each] for each in dict.fromkeys(addresses)])
        raise Unreachable(f"Cannot reach {role}: {reasons}. Check the address, and the way to it from here.")

    def send(self, to: str, request: Any, seconds: float | None = None) -> Any:
        answer = self.send_each({0: (to, request)}, seconds)[0]
        if isinstance(answer, RackwiseError):
            raise answer
        return answer

    def send_each(self, requests: Mapping[Key, tuple[str, Any]], seconds: float | None = None) -> dict[Key, Any]:
        """All at once. Where there is no response, the value is the error that says why."""

        async def ask(to: str, request: Any) -> Any:
            log.debug("%s to %s", request.name, _shown(to))
            try:
                connection = await self._connect(to)
                return await connection.send_request(
                    request, request_timeout_ms=self.patience(seconds or self.request_seconds) * 1000
                )
            except (errors.KafkaError, OSError, RackwiseError) as error:
                return self._explain(to, error, request)

        async def gather() -> dict[Key, Any]:
            asked = {key: self._loop.call_soon_with_future(ask, *sent) for key, sent in requests.items()}
            return {key: await future for key, future in asked.items()}

        self._loop.poll(timeout_ms=0)  # notice the connections that were closed since the last call
        answers: dict[Key, Any] = self._loop.run(gather)
        return answers

    def close(self) -> None:
        for known in list(self._links):
            self._forget(known)
        self._loop.close()

    async def _connect(self, to: str) -> Any:
        if to in self._links and self._links[to][1].closed:
            self._forget(to)
        if to not in self._links:
            manager = KafkaConnectionManager(self._loop, bootstrap_servers=[to], **self._options)
            node = manager.cluster.bootstrap_brokers()[0].node_id
            connection = manager.get_connection(node, CONNECT_SECONDS * 1000, refresh_metadata_on_err=False)
            connection.config.update(self._options)  # it drops the keys that it does not know, which `mechanisms` needs
            self._links[to] = manager, connection
        manager, connection = self._links[to]
        await manager.wait_for(connection.init_future, self.patience(CONNECT_SECONDS) * 1000)
        self._admitted = True
        return connection

    def _forget(self, known: str) -> None:
        if link := self._links.pop(known, None):
            link[0].close()

    def _explain(self, to: str, error: Exception, request: Any = None) -> RackwiseError:
        if isinstance(error, errors.IncompatibleBrokerVersion | errors.UnsupportedVersionError) and request:
            return Unsupported(f"{_shown(to)} does not offer {request.name.removesuffix('Request')}")
        # A broker hangs up right after it refuses a login, and kafka-python may see that before it reads the reason.
        greeted = to in self._links and self._links[to][1].broker_version_data is not None
        if (
            greeted
            and not self._admitted
            and "sasl_mechanism" in self._options
            and type(error) is errors.KafkaConnectionError
        ):
            error = errors.SaslAuthenticationFailedError()
        self._forget(to)
        if isinstance(error, RackwiseError):
            return error
        return _failure(_shown(to), error, self._options["security_protocol"])


def _failure(to: str, error: Exception, protocol: str) -> RackwiseError:
    text = str(error)
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return Denied(f"{to} did not accept the credentials. Check the user name, password and sasl.mechanism.")
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return Denied(f"{to} does not take this SASL mechanism. Check security.protocol and sasl.mechanism.")
    if "CERTIFICATE_VERIFY_FAILED" in text:
        reason = text.partition("verify failed: ")[2].partition(" (_ssl")[0].rstrip(".")
        return Denied(f"The certificate of {to} is not trusted ({reason}). Check ssl.truststore.location.")
    if "UNLISTED_CIPHER" in text:
        return Denied(
            f"{to} chose a TLS 1.3 suite that is not in ssl.cipher.suites, and rackwise cannot offer fewer. List it, "
            "or set ssl.enabled.protocols=TLSv1.2."
        )
    if any(reason in text for reason in ("PROTOCOL_VERSION", "UNSUPPORTED_PROTOCOL", "ALERT_HANDSHAKE_FAILURE")):
        return Denied(
            f"{to} did not agree on TLS. Check ssl.enabled.protocols and ssl.cipher.suites, and whether it wants a "
            "client certificate."
        )
    if "ALERT" in text and ("CERTIFICATE" in text or "UNKNOWN_CA" in text):
        return Denied(f"{to} wants a client certificate that it trusts. Check ssl.keystore.location.")
    if isinstance(error, errors.KafkaTimeoutError | errors.RequestTimedOutError) or "timed out" in text.lower():
        return TimedOut(f"{to} did not answer in time")
    if "DNS" in text:
        return Unreachable(f"{to} does not resolve")
    if "refused" in text.lower() or "111" in text:
        return Unreachable(f"{to} refused the connection")
    if "unreachable" in text.lower() or "no route" in text.lower():
        return Unreachable(f"{to} has no route")
    mechanism = " and this sasl.mechanism" if protocol.startswith("SASL") else ""
    return Unreachable(f"{to} closed the connection (is it a listener for security.protocol={protocol}{mechanism}?)")


def _request_seconds(connection: Connection) -> float:
    try:
        given = connection.properties.get("request.timeout.ms")
        return max(1.0, parse_duration(given) / 1000) if given else REQUEST_SECONDS
    except ValueError:
        raise BadInput("request.timeout.ms must be a number of milliseconds.") from None
