"""What a document may say. Others can write the record, and a run acts on it with the operator's credentials."""

import re

from msgspec import Struct

from rackwise.control import throttles
from rackwise.control.apply.plans import Applying
from rackwise.control.roll import RollRecord
from rackwise.control.roll.homes import Homes
from rackwise.control.roll.proof import LEVELS, LOGGERS
from rackwise.control.sequence import Position
from rackwise.model.admin import CORDONED, MIN_ISR, TOPIC_NAME
from rackwise.model.marks import Orders
from rackwise.model.moves import Ledger, Override, Pace, Throttle
from rackwise.model.plan import Change, Plan
from rackwise.model.run import Run

DISPOSABLE = (Pace, Position, Run)  # no way back depends on these, so a damaged one counts as absent
LATEST_TIME = 1e11  # seconds, in the sixth millennium
_RATES = (throttles.LEADER_RATE, throttles.FOLLOWER_RATE, throttles.DISK_RATE)


def sound(document: Struct) -> bool:
    match document:
        case Ledger(overrides, _, flying):
            ends = [each.detour for each in flying if each.detour]
            return all(map(_override, overrides)) and all(map(_change, [*flying, *ends]))
        case Plan() | Orders():
            return all(map(_change, document.partitions))
        case Homes(partitions):
            return all(len(set(each)) == len(each) == len(a.home) for a in partitions for each in (a.home, *a.lists))
        case RollRecord():
            markers = [attempt.marker for attempt in document.attempts if attempt.marker]
            known = all(m.logger in LOGGERS and {m.level, m.original} <= {*LEVELS, "OFF", "ALL"} for m in markers)
            return known and {attempt.node for attempt in document.attempts} <= set(document.nodes)
        case Applying(limits=limits):
            return min(limits.per_broker, limits.at_once) > 0 and _throttle(limits.throttle)
        case Pace(_, throttle):
            return _throttle(throttle)
        case Run():
            return 0 <= document.began < LATEST_TIME and 0 <= document.updated < LATEST_TIME
    return True


def _override(override: Override) -> bool:
    """Only throttles, a broker's cordons and a topic's min ISR are ever overridden."""
    (kind, name), key = override.slot
    if not override.ours:
        return False
    if kind == "broker":
        return name.isdecimal() and key in (*_RATES, CORDONED)
    if not (kind == "topic" and re.fullmatch(TOPIC_NAME, name)):
        return False
    return key in (MIN_ISR, throttles.LEADER_LIST, throttles.FOLLOWER_LIST)


def _change(change: Change) -> bool:
    return 0 < len(set(change.replicas)) == len(change.replicas) and change.origin != ()


def _throttle(throttle: Throttle | None) -> bool:
    return throttle is None or 0 < throttle.least <= throttle.most
