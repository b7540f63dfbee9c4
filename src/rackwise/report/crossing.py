"""How much of a plan crosses racks, in the same words wherever a plan is shown."""

from collections.abc import Iterator

from rackwise.model import words
from rackwise.model.crossing import Copied, Crossing

_WORTH_SUGGESTING = 0.1  # of all that is copied


def crossing_sentences(crossing: Crossing, copy_in_rack: bool = False, flag: str = "--copy-in-rack") -> Iterator[str]:
    """Nothing, if nothing is copied or racks are unknown. `flag` is how to ask for copies in the rack."""
    if parts := crossing_parts(crossing, copy_in_rack, flag):
        yield "Across racks: {} of {}".format(*parts)


def crossing_parts(
    crossing: Crossing, copy_in_rack: bool = False, flag: str = "--copy-in-rack"
) -> tuple[str, str] | None:
    """The amount that crosses; and the whole, with what the flag would change, as the end of a sentence."""
    total, plain, in_rack = crossing.total, crossing.from_leader, crossing.in_rack
    if not total.copies or (crosses := in_rack if copy_in_rack else plain) is None:
        return None

    def weight(part: Copied) -> int:
        return (part.bytes or 0) if total.bytes else part.copies

    def amount(part: Copied) -> str:
        if not weight(part):
            return "none"
        return words.size(weight(part)) if total.bytes else f"{part.copies:,}"

    whole = amount(total) if total.bytes else words.count(total.copies, "move")
    saved = weight(plain) - weight(in_rack) if plain and in_rack else 0
    if not (plain and in_rack and saved):
        ending = "."
    elif copy_in_rack:
        ending = f", against {amount(plain)} without {flag}."
    elif saved >= _WORTH_SUGGESTING * weight(total):
        ending = f". Use {flag} to cut that to {amount(in_rack)}."
    else:
        ending = f", or {amount(in_rack)} with {flag}."
    return amount(crosses), whole + ending
