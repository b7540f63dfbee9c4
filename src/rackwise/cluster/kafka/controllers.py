"""Asking KRaft's controllers directly. Most networks hide them, so a failure is quick, remembered, and no error.

A controller is asked over the same `Wire` as a broker: with the same protocol, credentials and verification of
certificates, and never with less. Its address is the one that the other nodes use, which from here may lead somewhere
else. So nothing that it says is believed, and no change is sent to it, until it has given the cluster's id. The
login comes before that, so one that shows its secret goes only to a host that TLS verifies, or that a broker is on.
"""

import ipaddress
import socket
import threading
import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from kafka.protocol.admin import DescribeClusterRequest, DescribeConfigsRequest

from rackwise.cluster.acls import lacking
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.wire import TimedOut
from rackwise.model.errors import Denied, RackwiseError, Unreachable
from rackwise.model.words import address

FETCH_TIMEOUT, ROLES = "controller.quorum.fetch.timeout.ms", "process.roles"
KNOCK_SECONDS = 1.0  # to resolve a name and open a connection: all that a firewall costs
ANSWER_SECONDS = 4.0
TRUST_SECONDS = 60.0  # then it is greeted again, since a restart may have changed its settings
HIDDEN_SECONDS = 300.0  # for which one that has never answered is left alone
SILENT_SECONDS = 5.0  # the same for one that has, and now uses up the wait
_CONTROLLERS, _BROKER_CONFIGS, _INVALID_REQUEST = 2, 4, 42

Place = tuple[str, int]


class _Closed(Unreachable):
    """Nothing listens there. That is learnt at once, and ends when the controller starts."""


class _Failure(NamedTuple):
    reason: str
    until: float
    closed: bool


class Controllers:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self.places: dict[int, Place | None] = {}  # of every voter
        self.fetch_timeouts: dict[int, int] = {}  # as each last gave its own
        self._combined: set[int] = set()
        self._trusted_until: dict[int, float] = {}  # of all that have ever answered
        self._failures: dict[int, _Failure] = {}

    def learn(self, places: Mapping[int, Place | None]) -> None:
        for node in (node for node, place in self.places.items() if places.get(node) != place):
            for known in (self.fetch_timeouts, self._trusted_until, self._failures):
                known.pop(node, None)
        self.places = dict(places)

    def dedicated(self) -> frozenset[int]:
        """The voters that are not known to be brokers too."""
        self._combined |= self.places.keys() & self._brokers.addresses.keys()
        return frozenset(self.places.keys() - self._combined)

    def trouble(self, node: int) -> str | None:
        """Why the last attempt to ask it failed."""
        return self._failures[node].reason if node in self._failures else None

    def ask_each(self, requests: Mapping[int, Any]) -> dict[int, Any]:
        """The answers of those that can be asked. `trouble` tells of the others."""
        self.greet(requests)
        return self._send({node: request for node, request in requests.items() if node not in self._failures})

    def greet(self, nodes: Collection[int]) -> None:
        """Make sure who these are, and read their settings, unless that was done or tried a moment ago."""
        now = time.monotonic()
        due = [
            node
            for node in nodes
            if now >= (self._failures[node].until if node in self._failures else self._trusted_until.get(node, 0.0))
        ]
        listing = {
            node: DescribeClusterRequest(
                include_cluster_authorized_operations=False, endpoint_type=_CONTROLLERS, min_version=1
            )
            for node in self._listening(due)
        }
        ours = [node for node, response in self._send(listing).items() if self._is_ours(node, response)]
        for node, response in self._send({node: settings_request(node) for node in ours}).items():
            if response.results[0].error_code == _INVALID_REQUEST:
                self._fail(node, Unreachable(f"{self._address(node)} is another controller"))
                continue
            self.note_settings(node, response)
            self._trusted_until[node] = time.monotonic() + TRUST_SECONDS
            self._failures.pop(node, None)

    def note_settings(self, node: int, response: Any) -> None:
        """Take in a voter's answer to `settings_request`, which is empty if it was denied."""
        settings = {each.name: each.value or "" for each in response.results[0].configs}
        if settings.get(FETCH_TIMEOUT):
            self.fetch_timeouts[node] = int(settings[FETCH_TIMEOUT])
        if "broker" in settings.get(ROLES, ""):
            self._combined.add(node)

    def _is_ours(self, node: int, listing: Any) -> bool:
        if listing.error_code == codes.CLUSTER_DENIED:
            reason = lacking("Alter")
        elif listing.error_code:
            reason = f"{self._address(node)} answered {codes.describe(listing.error_code)}"
        elif listing.cluster_id != self._brokers.cluster_id:
            reason = f"{self._address(node)} belongs to another cluster"
        else:
            return True
        self._fail(node, Unreachable(reason))
        return False

    def _listening(self, nodes: Collection[int]) -> list[int]:
        places = {}
        hosts = {each.rpartition(":")[0].strip("[]") for each in self._brokers.addresses.values()}
        remote = not any(map(_is_local, hosts))
        for node in nodes:
            if (place := self.places.get(node)) is None:
                self._fail(node, Unreachable("its address is unknown"))
            elif self._brokers.wire.trusts_any_host and place[0] not in hosts:
                self._fail(node, Unreachable(f"logging in would show the credentials to {place[0]}, unverified"))
            elif remote and _is_local(place[0]):
                self._fail(node, Unreachable(f"its address is {address(*place)}, which from here is this machine"))
            else:
                places[node] = place
        failures = _knock(places)
        for node, error in failures.items():
            self._fail(node, error)
        return [node for node in places if node not in failures]

    def _send(self, requests: Mapping[int, Any]) -> dict[int, Any]:
        if not requests:
            return {}
        with self._brokers.wire.within(ANSWER_SECONDS):
            answers = self._brokers.wire.send_each({n: (self._address(n), each) for n, each in requests.items()})
        for node, answer in answers.items():
            if isinstance(answer, RackwiseError):
                self._fail(node, answer)
        return {node: answer for node, answer in answers.items() if not isinstance(answer, RackwiseError)}

    def _fail(self, node: int, error: RackwiseError) -> None:
        """One that has answered before, or whose port has just opened, is probably starting, so it is tried soon."""
        closed = isinstance(error, _Closed)
        if node in self._trusted_until:
            pause = SILENT_SECONDS if isinstance(error, TimedOut | Denied) else 0.0
        elif closed:
            pause = 0.0
        else:
            pause = SILENT_SECONDS if node in self._failures and self._failures[node].closed else HIDDEN_SECONDS
        self._failures[node] = _Failure(str(error).rstrip("."), time.monotonic() + pause, closed)

    def _address(self, node: int) -> str:
        place = self.places[node]
        assert place, "only a controller that was found listening is asked"
        return address(*place)


def settings_request(node: int) -> Any:
    return DescribeConfigsRequest(
        resources=[(_BROKER_CONFIGS, str(node), [FETCH_TIMEOUT, ROLES])],
        include_synonyms=False,
        include_documentation=False,
    )


def _is_local(host: str) -> bool:
    try:
        parsed = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower().partition(".")[0] in ("", "localhost", "127")
    return parsed.is_loopback or parsed.is_unspecified


def _knock(places: Mapping[int, Place]) -> dict[int, Unreachable]:
    """Those that take no connection within a moment. Threads are the only way to bound the wait for a name."""
    outcomes: dict[int, Unreachable | None] = {
        node: TimedOut(f"{address(*place)} did not answer in time") for node, place in places.items()
    }

    def knock(node: int, place: Place) -> None:
        try:
            socket.create_connection(place, KNOCK_SECONDS).close()
            outcomes[node] = None
        except ConnectionRefusedError:
            outcomes[node] = _Closed(f"{address(*place)} refused the connection")
        except (socket.gaierror, UnicodeError):
            outcomes[node] = Unreachable(f"{address(*place)} does not resolve")
        except TimeoutError:
            pass
        except OSError:
            outcomes[node] = Unreachable(f"{address(*place)} has no route")

    threads = [threading.Thread(target=knock, args=each, daemon=True) for each in places.items()]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + KNOCK_SECONDS
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return {node: error for node, error in outcomes.items() if error}
