"""Which broker a request goes to, and what to do when that broker has gone."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kafka.protocol.metadata import MetadataRequest

from rackwise.cluster.kafka.codes import PASSING, describe
from rackwise.cluster.kafka.replies import Decode, Decoded
from rackwise.cluster.kafka.wire import TimedOut, Wire
from rackwise.model.connection import Connection
from rackwise.model.errors import NoController, RackwiseError, Unreachable
from rackwise.model.words import address

RACERS = 8  # addresses tried at once
RETRY_SECONDS = 8.0  # long enough for an election
PROBE_SECONDS = 2.0


class Brokers:
    def __init__(self, connection: Connection) -> None:
        self.wire = Wire(connection)
        self.addresses: dict[int, str] = {}  # of the brokers that the last Metadata listed
        self.controller = -1  # under KRaft, just some broker, which forwards
        self.cluster_id: str | None = None
        self._bootstrap = connection.bootstrap
        self._last: list[str] = []

    def metadata(self, topics: Collection[str] | None, rights: bool = False, decode: Decode | None = None) -> Any:
        """Also refreshes `addresses`. Asking for a topic never creates it."""
        named = None if topics is None else [MetadataRequest.MetadataRequestTopic(name=name) for name in sorted(topics)]

        def request() -> Any:
            plain = MetadataRequest(
                topics=named, allow_auto_topic_creation=False, include_topic_authorized_operations=rights
            )
            return Decoded(plain, decode) if decode else plain

        response = self.ask_any(request)
        if not response.brokers:
            raise Unreachable(f"{self._last[0]} lists no live broker.")
        self.addresses = {broker.node_id: address(broker.host, broker.port) for broker in response.brokers}
        self.controller, self.cluster_id = response.controller_id, response.cluster_id
        return response

    def ask_any(self, request: Callable[[], Any]) -> Any:
        """A read that any broker can answer. One that dies under it is replaced, twice at most."""
        failed: list[str] = []
        while True:
            try:
                to = self._any(failed)
            except Unreachable:
                self._last = []
                raise
            try:
                return self.wire.send(to, request())
            except Unreachable as error:
                failed.append(to)
                if len(failed) > 2 or isinstance(error, TimedOut):
                    self._last = []
                    raise Unreachable(f"Cannot reach the cluster: {error}.") from None

    def ask_controller(self, request: Callable[[], Any], *, again: bool) -> Any:
        """With `again`, the request does no harm if it arrives twice, and is repeated through an election."""
        deadline = time.monotonic() + RETRY_SECONDS
        if not self.addresses:
            self.metadata(())
        passed_over = False
        while True:
            listed = list(self.addresses.values())
            named = None if passed_over else self.addresses.get(self.controller)
            near = [named] if named else listed[:RACERS]
            sent = False
            try:
                to = self.wire.first_to_answer(near, "the address that the cluster advertises")
                sent = True
                response = self.wire.send(to, request())
                if (code := getattr(response, "error_code", 0)) not in PASSING:
                    return response
                raise Unreachable(f"The controller does not answer: {describe(code)}.")
            except Unreachable as error:
                late = time.monotonic() + 2.5 > deadline
                if late and named and not sent and len(listed) > 1:
                    passed_over = True  # Metadata may name a broker that hangs, and under KRaft any other forwards
                    continue
                if late or (sent and not again):
                    self.addresses = {}
                    if isinstance(error, TimedOut) and sent and self._answers_for_itself(to):
                        raise NoController(
                            f"The controller does not answer, though the broker at {to} does. The quorum may have no "
                            "leader: check that most controllers are running, and that the brokers can reach them."
                        ) from None
                    raise Unreachable(str(error).removesuffix(".") + ".") from None
            time.sleep(0.25)
            self.metadata(())

    def ask_each(self, requests: Mapping[int, Any]) -> dict[int, Any]:
        """Each broker's own answer, or an error. One that is not listed is not asked."""
        sent = {b: (self.addresses[b], request) for b, request in requests.items() if b in self.addresses}
        down: dict[int, RackwiseError] = {b: Unreachable(f"broker {b} is down") for b in requests if b not in sent}
        return down | self.wire.send_each(sent)

    def _answers_for_itself(self, to: str) -> bool:
        """A broker that waits for the controller looks, to that request, just like one that hangs."""
        try:
            with self.wire.within(PROBE_SECONDS):
                self.wire.send(to, MetadataRequest(topics=[], allow_auto_topic_creation=False))
        except RackwiseError:
            return False
        return True

    def _any(self, failed: Collection[str]) -> str:
        """Staying with one broker keeps what we read from going back in time."""
        known = dict.fromkeys([*self._last, *self._bootstrap[:RACERS], *list(self.addresses.values())[:RACERS]])
        candidates = [each for each in known if each not in failed] or list(known)
        self._last = [self.wire.first_to_answer(candidates, "the cluster")]
        return self._last[0]
