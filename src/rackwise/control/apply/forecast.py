"""How long moves will take at a throttle, and the throttle that they need. `model.copy_time` has the reasoning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rackwise.model.copy_time import Copying, copy_time
from rackwise.model.moves import Limits, Move
from rackwise.model.snapshot import PartitionId
from rackwise.model.table import NONE, padded


class Forecast(NamedTuple):
    written: int  # bytes a second, by producers to the partitions that are copied
    needed: int  # the throttle at which every window gains on its writes
    busiest: PartitionId | None  # whose writes spend the most
    seconds: float | None  # at the highest throttle allowed; None with no throttle, or if some window never gains


def forecast(moves: Sequence[Move], limits: Limits) -> Forecast:
    """`moves` are in the order in which they go."""
    moves = [move for move in moves if move.adding or move.between_dirs]
    copying = Copying(
        source=np.array([NONE if move.source is None else move.source for move in moves], np.int64),
        adding=padded([move.adding for move in moves]),
        between_dirs=padded([move.between_dirs for move in moves]),
        bytes=np.array([move.bytes for move in moves], np.float64),
        inflow=np.array([move.inflow for move in moves], np.float64),
        followers=np.array([move.followers for move in moves], np.int64),
    )
    needed, seconds = copy_time(copying, limits)
    busiest = moves[int(np.argmax(copying.inflow * copying.followers))].id if needed else None
    return Forecast(sum(move.inflow for move in moves), needed, busiest, seconds)
