"""The lease is the leadership of one consumer group, which needs no topic of ours and lapses when its holder dies.

Kafka keeps a group's leader for as long as that member stays. Whoever finds the group occupied does not join, and
whoever joins without becoming the leader leaves again. We count the lease as held only until the last answered
heartbeat could have expired, which is sooner than the coordinator can give it to anyone else.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.consumer import HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest
from kafka.protocol.metadata import FindCoordinatorRequest

from rackwise.cluster.identity import user_name
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.model.admin import Lease
from rackwise.model.connection import Connection
from rackwise.model.errors import Denied, RackwiseError, Unreachable, Unsupported
from rackwise.model.words import address

GROUP, OFFSETS = "rackwise", "__consumer_offsets"
SESSION_SECONDS = 10
BEAT_SECONDS = 1.0
PATIENCE_SECONDS = 15  # without a coordinator, before the lease counts as unavailable
ILLEGAL_GENERATION, UNKNOWN_MEMBER, REBALANCING, NO_SUCH_GROUP, MEMBER_ID_REQUIRED = 22, 25, 27, 69, 79


class GroupLease:
    def __init__(self, connection: Connection, create: bool) -> None:
        self._create = create
        self._connection = Connection(connection.bootstrap, {**connection.properties, "client.id": _who()})
        self._standing, self._good_until = Lease("pending"), 0.0
        self._coordinator, self._member, self._generation = "", "", -1
        self._dropped = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="lease", daemon=True)
        self._thread.start()

    def standing(self) -> Lease:
        lapsed = self._standing.state == "held" and time.monotonic() >= self._good_until
        return Lease("pending") if lapsed else self._standing

    def drop(self) -> None:
        self._dropped.set()
        self._thread.join(SESSION_SECONDS)

    def _keep(self) -> None:
        self._brokers = Brokers(self._connection)
        answered = time.monotonic()
        while not self._dropped.is_set():
            pause = BEAT_SECONDS
            try:
                self._coordinator = self._coordinator or self._find_coordinator()
                self._standing = self._renew() if self._generation >= 0 else self._ask()
                answered = time.monotonic()
            except RackwiseError as error:
                self._coordinator, pause = "", BEAT_SECONDS if isinstance(error, Denied | Unsupported) else 0.2
                if isinstance(error, Denied | Unsupported) or time.monotonic() - answered > PATIENCE_SECONDS:
                    self._standing = Lease("unavailable", str(error).rstrip("."))
            self._dropped.wait(pause)
        with suppress(RackwiseError):
            self._leave()
        self._brokers.wire.close()

    def _find_coordinator(self) -> str:
        if not self._create and self._brokers.metadata([OFFSETS]).topics[0].error_code == codes.UNKNOWN_TOPIC:
            raise Unsupported(f"it is a consumer group, and this cluster has no {OFFSETS} yet")
        response = self._brokers.ask_any(lambda: FindCoordinatorRequest(key=GROUP, key_type=0, max_version=3))
        self._require(response.error_code)
        return address(response.host, response.port)

    def _ask(self) -> Lease:
        group = self._send(DescribeGroupsRequest(groups=[GROUP], include_authorized_operations=False)).groups[0]
        if group.error_code != NO_SUCH_GROUP:
            self._require(group.error_code)
        if others := [member for member in group.members if member.member_id != self._member]:
            self._leave()
            return Lease("taken", others[0].client_id)
        return self._join()

    def _join(self) -> Lease:
        code = MEMBER_ID_REQUIRED
        while code == MEMBER_ID_REQUIRED:
            request = JoinGroupRequest(
                group_id=GROUP,
                session_timeout_ms=SESSION_SECONDS * 1000,
                rebalance_timeout_ms=SESSION_SECONDS * 1000,
                member_id=self._member,
                group_instance_id=None,
                protocol_type="rackwise",
                protocols=[("lease", b"")],
                max_version=7,
            )
            joined = self._send(request, 2 * SESSION_SECONDS)
            code, self._member = joined.error_code, joined.member_id or self._member
        if code == UNKNOWN_MEMBER:
            self._member, self._generation = "", -1
            return Lease("pending")
        self._require(code)
        if joined.leader != self._member:
            self._leave()
            return Lease("pending")
        self._generation = joined.generation_id
        shares = [(member.member_id, b"") for member in joined.members]
        return self._confirm(SyncGroupRequest(**self._membership(), assignments=shares, max_version=4))

    def _renew(self) -> Lease:
        return self._confirm(HeartbeatRequest(**self._membership()))

    def _confirm(self, request: Any) -> Lease:
        sent = time.monotonic()
        code = self._send(request).error_code
        if code in (REBALANCING, ILLEGAL_GENERATION):
            return self._join()
        if code == UNKNOWN_MEMBER:
            self._member, self._generation = "", -1
            return Lease("pending")
        self._require(code)
        self._good_until = sent + SESSION_SECONDS - BEAT_SECONDS
        return Lease("held")

    def _leave(self) -> None:
        member, self._member, self._generation, self._good_until = self._member, "", -1, 0.0
        if member and self._coordinator:
            self._send(LeaveGroupRequest(group_id=GROUP, member_id=member, max_version=2))

    def _membership(self) -> dict[str, Any]:
        return {
            "group_id": GROUP,
            "generation_id": self._generation,
            "member_id": self._member,
            "group_instance_id": None,
        }

    def _send(self, request: Any, seconds: float = 4) -> Any:
        return self._brokers.wire.send(self._coordinator, request, seconds)

    def _require(self, code: int) -> None:
        if code == codes.GROUP_DENIED:
            raise Denied(f"these credentials lack the ACL Read on group {GROUP}")
        if code:
            raise Unreachable(f"the coordinator of group {GROUP} answers {codes.describe(code)}")


def _who() -> str:
    return f"rackwise-{user_name()}-on-{socket.gethostname()}-pid-{os.getpid()}"
