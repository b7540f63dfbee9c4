"""The most that one broker may carry, and how near to it a placement comes once every load has grown."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from math import ceil
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from rackwise.model import words
from rackwise.model.errors import BadInput, Refused
from rackwise.model.policy import RACK
from rackwise.model.record import record_rows
from rackwise.model.request import Request
from rackwise.model.shape import Shape
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Ints
from rackwise.planner.disk_space import DiskSpace
from rackwise.planner.measures import DISK, REPLICAS, TRAFFIC_IN, TRAFFIC_OUT, load_of, shares_of
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker, replicas_in
from rackwise.planner.unmeasured import unmeasured_brokers, unmeasured_rows
from rackwise.scenarios.loss import first_in_row

LimitName = Literal["disk", "replicas", "in", "out"]  # each has the flag --max-NAME
MEASURE = {"disk": DISK, "replicas": REPLICAS, "in": TRAFFIC_IN, "out": TRAFFIC_OUT}
USUAL_MAX_DISK = Request().max_disk


class Needs(Struct, frozen=True, kw_only=True):
    """Each field is the flag of `what-if --size` with the same name."""

    growth: float = 0  # percent
    max_disk: float | None = None  # percent; by default that of `plan`, if disks are known
    max_replicas: int | None = None
    max_in: int | None = None  # bytes a second
    max_out: int | None = None
    survive_rack: bool = False


class Reading(NamedTuple):
    """One broker against one limit."""

    limit: LimitName
    broker: int
    load: Fraction  # after growth, in the unit of the limit
    most: Fraction
    lost_rack: str | None = None  # the load is that while this rack is lost

    @property
    def fill(self) -> Fraction:
        return self.load / self.most


def shown(limit: LimitName, amount: float) -> str:
    if limit == "disk":
        return f"{round(amount, 1):g}%"
    return f"{ceil(amount):,}" if limit == "replicas" else words.rate(amount)


class Limits:
    def __init__(self, snapshot: Snapshot, needs: Needs, usable: frozenset[int]) -> None:
        """Raises BadInput if the snapshot lacks what a limit is about."""
        self.needs, self.growth = needs, 1 + Fraction(str(needs.growth)) / 100
        self.notes: list[str] = []
        given: dict[LimitName, float | None] = {
            "disk": self._disk_limit(snapshot, usable),
            "replicas": needs.max_replicas,
            "in": needs.max_in,
            "out": needs.max_out,
        }
        self.most = {name: Fraction(str(most)) for name, most in given.items() if most is not None}
        if zero := [name for name, most in self.most.items() if not most]:
            raise BadInput(f"--max-{zero[0]} must be above zero.")
        if self.most.keys() & {"in", "out"}:
            self._require_traffic(snapshot)
        self._require_that_each_partition_fits(snapshot)

    def at_fair_shares(self, problem: Problem) -> list[Reading]:
        """As if partitions could be cut up, so that every broker carried exactly its share."""
        found: list[Reading] = []
        for limit in self.most:
            shares = shares_of(problem, MEASURE[limit])
            if limit == "replicas":
                shares = {b: Fraction(ceil(share)) for b, share in shares.items()}
            elif limit == "disk":
                other = DiskSpace(problem).other_load
                shares = {b: share - int(other[problem.index[b]]) for b, share in shares.items()}
            found += self._readings(problem, limit, shares)
        for rack, lost in self._racks_to_lose(problem):
            left = problem.final_factor.copy()
            for shape, rows in problem.rows_by_shape.items():
                left[rows] -= most_within(shape, lost)
            survivors = set(problem.ids(problem.available)) - lost
            sent = int(TRAFFIC_OUT.amount(problem.table, np.maximum(left, 1)).sum())
            found += self._readings(problem, "out", {b: Fraction(sent, len(survivors)) for b in survivors}, rack)
        return found

    def as_placed(self, problem: Problem, sets: Ints) -> list[Reading]:
        found: list[Reading] = []
        for limit in self.most:
            loads = load_of(problem, MEASURE[limit], sets)
            found += self._readings(problem, limit, problem.by_id(loads, problem.available))
        for rack, ids in self._racks_to_lose(problem):
            lost = problem.among(ids)
            left = np.where(np.append(lost, False)[sets], NONE, sets)
            sent = TRAFFIC_OUT.amount(problem.table, replicas_in(left))
            loads = per_broker(first_in_row(left)[:, None], len(lost), sent)
            found += self._readings(problem, "out", problem.by_id(loads, problem.available & ~lost), rack)
        return found

    def _racks_to_lose(self, problem: Problem) -> list[tuple[str, frozenset[int]]]:
        """Kafka copies nothing when a rack is lost, so only the bytes out of the survivors can rise."""
        if not self.needs.survive_rack or "out" not in self.most:
            return []
        return list(problem.placement.rulebook.labels.groups(RACK).items())

    def _readings(
        self, problem: Problem, limit: LimitName, loads: Mapping[int, Fraction | int], lost_rack: str | None = None
    ) -> Iterator[Reading]:
        disks = DiskSpace(problem) if limit == "disk" else None
        for b, load in loads.items():
            grown, n = load * self.growth, problem.index[b]
            if disks:
                grown = 100 * (grown + int(disks.other_files[n])) / int(disks.total[n])
            yield Reading(limit, b, grown, self.most[limit], lost_rack)

    def _disk_limit(self, snapshot: Snapshot, usable: frozenset[int]) -> float | None:
        needs, table = self.needs, snapshot.table
        if unsized := usable - {broker.id for broker in snapshot.brokers if broker.total_bytes}:
            lacking = f"the disk of {words.named('broker', unsized)} is unknown"
        elif (unknown := (table.size == NONE) & ~record_rows(table)).any():
            lacking = f"the size of {table.row(int(unknown.argmax())).id} is unknown"
        else:
            return USUAL_MAX_DISK if needs.max_disk is None else needs.max_disk
        if needs.max_disk is not None or (needs.max_replicas, needs.max_in, needs.max_out) == (None, None, None):
            raise BadInput(
                f"Cannot size by disk: {lacking}. Use a snapshot from `rackwise snapshot`, or size by --max-replicas, "
                "--max-in or --max-out alone."
            )
        self.notes.append(f"Disks were not judged: {lacking}.")
        return None

    def _require_traffic(self, snapshot: Snapshot) -> None:
        table = snapshot.table
        unknown = unmeasured_rows(table) | ((table.bytes_out == NONE) & ("out" in self.most))
        if (blind := unmeasured_brokers(table, table.target[:, :1], unknown)).any():
            raise BadInput(
                f"Cannot size by traffic: too little is known of that of "
                f"{words.named('broker', table.brokers[blind].tolist())}. Measure it with --sample 30s, or add the "
                "rates as another --snapshot."
            )
        if count := int((unknown & ~record_rows(table)).sum()):
            self.notes.append(f"The traffic of {words.count(count, 'partition')} is unknown, and is not counted.")

    def _require_that_each_partition_fits(self, snapshot: Snapshot) -> None:
        table = snapshot.table
        for limit, most in self.most.items():
            amounts = MEASURE[limit].amount(table, replicas_in(table.target))
            load = int(amounts.max(initial=0)) * self.growth
            if limit == "disk":
                load = 100 * load / max(broker.total_bytes or 1 for broker in snapshot.brokers)
            if load > most:
                raise Refused(
                    f"No number of brokers is enough: {table.row(int(amounts.argmax())).id} alone would bring a broker "
                    f"to {shown(limit, float(load))}, and --max-{limit} is {shown(limit, float(most))}. Raise the "
                    "limit, or spread its topic over more partitions."
                )


def most_within(shape: Shape, rack: frozenset[int]) -> int:
    """The most replicas that a legal set may have on the brokers of one rack."""
    brokers = rack & shape.allowed
    return min([len(brokers), shape.factor, *(quota.most for quota in shape.quotas if brokers <= quota.brokers)])
