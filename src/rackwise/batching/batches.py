"""The fewest safe batches in which to restart some nodes.

Promise: every batch passes the rules in `safety.stopping` on this snapshot, taking the batches before it to be back in
sync. The answer comes with a number of batches that none can beat.

Method: the rules become limits on groups of nodes. A partition's in-sync replicas may lose what it has to spare, and
the caught-up voters what they have over a majority. Limits of one, which are nearly all of them, collapse into a matrix
of pairs. `colouring` does the rest.

Cost: one pass over the partitions. After that the work depends on the number of nodes alone.
"""

from collections.abc import Collection, Sequence
from itertools import combinations
from math import ceil
from typing import Literal

import numpy as np
from msgspec import Struct

from rackwise.batching.colouring import Groups, colour
from rackwise.model.errors import BadInput
from rackwise.model.obstacle import Blocked
from rackwise.model.record import record_rows
from rackwise.model.snapshot import Snapshot, require_whole
from rackwise.model.table import NONE, Bools, Ints
from rackwise.safety.quorum import active_controller, voters
from rackwise.safety.stopping import StopRules

Condition = Literal["disjoint", "min-isr"]
Batch = tuple[int, ...]


class Batches(Struct, frozen=True):
    batches: tuple[Batch, ...]
    lower_bound: int  # no roll of the nodes that are not blocked is shorter
    blocked: tuple[Blocked, ...]


def batches(
    snapshot: Snapshot,
    nodes: Collection[int] | None = None,
    *,
    max_batch: int | None = None,
    condition: Condition = "disjoint",
    canary: bool = True,
    force_nodes: Collection[int] = (),
    accept_unavailable: Collection[str] = (),
) -> Batches:
    """The fewest batches that restart these nodes (by default, all), with the active controller in the last.

    `max_batch` defaults to a third of the brokers. Under `disjoint`, no two nodes of a batch share a partition or both
    vote; `min-isr` asks only that each batch may stop. With `canary`, one broker goes first, alone. A partial snapshot
    raises BadInput.
    """
    if condition not in ("disjoint", "min-isr"):
        raise BadInput(f"There is no condition {condition!r}. Use 'disjoint' or 'min-isr'.")
    if max_batch is not None and max_batch < 1:
        raise BadInput("A batch holds at least one node. Raise max_batch.")
    require_whole(snapshot, "what may stop")
    rules = StopRules(snapshot, force_nodes, accept_unavailable)
    chosen = rollable(snapshot) if nodes is None else nodes
    rules.require_known(chosen)
    return fewest_batches(rules, chosen, max_batch or default_cap(snapshot), condition, canary)


def retired(snapshot: Snapshot) -> frozenset[int]:
    """Brokers that are down and hold nothing but the record. Kafka lists them until somebody unregisters them.

    One that is listed as running and does not answer has not been retired: it hangs.
    """
    table = snapshot.table
    down = snapshot.down - voters(snapshot) - snapshot.silent
    held = table.replicas[~record_rows(table)] if down else table.replicas
    return frozenset(b for b in down if not (held == table.broker_index[b]).any())


def rollable(snapshot: Snapshot) -> frozenset[int]:
    """The nodes that a roll of the whole cluster restarts."""
    return frozenset(snapshot.table.broker_index).union(voters(snapshot)) - retired(snapshot)


def broker_count(snapshot: Snapshot) -> int:
    """How many brokers there are, not counting retired ones."""
    return len(snapshot.table.brokers) - len(retired(snapshot))


def default_cap(snapshot: Snapshot) -> int:
    """The most nodes in one batch, unless the operator says otherwise: a third of the brokers, rounded up."""
    return max(1, ceil(broker_count(snapshot) / 3))


def fewest_batches(
    rules: StopRules, nodes: Collection[int], cap: int, condition: Condition, canary: bool, keep: Sequence[Batch] = ()
) -> Batches:
    """Batches of at most `cap` nodes.

    `keep` is an earlier answer, which stands while it is still safe and nothing shorter is found.
    """
    blocked = rules.blocked(nodes)
    unblocked = sorted(set(nodes).difference(blocked))
    index = {node: n for n, node in enumerate(unblocked)}
    apart, groups = _conflicts(rules, unblocked, condition)
    canaries = canaries_among(rules, unblocked) if canary else []
    found, bound = colour(apart, groups, cap, canaries=[index[node] for node in canaries])

    kept = [batch for earlier in keep if (batch := [index[node] for node in earlier if node in index])]
    if (
        0 < len(kept) <= len(found)
        and sum(map(len, kept)) == len(unblocked)
        and (not canaries or (len(kept[0]) == 1 and unblocked[kept[0][0]] in canaries))
        and all(len(batch) <= cap and _is_legal(batch, apart, groups) for batch in kept)
    ):
        found = kept

    named = [tuple(unblocked[n] for n in batch) for batch in found]
    # A canary stays first. Brokers go before dedicated controllers, and the active controller goes last.
    first, active = 1 if canaries else 0, active_controller(rules.snapshot)
    named[first:] = sorted(named[first:], key=lambda batch: (active in batch, batch[0] not in rules.brokers, batch))
    return Batches(tuple(named), bound, tuple(blocked.values()))


def canaries_among(rules: StopRules, nodes: Sequence[int]) -> list[int]:
    """The brokers that could go first, with those that are up and do not vote ahead of the others."""
    active = active_controller(rules.snapshot)
    brokers = [node for node in nodes if node in rules.brokers and node != active]
    return sorted(brokers, key=lambda node: (node in rules.snapshot.down, node in rules.voters))


def voters_apart(rules: StopRules, nodes: Sequence[int], condition: Condition) -> Bools:
    """For each pair of these nodes: whether the quorum forbids them to be in one batch."""
    votes, caught_up = np.isin(nodes, list(rules.voters)), np.isin(nodes, list(rules.caught_up))
    alone = votes & (rules.small_quorum | ~np.isin(nodes, list(rules.brokers)))
    one_at_a_time = votes if condition == "disjoint" else caught_up & (len(rules.caught_up) - rules.majority == 1)
    return np.asarray(alone[:, None] | alone | one_at_a_time[:, None] & one_at_a_time)


def _conflicts(rules: StopRules, nodes: Sequence[int], condition: Condition) -> tuple[Bools, Groups]:
    """The pairs that may not be down together, and the groups that may lose two or more, by position in `nodes`."""
    table, index = rules.table, {node: n for n, node in enumerate(nodes)}
    position = np.array([*(index.get(broker, NONE) for broker in table.brokers.tolist()), NONE], np.int32)
    members = position[table.replicas]
    members[~rules.counted] = NONE
    if condition == "disjoint":
        exclusive, groups = members, Groups(members[:0], rules.spare[:0])
    else:
        members = np.where(table.in_sync, members, NONE)
        binding = (rules.spare > 1) & ((members != NONE).sum(axis=1) > rules.spare)
        exclusive, groups = members[rules.spare == 1], _distinct_groups(members[binding], rules.spare[binding])
        voting = [index[node] for node in sorted(rules.caught_up) if node in index]
        if 1 < (spare := len(rules.caught_up) - rules.majority) < len(voting):
            groups = _with_group(groups, voting, spare)

    shared = np.zeros((len(nodes) + 1, len(nodes) + 1), np.bool_)  # NONE lands in the extra row and column
    for left, right in combinations(exclusive.T, 2):
        shared[left, right] = True
    return (shared | shared.T)[:-1, :-1] | voters_apart(rules, nodes, condition), groups


def _distinct_groups(members: Ints, limits: Ints) -> Groups:
    rows = np.column_stack([np.sort(members, axis=1), limits.astype(np.int32)])
    rows = rows[np.lexsort(rows.T.astype(np.int16) if rows.max(initial=0) < 2**15 else rows.T)]
    rows = rows[np.diff(rows, axis=0, prepend=NONE - 1).any(axis=1)]
    return Groups(rows[:, :-1], rows[:, -1])


def _with_group(groups: Groups, nodes: Sequence[int], limit: int) -> Groups:
    count, width = groups.members.shape
    members = np.full((count + 1, max(width, len(nodes))), NONE, np.int32)
    members[:count, :width], members[count, : len(nodes)] = groups.members, nodes
    return Groups(members, np.append(groups.limits, limit))


def _is_legal(batch: Sequence[int], apart: Bools, groups: Groups) -> bool:
    crowded = np.isin(groups.members, batch).sum(axis=1) > groups.limits
    return not crowded.any() and not np.triu(apart[np.ix_(batch, batch)], 1).any()
