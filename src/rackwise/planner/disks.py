"""Disks in a plan: how full they may get, and the search that evens them.

Evening bytes is bin packing, so this is not exact. Bytes flow in bulk first, then the last few partitions are traded,
and the result is reported beside a bound that no plan can beat.
"""

from fractions import Fraction
from math import floor

import numpy as np

from rackwise.model import words
from rackwise.model.errors import BadInput, Refused
from rackwise.model.snapshot import LARGEST_SIZE
from rackwise.model.table import NONE, Ints
from rackwise.planner.exchange import AT_ANY_PRICE, THRIFTY, Exchange
from rackwise.planner.layout import Layout, absent, per_broker
from rackwise.planner.problem import Problem
from rackwise.planner.shares import UNLIMITED, Target, fair_shares, target
from rackwise.planner.transfer import ANY_COST, FREE, Transfer

NEAR_ENOUGH = 1.002  # times the bound, at which copying less is no longer worth the search


class Disks:
    """Each array has an entry for each broker. `total` is NONE where it is unknown."""

    def __init__(self, problem: Problem) -> None:
        self.problem, table = problem, problem.table
        listed = [problem.snapshot.broker.get(b) for b in problem.index]
        self.total = np.array(
            [min(b.total_bytes, LARGEST_SIZE) if b and b.total_bytes else NONE for b in listed], np.int64
        )
        free = np.array(
            [NONE if b is None or b.free_bytes is None else min(b.free_bytes, LARGEST_SIZE) for b in listed], np.int64
        )
        self.before = per_broker(problem.origin, len(listed), problem.size)
        now = self.before
        if table.moving.any():
            now = per_broker(np.where(table.adding, NONE, table.replicas), len(listed), problem.size)
        self.other = np.where((self.total != NONE) & (free != NONE), np.maximum(self.total - free - now, 0), 0)
        limit = Fraction(str(problem.request.max_disk)) / 100
        most = np.array([floor(total * limit) for total in self.total.tolist()], np.int64)
        self.ceiling = np.where(self.total == NONE, UNLIMITED, most - self.other)

    def target(self) -> Target:
        """In bytes of logs: the band of the whole disk, less what else is on it."""
        problem, usable = self.problem, self.problem.available
        unknown = usable & (self.total == NONE)
        if unknown.any() and (usable & ~unknown).any():
            raise BadInput(
                f"The disk of {words.named('broker', problem.ids(unknown))} is unknown. Add total_bytes to the "
                "snapshot, or leave the broker out with --brokers."
            )
        fixed = per_broker(problem.held_sets, len(usable), problem.size) + self.other
        brokers = problem.ids(usable)
        pairs = zip(problem.shapes, problem.rows_of_shape, strict=True)
        shares = fair_shares(
            {shape: int(problem.size[rows].sum()) for shape, rows in pairs},
            dict(zip(brokers, fixed[usable].tolist(), strict=True)),
            None if unknown.any() else dict(zip(brokers, self.total[usable].tolist(), strict=True)),
        )
        whole = target(shares, problem.index, problem.request.tolerance)
        return Target(*(np.maximum(each - self.other, 0) for each in whole))


def even_disks(layout: Layout, topic: Ints, disks: Target, counts: Target | None, bound: int) -> None:
    transfer, exchange = Transfer(layout, topic), Exchange(layout, layout.size, disks, counts)
    reachable = _under_ceilings(layout, disks)
    transfer.even_bytes(reachable, counts)
    for _ in range(3 if counts else 0):
        if counts and counts.miss(layout.count).any():
            transfer.even_counts(counts, ANY_COST)
            transfer.even_bytes(reachable, counts)
    if counts:
        transfer.even_counts(counts, ANY_COST)
    exchange.mend(THRIFTY)
    if exchange.outside():
        # Small partitions can close a small gap, but only if it closes is that worth any number of bytes.
        mark = layout.mark()
        exchange.mend(AT_ANY_PRICE)
        if exchange.outside():
            layout.undo(mark)
    if not exchange.outside():
        exchange.trim(bound * NEAR_ENOUGH)


def _under_ceilings(layout: Layout, disks: Target) -> Target:
    most = np.maximum(layout.ceiling, layout.load - layout.gained)
    return Target(*(np.minimum(each, most) for each in disks))


def fit_disks(problem: Problem, layout: Layout, counts: Target | None) -> None:
    """Take copies off the disks that they would fill, then bring counts as near their bands as the disks allow."""
    if not layout.overflow().any():
        return
    transfer = Transfer(layout, problem.table.topic)
    most = np.maximum(layout.ceiling, layout.load - layout.gained).clip(0, int(layout.load.sum()))
    transfer.even_bytes(Target(np.zeros_like(most), most, most), limits=FREE)
    _send_home(layout)
    Exchange(layout, np.ones_like(layout.size), None, None).mend(AT_ANY_PRICE)
    if counts:
        transfer.even_counts(counts, ANY_COST)
    for broker in np.flatnonzero(layout.overflow())[:1].tolist():
        gains = (layout.sets == broker) & absent(layout.sets, layout.origin)
        row = int(np.where(gains.any(axis=1) & problem.illegal, layout.size + 1, 0).argmax())
        raise Refused(
            f"Found no legal plan for {problem.table.row(row).id}: broker {problem.table.brokers[broker]} would pass "
            f"--max-disk {problem.request.max_disk:g}% by {words.size(int(layout.overflow()[broker]))}, and no other "
            "broker that may take it has room. Add a broker, free some space, or raise --max-disk."
        )


def _send_home(layout: Layout) -> None:
    """Undo the optional copies to a disk that is still too full, largest first."""
    for _ in range(layout.brokers):
        mark = layout.mark()
        for broker in np.flatnonzero(layout.overflow()).tolist():
            slots, homes = layout.homeward(broker)
            for n in np.argsort(-layout.sizes(slots), kind="stable").tolist():
                slot, home = slots[n : n + 1], int(homes[n])
                there = layout.sets.flat[slot[0]] == broker and layout.new[slot[0]]
                if there and layout.overflow()[broker] and layout.permits(slot, broker, home).all():
                    layout.move(slot, broker, home)
        if layout.mark() == mark:
            return
