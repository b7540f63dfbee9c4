"""The controllers: KRaft's quorum, or the broker that ZooKeeper has elected."""

import re
from typing import Any, NamedTuple

from kafka.protocol.admin import DescribeQuorumRequest

from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.configs import read_configs
from rackwise.model.admin import Resource
from rackwise.model.errors import Denied, Unfinished, Unreachable, Unsupported
from rackwise.model.snapshot import Quorum, Voter

_TIMEOUT, _VOTERS, _ROLES = "controller.quorum.fetch.timeout.ms", "controller.quorum.voters", "process.roles"


class Control(NamedTuple):
    quorum: Quorum | None = None
    zookeeper_controller: int | None = None
    unknown: tuple[str, ...] = ()


class QuorumReader:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._settings: dict[str, str] = {}

    def read(self) -> Control:
        """Metadata's controller is a random broker under KRaft, so it counts only on ZooKeeper."""
        unknown = self._read_settings()
        if self._settings.get(_ROLES) == "":
            return Control(zookeeper_controller=self._brokers.controller)
        if (response := self._describe()) is None:
            return Control(unknown=("The quorum is unknown: this cluster does not describe it.", *unknown))
        state = response.topics[0].partitions[0]
        places = {
            int(node): (host.strip("[]"), int(port))
            for node, host, port in re.findall(r"(\d+)@([^,\s]+):(\d+)", self._settings.get(_VOTERS, ""))
        } | {n.node_id: (n.listeners[0].host, n.listeners[0].port) for n in response.nodes or () if n.listeners}
        voters = tuple(
            Voter(v.replica_id, _time(v.last_caught_up_timestamp), *places.get(v.replica_id, (None, None)))
            for v in sorted(state.current_voters, key=lambda v: int(v.replica_id))
        )
        timeout = int(self._settings[_TIMEOUT]) if self._settings.get(_TIMEOUT) else None
        return Control(Quorum(state.leader_id if state.leader_id >= 0 else None, timeout, voters), unknown=unknown)

    def last_fetches(self) -> dict[int, int]:
        """When each broker that is no voter last fetched the metadata log. One that has stopped stays listed."""
        self._read_settings()
        response = None if self._settings.get(_ROLES) == "" else self._describe()
        observers = response.topics[0].partitions[0].observers if response else ()
        found: dict[int, int] = {}
        for each in observers:  # one that has had new disks is listed for the old ones too
            found[each.replica_id] = max(each.last_fetch_timestamp or 0, found.get(each.replica_id, 0))
        return found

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
                found = read_configs(self._brokers, [Resource("broker", str(b))], [_TIMEOUT, _VOTERS, _ROLES], False)
            except (Denied, Unsupported) as error:
                return (f"The quorum's fetch timeout is unknown. {error}",)
            self._settings = {key: s.value or "" for settings in found.values() for key, s in settings.items()}
        return ()


def _time(milliseconds: int | None) -> int | None:
    return milliseconds if milliseconds is not None and milliseconds >= 0 else None
