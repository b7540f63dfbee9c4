"""`--replace OLD:NEW`: each successor takes the replicas of the broker that it replaces, in the same places.

The operator has chosen the successor, so no other broker is tried. Where it will not do, the request is refused.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rackwise.model import words
from rackwise.model.errors import Refused
from rackwise.model.record import record_rows
from rackwise.model.request import Request
from rackwise.model.shape import Quota
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.explain.unusable_brokers import why_unusable
from rackwise.policy.placement import Duty, Placement
from rackwise.policy.record import record_duties
from rackwise.policy.sets import among, count_among

REPLACE_RULE = "--replace"


class Replacements:
    successor: Ints  # for each broker, the one that replaces it, or NONE; one more entry answers for NONE
    concerned: Bools  # for each row: it has a replica on a broker that is replaced
    rows: Bools  # those of them in which the successors must end
    sets: Ints  # the table's `target`, with the successors in those rows

    def __init__(self, snapshot: Snapshot, request: Request, placement: Placement) -> None:
        self._snapshot, self._request, self._placement = snapshot, request, placement
        self._table = table = snapshot.table
        self.successor = np.full(len(table.brokers) + 1, NONE, np.int32)
        self.concerned = self.rows = np.zeros(len(table), np.bool_)
        self.sets = table.target
        for old, new in request.replace:
            if old in table.broker_index:
                self.successor[table.broker_index[old]] = table.broker_index[new]
        if request.replace:
            self.concerned = any_in_row(self.successor[table.target] != NONE)

    def substitute(self, movable: Bools, available: Bools) -> None:
        """Put the successors into these rows. Raises Refused if one of them will not do.

        The record is never an obstacle: where a successor cannot have it, it is placed as under --remove.
        """
        rows = np.flatnonzero(self.concerned & movable)
        if not len(rows):
            return
        before = self._table.target[rows]
        after = np.where(self.successor[before] == NONE, before, self.successor[before])
        self._require_available(np.unique(after[after != before]), available)
        is_record, fits = record_rows(self._table)[rows], np.ones(len(rows), np.bool_)
        for faulty, reason in self._objections(rows, before, after):
            if (faulty & ~is_record).any():
                raise self._refusal(rows[faulty & ~is_record], reason)
            fits &= ~faulty
        self.rows, self.sets = self.rows.copy(), self.sets.copy()
        self.rows[rows[fits]], self.sets[rows[fits]] = True, after[fits]

    def quotas(self, row: int) -> tuple[Quota, ...]:
        """What keeps each successor in this row."""
        new = self.sets[row, self.sets[row] != self._table.target[row]]
        return tuple(Quota(frozenset({b}), 1, 1, REPLACE_RULE) for b in sorted(self._table.ids(new)))

    def _require_available(self, successors: Ints, available: Bools) -> None:
        if unusable := self._table.ids(successors[~available[successors]]):
            old, new = min(pair for pair in self._request.replace if pair[1] in unusable)
            why = " ".join(why_unusable(self._snapshot, [new])) or (
                f"Broker {new} is cordoned, or has no log dir left that may take a replica. Lift the cordon, or "
                "choose another successor."
            )
            raise Refused(f"Cannot replace broker {old} with broker {new}. {why}")

    def _refusal(self, rows: Ints, reason: str) -> Refused:
        """The reason is about the first of the rows."""
        partition = self._table.row(int(rows[0]))
        pairs = sorted({pair for pair in self._request.replace if pair[0] in partition.replicas})
        old, new = (words.named("broker", side) for side in zip(*pairs, strict=True))
        more = f" The same goes for {words.count(len(rows) - 1, 'more partition')}." if len(rows) > 1 else ""
        return Refused(
            f"Cannot replace {old} with {new}: {partition.id} {reason}.{more} Choose another successor, or let the "
            f"planner choose with --remove {words.ids(old for old, _ in pairs)}."
        )

    def _objections(self, rows: Ints, before: Ints, after: Ints) -> Iterator[tuple[Bools, str]]:
        """Each thing that could be wrong, with the rows that it is wrong with."""
        yield _repeats(after) > 0, "would have two replicas on one broker"
        if not self._request.ignore_racks:
            yield from self._rack_objections(before, after)
        kinds, is_record = self._placement.kinds, record_rows(self._table)[rows]
        kind_of = kinds.of_topic[self._table.topic[rows]]
        groups = [(kinds.duties[kind], (kind_of == kind) & ~is_record) for kind in np.unique(kind_of).tolist()]
        for duties, members in [*groups, (record_duties(self._placement), is_record)]:
            for duty in (duty for duty in duties if duty.binding):
                yield members & self._breaks(duty, before, after), f"would break rule {duty.demand.rule.name!r}"

    def _rack_objections(self, before: Ints, after: Ints) -> Iterator[tuple[Bools, str]]:
        """A broker whose rack is unknown may have been the last of its rack, so it counts as a rack."""
        racks, ids = self._placement.rulebook.racks, list(self._table.broker_index)
        if not any(racks.values()):
            return
        names = [racks[b] or b for b in ids]
        rack = np.array([*map(names.index, names), NONE])
        unknown = np.array([*(racks[b] is None for b in ids), False])
        if self._request.keep_racks:
            changes_rack = any_in_row((rack[before] != rack[after]) & ~unknown[before])
            yield changes_rack, "would change racks, which --keep-racks forbids"
        if not self._request.allow_fewer_racks:
            worse = _repeats(rack[after]) > _repeats(rack[before])
            worse |= _distinct(rack[after]) < _distinct(rack[before])
            unsure = any_in_row(unknown[before] & (before != after))
            flag = "which takes --allow-fewer-racks"
            yield worse & ~unsure, f"would be less spread over racks, {flag}"
            yield worse & unsure, f"may be left in fewer racks (the rack of the old broker is unknown), {flag}"

    def _breaks(self, duty: Duty, before: Ints, after: Ints) -> Bools:
        """For each row: whether a successor is to blame for breaking the rule. What was broken before may stay so."""
        demand, brokers, is_new = duty.demand, self._table.brokers, after != before
        broken = any_in_row(is_new & (among(demand.allowed, brokers)[after] != duty.covered))
        if not duty.covered:
            return broken
        for quota in (limit.quota for limit in demand.limits):
            had, has = (count_among(quota.brokers, sets, brokers) for sets in (before, after))
            broken |= (has > np.maximum(had, quota.most)) | (has < np.minimum(had, quota.least))
        if demand.leaders is not None:
            broken |= is_new[:, 0] & ~among(demand.leaders, brokers)[after[:, 0]]
        return broken


def _repeats(values: Ints) -> Ints:
    """For each row, how many pairs of its values are equal."""
    equal = ((one == other) & (one != NONE) for one, other in combinations(values.T, 2))
    return sum(equal, np.zeros(len(values), np.int64))


def _distinct(values: Ints) -> Ints:
    return np.asarray((np.diff(np.sort(values, axis=1), axis=1, prepend=NONE) != 0).sum(axis=1))
