"""Which throttles moves need, and at what rate.

Kafka throttles a replica that is on its topic's list, at its broker's rate. Senders go on the leader list, all of them
since leadership can change, and new replicas on the follower list. A broker with no rate of its own has the cluster's
default, from Kafka 3.9.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from rackwise.control.overrides import Slot, Wanted, entries, exactly, own_value
from rackwise.model.admin import EVERY_BROKER, Configs, Resource
from rackwise.model.moves import Move, Override, Throttle
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Replicas, Snapshot

LEADER_RATE, FOLLOWER_RATE = "leader.replication.throttled.rate", "follower.replication.throttled.rate"
LEADER_LIST, FOLLOWER_LIST = "leader.replication.throttled.replicas", "follower.replication.throttled.replicas"
DISK_RATE = "replica.alter.log.dirs.io.max.bytes.per.second"
THROTTLES = (LEADER_RATE, FOLLOWER_RATE, LEADER_LIST, FOLLOWER_LIST, DISK_RATE)
MARK, DIGITS = "2147483647:0", "0719"  # no topic has that partition
LONGEST_LIST = 20_000  # characters that we add to a list, of the 32,767 that Kafka takes


class Needs(NamedTuple):
    """The throttles of one move."""

    rates: tuple[Slot, ...] = ()
    lists: tuple[tuple[Slot, tuple[str, ...]], ...] = ()  # each with the entries that it must hold
    slots: tuple[Slot, ...] = ()  # of both: what must be in force before the move starts
    resources: frozenset[Resource] = frozenset()
    length: int = 0  # the most characters that it adds to a list


@lru_cache(maxsize=4096)
def needs(move: Move) -> Needs:
    """Remembered, since every step asks this of every move in flight."""
    listed = {key: _entries(move, key) for key in (LEADER_LIST, FOLLOWER_LIST)}
    length = max(sum(map(len, each)) + len(each) for each in listed.values())
    if move.id.topic == RECORD_TOPIC:  # it is small, and credentials may lack the right to its configs
        return Needs(length=length)
    rates = [(_broker(b), DISK_RATE) for b in move.between_dirs + move.astray]
    lists = {}
    if adding := move.adding:
        lists = {(Resource("topic", move.id.topic), key): each for key, each in listed.items()}
        rates += [(_broker(b), LEADER_RATE) for b in _senders(move)]
        rates += [(_broker(b), FOLLOWER_RATE) for b in adding]
    both = (*lists, *rates)
    return Needs(tuple(rates), tuple(lists.items()), both, frozenset(resource for resource, _ in both), length)


def slots(move: Move) -> list[Slot]:
    """What must be in force before the move starts."""
    return list(needs(move).slots)


class Throttler:
    """Sets the rate that was asked for, whatever a broker had. The journal knows the way back."""

    also_read: tuple[Resource, ...] = ()  # beside the resources that it writes

    def wanted(self, moves: Sequence[Move], rate: int, configs: Configs) -> dict[Slot, Wanted]:
        """For as long as the same is wanted of a config, the function that says so is the same one."""
        lists: dict[Slot, tuple[str, ...]] = {}
        rates: list[Slot] = []
        for each in map(needs, sorted(moves, key=attrgetter("id"))):
            rates += each.rates
            for slot, ours in each.lists:
                lists[slot] = lists.get(slot, ()) + ours
        by_key = {key: self._rate(key, rate, configs) for key in (LEADER_RATE, FOLLOWER_RATE, DISK_RATE)}
        return {slot: by_key[slot[1]] for slot in rates} | {slot: self._list(ours) for slot, ours in lists.items()}

    def _rate(self, key: str, rate: int, configs: Configs) -> Wanted:
        return _exactly(str(rate))

    def _list(self, ours: tuple[str, ...]) -> Wanted:
        return _with_entries(ours)


class MarkingThrottler(Throttler):
    """For `watch`, whose successor may have neither its journal nor the right to read the record.

    What it sets can be told from the configs alone: its list entries follow a mark, its rates end in known digits, and
    it leaves an operator's rate as it is. Nor does it go above the cluster's default.
    """

    also_read = (EVERY_BROKER,)

    def _rate(self, key: str, rate: int, configs: Configs) -> Wanted:
        allowed = min(rate, default_rates(configs).get(key, rate))
        value = f"{allowed // 10 ** len(DIGITS)}{DIGITS}".lstrip("0")
        return lambda original: original or value

    def _list(self, ours: tuple[str, ...]) -> Wanted:
        return super()._list((MARK, *ours))


def default_rates(configs: Configs) -> dict[str, int]:
    """Those that are set for all brokers at once, by key."""
    values = {key: setting.value or "" for key, setting in configs.get(EVERY_BROKER, {}).items() if key in THROTTLES}
    return {key: int(value) for key, value in values.items() if value.strip().isdecimal()}


def marked(configs: Configs) -> list[Override]:
    """What a `MarkingThrottler` has left behind."""
    found = []
    for resource, settings in configs.items():
        for key in THROTTLES:
            value = own_value(settings, key)
            if MARK in (listed := entries(value)):
                found.append(Override(resource, key, ",".join(listed[: listed.index(MARK)]) or None, (value,)))
            elif value and resource.kind == "broker" and value.endswith(DIGITS):
                found.append(Override(resource, key, None, (value,)))
    return found


def _broker(b: int) -> Resource:
    return Resource("broker", str(b))


def _senders(move: Move) -> Replicas:
    """Of several new replicas, the first to catch up may become the leader that the others copy from."""
    return move.origin + move.adding if len(move.adding) > 1 else move.origin


def _entries(move: Move, key: str) -> tuple[str, ...]:
    return tuple(f"{move.id.partition}:{b}" for b in (_senders(move) if key == LEADER_LIST else move.adding))


_exactly = lru_cache(maxsize=16)(exactly)


@lru_cache(maxsize=1024)
def _with_entries(ours: tuple[str, ...]) -> Wanted:
    return partial(_extended, ours)


def _extended(ours: tuple[str, ...], original: str | None) -> str | None:
    theirs = entries(original)
    return original if theirs == ["*"] else ",".join(dict.fromkeys([*theirs, *ours]))


class Governor(Struct, frozen=True):
    """A rate within a range: half when replicas that we are not moving fall out of sync, else half as much again."""

    rate: int
    calm: int | None  # the fewest such replicas that were seen
    surveyed_at: float | None = None

    def adjusted(self, throttle: Throttle, snapshot: Snapshot, needed: int, now: float) -> "Governor":
        """`needed` is the rate below which some move would stop gaining on its producers."""
        lagging = lagging_replicas(snapshot)
        calm = lagging if self.calm is None else self.calm
        rate = self.rate // 2 if lagging > calm else self.rate * 3 // 2
        return Governor(min(max(rate, needed, throttle.least), throttle.most), min(lagging, calm), now)


def lagging_replicas(snapshot: Snapshot) -> int:
    table = snapshot.table
    return int((table.live & ~table.in_sync & ~table.adding).sum())
