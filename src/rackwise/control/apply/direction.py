"""Which way a run of moves goes: forward to a plan's targets, back to its origins, or to a stop.

Each direction answers the same few questions, so that the steps need not know which one they serve.
"""

from collections.abc import Collection

from msgspec.structs import replace

from rackwise.control.apply.flight import LAG_SECONDS, Flight, Position, copied_elsewhere, misplaced
from rackwise.control.apply.legs import ends_in_reach
from rackwise.model.moves import Move
from rackwise.model.plan import Change, listed_dirs
from rackwise.model.snapshot import Partition, Replicas

RECANCEL_SECONDS = 0.2


class Direction:
    """The answers for a run that cancels nothing."""

    shortfall = "Not every move was made."
    yields_to_other_tools = True  # when something else moves one of its partitions, it starts nothing more
    leaves_moves_going = False  # if so, it is no shortfall that their throttles stay
    cancels_moves = False
    stops_copies = False  # those to other log dirs than a move names

    def cancels(self, partition: Partition, target: Replicas) -> bool:
        """Whether the way to this target is to cancel the move that is in flight."""
        return False

    def turns_back(self, partition: Partition, target: Replicas) -> bool:
        """Whether a detour is undone to reach this target, rather than carried on."""
        return False

    def aimed_between(self, move: Move, ends: Change, partition: Partition) -> Move:
        """The move, given how far a look shows its detour to have come."""
        return move

    def aimed(self, move: Move, partition: Partition, down: Collection[int]) -> Move:
        """The move, given where a look shows its replicas to be."""
        return move

    def position(self, move: Move, partition: Partition, down: Collection[int]) -> Position:
        if partition.moving:
            if partition.target == move.target:
                return Position.MOVING
            return Position.TO_CANCEL if self.cancels(partition, move.target) else Position.ELSEWHERE
        if partition.replicas == move.target:
            if copied_elsewhere(move.named_dirs, partition):
                return Position.COPY_TO_STOP if self.stops_copies else Position.ELSEWHERE
            return Position.BETWEEN_DIRS if misplaced(move, partition, down) else Position.ARRIVED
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
    cancels_moves = True
    stops_copies = True

    def cancels(self, partition: Partition, target: Replicas) -> bool:
        return set(partition.origin) == set(target)

    def turns_back(self, partition: Partition, target: Replicas) -> bool:
        return set(partition.origin) >= set(target)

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

    def aimed_between(self, move: Move, ends: Change, partition: Partition) -> Move:
        """A copy may end before it is cancelled. Nothing is copied back, so the detour then goes to its other end."""
        if self.turns_back(partition, move.target):
            return move
        end = ends_in_reach(ends, partition)[0]
        return replace(move, origin=end, target=end, log_dirs=None)

    def aimed(self, move: Move, partition: Partition, down: Collection[int]) -> Move:
        """A copy between log dirs stops when its broker is told to stay, so a replica stays wherever it is by then."""
        stay = {b: path for b, path in move.named_dirs.items() if b in down}
        stay |= {b: partition.log_dir(b) for b in partition.copying if b in move.target}
        return replace(move, log_dirs=listed_dirs(move.target, stay))

    def position(self, move: Move, partition: Partition, down: Collection[int]) -> Position:
        """A broker that is down takes up its copy again when it is back."""
        found = super().position(move, partition, down)
        return Position.COPY_TO_STOP if found is Position.ARRIVED and move.log_dirs else found
