"""A request, turned into what the searches need: which partitions may change, and the legal sets of each.

A request that is wrong, or that leaves some partition no legal set, is refused here, before any search.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from rackwise.model import words
from rackwise.model.errors import BadInput, Refused
from rackwise.model.log_dirs import resolve
from rackwise.model.policy import Policy
from rackwise.model.proposal import Hold
from rackwise.model.record import RECORD_TOPIC, record_rows
from rackwise.model.request import Goal, Request, goals_in
from rackwise.model.shape import Shape, Unplaceable
from rackwise.model.snapshot import Replicas, Snapshot
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.brokers import left_without_log_dirs, with_added_brokers
from rackwise.planner.explain.unusable_brokers import why_nothing_is_copied, with_advice
from rackwise.planner.log_dirs.layout import Layout, flagged, lookup
from rackwise.planner.replacements import Replacements
from rackwise.planner.replica_sets import per_broker, replicas_in
from rackwise.planner.request_checks import check_request
from rackwise.planner.swap_rules import SwapRules
from rackwise.planner.unmeasured import check_enough_is_measured, unmeasured_rows
from rackwise.policy.globs import require_matched, select
from rackwise.policy.placement import Placement, Quotas
from rackwise.policy.racks import in_same_racks
from rackwise.policy.record import record_duties, record_shape
from rackwise.policy.sets import admitted, among


class Problem:
    # For each broker:
    retired: Bools  # by its mark
    removed: Bools  # by name, by that mark, or with every log dir of it that works
    demoted: Bools  # by name, or by its mark
    cordoned: Bools  # and not removed; also if the log dirs that it is to keep are
    available: Bools  # it may take replicas
    wanted_but_down: Bools  # the request would use it, if it were up
    wanted_but_diskless: Bools  # the request would use it, if one of its log dirs worked
    weight: Ints  # in proportion to the policy's; all are 1 if they are equal
    fixed_replicas: Ints  # its replicas in rows that are not movable

    # For each row:
    selected: Bools  # by --topics and --exclude
    holds: dict[Hold, Bools]  # it is selected, but this keeps it where it is
    unmeasured: Bools  # the goal is traffic, and its rates are unknown; it moves only if the rules say so
    bystanders: Bools  # only a replacement is asked for, and it has no part in that; it could be reordered
    movable: Bools  # it is selected, and kept in place by none of those
    substituted: Bools  # only a replacement is asked for, and its other replicas stay, whatever the rules say of them
    shape: Ints  # an index into `shapes`, or NONE if it is not movable
    origin: Ints  # as wide as the largest factor, before the plan or after it
    fixed_sets: Ints  # as `origin`, but empty if it is movable
    size: Ints  # 0 where it is unknown

    def __init__(self, snapshot: Snapshot, request: Request, policy: Policy | None) -> None:
        self.snapshot, self.request, self.policy = with_added_brokers(snapshot, request), request, policy
        self.table = table = self.snapshot.table
        self.index = table.broker_index
        check_request(self.snapshot, request)
        self.goals = goals_in(request.goal)
        # Whether brokers are chosen by the priced search, for the fewest bytes.
        self.evens_bytes = len(self.goals) > 1 or not self.goals.isdisjoint({Goal.STORAGE, Goal.TRAFFIC})
        self.evens_leaders_by_topic = Goal.TOPIC in self.goals or (Goal.LEADERS in self.goals and bool(request.topics))
        if self.goals == {Goal.LOG_DIRS}:
            self.goals |= {Goal.NONE}  # it asks nothing of brokers or leaders
        self.removed_dirs = resolve(request.remove_log_dirs, self.snapshot, "--remove-log-dir")
        self.is_about_log_dirs = Goal.LOG_DIRS in self.goals or bool(self.removed_dirs)
        self.has_log_dirs = self.is_about_log_dirs or any(len(broker.log_dirs) > 1 for broker in snapshot.brokers)
        self.placement = Placement(self.snapshot, policy, ignore_racks=request.ignore_racks)
        self.weight = np.array(list(self.placement.rulebook.labels.whole_weights().values()), np.int64)

        emptied, closed = left_without_log_dirs(snapshot, frozenset(self.removed_dirs))
        self.retired, self.demoted = self.among(snapshot.retired), self.among([*request.demote, *snapshot.demoted])
        self.removed = self.among([*request.leaving, *emptied]) | self.retired
        self.cordoned = self.among(closed) & ~self.removed
        wanted = self.among(self.index if request.brokers is None else request.brokers)
        wanted |= self.among(broker.id for broker in request.add_brokers)
        wanted |= self.among(new for _, new in request.replace)
        wanted &= ~self.removed
        self.wanted_but_down = wanted & ~table.alive
        self.wanted_but_diskless = wanted & table.alive & self.among(snapshot.diskless)
        self.available = wanted & table.alive & ~self.cordoned & ~self.wanted_but_diskless

        self.selected = _selected_topics(table.topics, request)[table.topic]
        self._record = record_rows(table)
        self.holds = self._find_holds()
        self.movable = self.selected & ~np.logical_or.reduce(list(self.holds.values()))
        self.replacements = Replacements(self.snapshot, request, self.placement)
        self.replacements.substitute(self.movable, self.available)
        self.bystanders = self.substituted = np.zeros(len(table), np.bool_)
        if request.only_replaces:
            self._keep_to_replacements()
        self.shapes, self.shape = self._find_shapes()
        self._check_lowered_factors()
        self.rules = SwapRules(self.shapes, self.index)
        width = max([table.target.shape[1], *(shape.factor for shape in self.shapes)])
        self.origin = np.pad(table.target, ((0, 0), (0, width - table.target.shape[1])), constant_values=NONE)
        self.unmeasured = self._find_unmeasured()
        if self.unmeasured.any():
            self.movable &= ~self.unmeasured | self.illegal | any_in_row(self._in_removed_dir)
            self.shape[~self.movable] = NONE
            del self.rows_by_shape
        self.fixed_sets = np.where(self.movable[:, None], NONE, self.origin)
        self.fixed_replicas = per_broker(self.origin[~self.movable], len(self.index))
        self.size = np.maximum(table.size, 0)
        self._check_no_rack_is_lost()

    def among(self, ids: Iterable[int]) -> Bools:
        """For each broker: whether its id is one of these."""
        return among(set(ids), self.table.brokers)[:-1]

    def ids(self, brokers: Bools) -> list[int]:
        return list(self.table.brokers[brokers].tolist())

    def by_id(self, values: Ints, brokers: Bools) -> dict[int, int]:
        """The values of these brokers."""
        return dict(zip(self.ids(brokers), values[brokers].tolist(), strict=True))

    def has_replica_on(self, brokers: Bools) -> Bools:
        """For each row: whether it has a replica on one of these brokers."""
        if not brokers.any():
            return np.zeros(len(self.table), np.bool_)
        return any_in_row(np.append(brokers, False)[self.table.target])

    @cached_property
    def crossing(self) -> Bools:
        """For each row: it may move, and its quotas cross, as when a policy's labels cut across racks."""
        crosses = np.array([*(not shape.nested for shape in self.shapes), False])
        return np.asarray(crosses[self.shape] & self.movable)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.snapshot, frozenset(self.removed_dirs), self.request.max_disk)

    @cached_property
    def origin_dirs(self) -> Ints:
        """For each slot of `origin`: its log dir in the layout, or NONE."""
        dirs = self.layout.origin
        return np.pad(dirs, ((0, 0), (0, self.origin.shape[1] - dirs.shape[1])), constant_values=NONE)

    @cached_property
    def origin_disks(self) -> Ints:
        return lookup(self.layout.disk, self.origin_dirs)

    @cached_property
    def drained(self) -> Bools:
        """For each slot of `origin`: it is movable, and can be copied out of a log dir that is removed."""
        in_removed = flagged(self.layout.removed, self.origin_dirs)
        return np.asarray(in_removed & (self.origin_disks != NONE) & self.movable[:, None])

    @cached_property
    def stranded(self) -> Bools:
        """For each slot of the table's `target`: it is in a removed log dir, on a broker that cannot copy it out."""
        if not self.removed_dirs:
            return self._in_removed_dir
        return np.asarray(self._in_removed_dir & flagged(self.layout.cannot_copy, self.table.target))

    @cached_property
    def _barred(self) -> Bools:
        """For each slot of a row that is not moving: the partition must leave this broker, which others may use."""
        return np.asarray(self.table.offline | self.stranded)

    def _barred_brokers(self, row: int) -> Replicas:
        return self.table.ids(self.table.replicas[row, self._barred[row]])

    @cached_property
    def _in_removed_dir(self) -> Bools:
        """For each slot of the table's `target`."""
        if not self.removed_dirs:
            return np.zeros(self.table.target.shape, np.bool_)
        return flagged(self.layout.removed, self.layout.origin)

    @cached_property
    def rack(self) -> Ints:
        """A number for each broker's rack."""
        racks = self.placement.rulebook.racks
        names = ["" if self.request.ignore_racks else racks[b] or "" for b in self.index]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def rows_by_shape(self) -> dict[Shape, Ints]:
        order = np.argsort(self.shape, kind="stable")
        rows = np.split(order, np.searchsorted(self.shape[order], np.arange(len(self.shapes))))[1:]
        return dict(zip(self.shapes, rows, strict=True))

    @cached_property
    def illegal(self) -> Bools:
        """For each row: it is movable, and must change because its origin is not a legal set."""
        found = np.zeros(len(self.table), np.bool_)
        for shape, rows in self.rows_by_shape.items():
            found[rows] = ~admitted(shape, self.origin[rows], self.table.brokers)
        return found

    @cached_property
    def fragile(self) -> Bools:
        """For each row: it is movable, but can take a new replica only while its topic's min ISR is lowered."""
        return np.asarray(self.movable & (self._factor < self.table.min_isr))

    @cached_property
    def final_factor(self) -> Ints:
        """For each row: how many replicas it has after the plan."""
        factors = np.array([*(shape.factor for shape in self.shapes), 0])
        return np.where(self.movable, factors[self.shape], replicas_in(self.origin))

    @cached_property
    def _factor(self) -> Ints:
        return np.asarray(self.table.present.sum(axis=1))

    def _find_holds(self) -> dict[Hold, Bools]:
        """Each selected row that may not move, under the first reason that applies."""
        table, holds, remaining = self.table, {}, self.selected
        no_source = ~any_in_row(table.in_sync)
        if no_source.any():
            no_source &= table.isr_known | ~any_in_row(table.live)
        reasons: dict[Hold, Bools] = {
            "moving": table.moving | table.copying,
            "no_source": no_source,
            "cordoned": self._stays_on_cordoned_broker(),
            "down": self.has_replica_on(~table.alive & ~self.removed),
        }
        for reason, rows in reasons.items():
            holds[reason], remaining = remaining & rows, remaining & ~rows
        return holds

    def _keep_to_replacements(self) -> None:
        """Nothing else moves, except in a row with another replica that must go: that is planned as usual."""
        concerned, target = self.replacements.concerned, self.table.target
        self.bystanders = (self.movable | self.holds["down"]) & ~concerned
        self.holds = {reason: rows & concerned for reason, rows in self.holds.items()}
        self.movable &= concerned
        must_go = (flagged(~self.available, target) | self._barred) & (self.replacements.sets == target)
        self.substituted = self.replacements.rows & ~any_in_row(must_go)

    def _stays_on_cordoned_broker(self) -> Bools:
        if not self.removed_dirs:
            return self.has_replica_on(self.cordoned)
        return any_in_row(flagged(self.cordoned, self.table.target) & ~self._in_removed_dir)

    def _find_unmeasured(self) -> Bools:
        if Goal.TRAFFIC not in self.goals:
            return np.zeros(len(self.table), np.bool_)
        unknown = unmeasured_rows(self.table)
        check_enough_is_measured(self.table, unknown & self.selected)
        return unknown

    def _find_shapes(self) -> tuple[list[Shape], Ints]:
        """The distinct shapes, and which of them each row has.

        Rows under the same rules, with the same factor, the same barred brokers and the same things asked of them,
        have the same shape. They share a key, and the shape is worked out for the first row with each key.
        """
        table, rows = self.table, np.flatnonzero(self.movable)
        key = (self.placement.kinds.of_topic[table.topic] * (table.present.shape[1] + 1) + self._factor)[rows]
        key[self._record[rows]] = key.max(initial=0) + 1  # the same rules ask less of the record
        if len(leaving := np.flatnonzero(any_in_row(self._barred)[rows])):
            barred = np.sort(np.where(self._barred[rows[leaving]], table.replicas[rows[leaving]], NONE), axis=1)
            alike = np.unique(np.column_stack([key[leaving], barred]), axis=0, return_inverse=True)[1]
            key[leaving] = key.max() + 1 + alike
        for column in self._what_is_asked(rows):
            key = np.unique(key * (len(self.index) + 1) + column + 1, return_inverse=True)[1]
        first_row = np.full(int(key.max(initial=0)) + 1, NONE)
        first_row[key[::-1]] = rows[::-1]
        numbers: dict[Shape, int] = {}
        shape_of_key = np.full(len(first_row), NONE, np.int32)
        for row in sorted(first_row[first_row != NONE].tolist()):
            shape_of_key[first_row == row] = numbers.setdefault(self._shape_of(row), len(numbers))
        shape = np.full(len(table), NONE, np.int32)
        shape[rows] = shape_of_key[key]
        return list(numbers), shape

    def _what_is_asked(self, rows: Ints) -> Iterator[Ints]:
        """Columns in which these rows differ if `_asked_of` does."""
        sets = self.replacements.sets
        if self.request.replace:
            yield self.substituted[rows].astype(np.int64)
            yield from np.sort(np.where(sets != self.table.target, sets, NONE)[rows], axis=1).T
        if self.request.keep_racks:
            yield from np.sort(np.append(self.rack, NONE)[sets[rows]], axis=1).T

    def _asked_of(self, row: int, factor: int) -> Quotas:
        """What --replace and --keep-racks ask of a row."""
        asked, racks = self.replacements.quotas(row), self.placement.rulebook.racks
        if not self.request.keep_racks:
            return asked
        replicas = self.table.ids(self.replacements.sets[row])
        if not (unknown := [b for b in replicas if racks[b] is None]):
            return (*asked, *in_same_racks(replicas, factor, racks))
        if any(racks[b] for b in self.ids(self.available)) and not self._record[row]:
            raise BadInput(
                f"--keep-racks needs the rack of {words.named('broker', unknown)}, which is unknown. Start the "
                "broker, use a snapshot with --racks 1-3=a,4-6=b, or name its successor with --replace."
            )
        return asked

    def _shape_of(self, row: int) -> Shape:
        partition, placement = self.table.row(row), self.placement
        factor = self.request.replication_factor or placement.factor(partition.topic, len(partition.replicas))
        usable = frozenset(self.ids(self.available)).difference(self._barred_brokers(row))
        if self.substituted[row]:
            shape = placement.rackless(usable) or Shape(len(partition.replicas), usable, self.replacements.quotas(row))
        elif partition.topic != RECORD_TOPIC:
            shape = placement.shape_under(
                placement.duties(partition.topic), factor, usable, self._asked_of(row, factor)
            )
        elif self.request.replication_factor and RECORD_TOPIC in self.request.topics:  # by name, not by a glob
            shape = placement.shape_under(record_duties(placement), factor, usable, self._asked_of(row, factor))
        else:
            factor = len(partition.replicas)
            shape = placement.shape_under(record_duties(placement), factor, usable, self._asked_of(row, factor))
            if isinstance(shape, Unplaceable):
                shape = record_shape(placement, partition.replicas, usable)
        if not isinstance(shape, Unplaceable):
            return shape
        message = f"No legal plan for {partition.id}. {shape.reason}"
        if shape.too_few_brokers:
            message += " Add a broker, or lower the replication factor."
        raise self._refusal(message, row)

    def _refusal(self, message: str, row: int) -> Refused:
        if offline := self.table.row(row).offline:
            message += (
                f" Its replica on {words.named('broker', offline)} is on a failed log dir. To keep it on that broker, "
                "mend the dir, or take it out of log.dirs, and restart the broker."
            )
        if stranded := self.table.ids(self.table.replicas[row, self.stranded[row] & ~self.table.offline[row]]):
            message += f" {why_nothing_is_copied(self.snapshot, stranded)}"
        unusable = self.wanted_but_down | self.wanted_but_diskless | self.retired & ~self.among(self.request.leaving)
        return Refused(with_advice(message, self.snapshot, self.ids(unusable)))

    def _check_lowered_factors(self) -> None:
        """A factor may fall only as far as the min ISR."""
        # The last entry answers for the rows that are not movable, and is never lower than their factor.
        factor = np.array([*(shape.factor for shape in self.shapes), self.table.present.shape[1]])[self.shape]
        lowered, min_isr = (factor < self._factor) & ~self._record, self.table.min_isr
        if not lowered.any():
            return
        if (too_low := lowered & (factor < min_isr)).any():
            row = int(too_low.argmax())
            raise Refused(
                f"No legal plan for {self.table.row(row).id}: {words.count(int(factor[row]), 'replica')} would be "
                f"fewer than its min ISR of {min_isr[row]}. Lower the topic's min.insync.replicas first."
            )
        if (unknown := lowered & (min_isr == NONE)).any():
            raise BadInput(
                f"The min ISR of {self.table.row(int(unknown.argmax())).topic} is unknown, so its replication factor "
                "cannot safely be lowered. Pass --min-isr N, or use a snapshot that has it."
            )

    def _check_no_rack_is_lost(self) -> None:
        """Refuse to leave a partition in fewer racks than now, unless its factor, the policy or a flag says so."""
        racks = self.placement.rulebook.racks
        available = self.ids(self.available)
        if self.request.ignore_racks or self.request.allow_fewer_racks or None in {racks[b] for b in available}:
            return
        # A broker whose rack is unknown may have been the last of its rack, so it counts as a rack.
        names = [racks[b] or b for b in self.index]
        rack_number = np.array([*map(names.index, names), NONE])
        for shape, rows in self.rows_by_shape.items():
            rows = rows[self.illegal[rows] & ~self._record[rows]]
            spanned = np.sort(rack_number[self.origin[rows]], axis=1)
            racks_now = np.minimum((np.diff(spanned, axis=1, prepend=NONE) != 0).sum(axis=1), shape.factor)
            for n in np.flatnonzero(racks_now > len({racks[b] for b in shape.allowed})).tolist():
                partition, barred = self.table.row(row := int(rows[n])), self._barred_brokers(row)
                usable = {racks[b] for b in available if b not in barred}
                if racks_now[n] > len(usable):
                    unsure = [b for b in partition.replicas if racks[b] is None]
                    why = f" (the rack of {words.named('broker', unsure)} is unknown)" if unsure else ""
                    raise self._refusal(
                        f"No legal plan for {partition.id}: it would go from {racks_now[n]} racks{why} to "
                        f"{len(usable)}. Add a broker in the rack that it loses, or pass --allow-fewer-racks.",
                        row,
                    )
                if not self._barred[rows].any():
                    break  # it is the policy that leaves this shape fewer racks


def _selected_topics(topics: list[str], request: Request) -> Bools:
    chosen, unmatched = select(topics, request.topics, request.exclude)
    wanted = (glob for glob in unmatched if glob in request.topics)
    require_matched(wanted, topics, " Patterns are globs, such as 'orders*'.")
    return chosen
