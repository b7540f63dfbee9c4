"""The controllers: KRaft's quorum, or the broker that ZooKeeper has elected."""

import re
import time
from contextlib import suppress
from typing import Any, NamedTuple

from kafka.protocol.admin import DescribeQuorumRequest

from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.configs import read_configs
from rackwise.cluster.kafka.controllers import (
    ANSWER_SECONDS,
    FETCH_TIMEOUT,
    ROLES,
    TRUST_SECONDS,
    Controllers,
    Place,
    settings_request,
)
from rackwise.model.admin import Resource
from rackwise.model.errors import Denied, RackwiseError, Unfinished, Unreachable, Unsupported
from rackwise.model.snapshot import Quorum, Voter

_VOTERS = "controller.quorum.voters"


class Control(NamedTuple):
    quorum: Quorum | None = None
    zookeeper_controller: int | None = None
    unknown: tuple[str, ...] = ()


class QuorumReader:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._settings: dict[str, str] = {}
        self.controllers = Controllers(brokers)
        self._locate_at = self._survey_at = 0.0

    def locate(self) -> None:
        """Find the voters, if no look has yet. What goes wrong here is for `read` to tell."""
        if not self.controllers.places and time.monotonic() >= self._locate_at:
            self._locate_at = time.monotonic() + TRUST_SECONDS
            with suppress(RackwiseError):
                self.read()

    def survey(self) -> None:
        """Ask the voters for their own fetch timeout. Most calls send nothing, since answers and failures are kept."""
        self.locate()
        self.controllers.greet(self.controllers.dedicated())
        combined = self.controllers.places.keys() - self.controllers.dedicated()
        if combined and time.monotonic() >= self._survey_at:
            self._survey_at = time.monotonic() + TRUST_SECONDS
            with self._brokers.wire.within(ANSWER_SECONDS):
                answers = self._brokers.ask_each({node: settings_request(node) for node in combined})
            for node, answer in answers.items():
                if not isinstance(answer, RackwiseError):
                    self.controllers.note_settings(node, answer)

    def read(self) -> Control:
        """Metadata's controller is a random broker under KRaft, so it counts only on ZooKeeper."""
        unknown = self._read_settings()
        if self._settings.get(ROLES) == "":
            return Control(zookeeper_controller=self._brokers.controller)
        if (response := self._describe()) is None:
            return Control(unknown=("The quorum is unknown: this cluster does not describe it.", *unknown))
        state = response.topics[0].partitions[0]
        places: dict[int, Place] = {
            int(node): (host.strip("[]"), int(port))
            for node, host, port in re.findall(r"(\d+)@([^,\s]+):(\d+)", self._settings.get(_VOTERS, ""))
        } | {n.node_id: (n.listeners[0].host, n.listeners[0].port) for n in response.nodes or () if n.listeners}
        self.controllers.learn({v.replica_id: places.get(v.replica_id) for v in state.current_voters})
        voters = tuple(map(self._voter, sorted(state.current_voters, key=lambda v: int(v.replica_id))))
        leader = state.leader_id if state.leader_id >= 0 else None
        return Control(Quorum(leader, self._fetch_timeout(), voters), unknown=unknown)

    def last_fetches(self) -> dict[int, int]:
        """When each broker that is no voter last fetched the metadata log. One that has stopped stays listed."""
        self._read_settings()
        response = None if self._settings.get(ROLES) == "" else self._describe()
        observers = response.topics[0].partitions[0].observers if response else ()
        found: dict[int, int] = {}
        for each in observers:  # one that has had new disks is listed for the old ones too
            found[each.replica_id] = max(each.last_fetch_timestamp or 0, found.get(each.replica_id, 0))
        return found

    def _voter(self, state: Any) -> Voter:
        node = state.replica_id
        host, port = self.controllers.places[node] or (None, None)
        trouble = self.controllers.trouble(node) if node in self.controllers.dedicated() else None
        return Voter(node, _time(state.last_caught_up_timestamp), host, port, unreachable=trouble)

    def _fetch_timeout(self) -> int | None:
        """The shortest that a voter has given. A broker's own setting stands in for it, though it may differ."""
        of_a_broker = int(self._settings[FETCH_TIMEOUT]) if self._settings.get(FETCH_TIMEOUT) else None
        return min(self.controllers.fetch_timeouts.values(), default=of_a_broker)

    def _describe(self) -> Any:
        """None where the cluster does not describe its quorum."""
        try:
            response = self._brokers.ask_any(lambda: DescribeQuorumRequest(topics=[("__cluster_metadata", [(0,)])]))
            codes.require_success(response.error_code, "Describe", "read the quorum")
            codes.require_success(response.topics[0].partitions[0].error_code, "Describe", "read the quorum")
        except Denied:
            raise
        except Unsupported:
            return None
        except Unfinished as error:
            raise Unreachable(f"The quorum does not answer. {error}") from None
        return response

    def _read_settings(self) -> tuple[str, ...]:
        for b in sorted(self._brokers.addresses):
            if self._settings:
                break
            try:
                found = read_configs(
                    self._brokers, [Resource("broker", str(b))], [FETCH_TIMEOUT, _VOTERS, ROLES], False
                )
            except (Denied, Unsupported) as error:
                return (f"The quorum's fetch timeout is unknown. {error}",)
            self._settings = {key: s.value or "" for settings in found.values() for key, s in settings.items()}
        return ()


def _time(milliseconds: int | None) -> int | None:
    return milliseconds if milliseconds is not None and milliseconds >= 0 else None
