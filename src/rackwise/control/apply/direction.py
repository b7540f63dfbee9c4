"""Which way a run of moves goes: forward to a plan's targets, back to its origins, or to a stop.

Each direction answers the same few questions, so that the steps need not know which one they serve.
"""

from rackwise.control.apply.flight import LAG_SECONDS, Flight, Position, arrived
from rackwise.model.snapshot import Partition, Replicas

RECANCEL_SECONDS = 0.2


class Direction:
    """The answers for a run that cancels nothing."""

    shortfall = "Not every move was made."
    yields_to_other_tools = True  # when something else moves one of its partitions, it starts nothing more
    leaves_moves_going = False  # if so, it is no shortfall that their throttles stay

    def cancels(self, partition: Partition, target: Replicas) -> bool:
        """Whether the way to this target is to cancel the move that is in flight."""
        return False

    def position(self, flight: Flight, partition: Partition) -> Position:
        move = flight.move
        if partition.moving:
            if partition.target == move.target:
                return Position.MOVING
            return Position.TO_CANCEL if self.cancels(partition, move.target) else Position.ELSEWHERE
        if partition.replicas == move.target:
            return Position.ARRIVED if arrived(partition, move.target, move.log_dirs) else Position.BETWEEN_DIRS
        at_start = set(partition.replicas) in (set(move.origin), set(move.target))
        return Position.AT_START if at_start else Position.ELSEWHERE

    def in_journal(self, flight: Flight) -> bool:
        return flight.sent

    def sees_through(self, flight: Flight) -> bool:
        """Whether a move that is waiting goes on, though the run has been told to stop."""
        return False

    def seconds_before_resending(self, flight: Flight, position: Position) -> float:
        return LAG_SECONDS


class Forward(Direction):
    pass


class Back(Direction):
    """A cancelled move leaves its replicas in the wrong order, so a reorder follows each cancel."""

    yields_to_other_tools = False

    def cancels(self, partition: Partition, target: Replicas) -> bool:
        return set(partition.origin) == set(target)

    def in_journal(self, flight: Flight) -> bool:
        return True  # between the cancel and the reorder, only the journal knows the order

    def sees_through(self, flight: Flight) -> bool:
        return flight.started and not flight.move.adding

    def seconds_before_resending(self, flight: Flight, position: Position) -> float:
        cancelled = position in (Position.AT_START, Position.COPY_TO_STOP) and not flight.move.adding
        return RECANCEL_SECONDS if cancelled else LAG_SECONDS


class Stop(Back):
    """Back, but only for what is in flight."""

    shortfall = "Not every move was cancelled."
    leaves_moves_going = True

    def position(self, flight: Flight, partition: Partition) -> Position:
        """A copy to another log dir goes on until its broker is told to stay."""
        found = super().position(flight, partition)
        untold = flight.move.log_dirs and not flight.dirs_taken
        return Position.COPY_TO_STOP if found is Position.ARRIVED and untold else found
