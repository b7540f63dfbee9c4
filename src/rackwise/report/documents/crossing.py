"""How much of a plan crosses racks, under the key `cross_rack` of whatever shows one."""

from msgspec import Struct

from rackwise.model.crossing import Copied, Crossing


class Moved(Struct, frozen=True, kw_only=True):
    moves: int
    bytes: int | None  # None if a size is unknown


class CrossRack(Struct, frozen=True, kw_only=True):
    """Either is None if it turns on a rack, a leader or an ISR that is unknown."""

    from_leader: Moved | None  # when each new replica copies from today's leader
    in_rack: Moved | None  # what still crosses under --copy-in-rack


def crossing_document(crossing: Crossing) -> CrossRack:
    return CrossRack(from_leader=_moved(crossing.from_leader), in_rack=_moved(crossing.in_rack))


def _moved(part: Copied | None) -> Moved | None:
    return None if part is None else Moved(moves=part.copies, bytes=part.bytes)
