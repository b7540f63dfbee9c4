"""Everything that an operation knows of the world."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from rackwise.model.action import Action
from rackwise.model.admin import Configs, Rejection
from rackwise.model.errors import Unfinished
from rackwise.model.moves import Ledger, Pace
from rackwise.model.nodes import NodeReport
from rackwise.model.snapshot import Snapshot


class Result(Struct, frozen=True):
    """How one action of the last step went."""

    action: Action
    rejected: Mapping[Any, Rejection] = {}  # keyed as the action's own parts are
    error: Unfinished | None = None  # the request as a whole failed, and may or may not have been carried out


class Permit(Struct, frozen=True, kw_only=True):
    """What the session allows, given its standing with the lease and the record."""

    may_start: bool = True
    refusal: str | None = None  # why nothing more may be started, for good
    at_once: bool = False  # with a refusal: what is under way is not to be waited for either
    record_trouble: str | None = None  # why the cluster's record cannot be relied on; no min ISR is lowered meanwhile


class Observation(Struct, frozen=True, kw_only=True):
    now: float  # seconds on a clock that only goes forward
    error: Unfinished | None = None  # the look failed, so there is no snapshot or config in here
    snapshot: Snapshot | None = None
    configs: Configs = {}
    nodes: Mapping[int, NodeReport] = {}
    fetching: frozenset[int] = frozenset()
    ledger: Ledger = Ledger()
    permit: Permit = Permit()
    pace: Pace | None = None  # as `rackwise throttle` has set it for this run
    results: tuple[Result, ...] = ()
    signals: tuple[int, ...] = ()  # every SIGINT and SIGTERM since the run began, and a SIGHUP that came first
