"""How much of a plan crosses racks, in the same words wherever a plan is shown."""

from collections.abc import Iterator

from rackwise.model import words
from rackwise.model.crossing import Copied, Crossing

_WORTH_SUGGESTING = 0.1  # of all that is copied


def crossing_sentences(crossing: Crossing, copy_in_rack: bool = False, flag: str = "--copy-in-rack") -> Iterator[str]:
    """Nothing, if nothing is copied or racks are unknown. `flag` is how to ask for copies in the rack."""
    total, plain, in_rack = crossing.total, crossing.from_leader, crossing.in_rack
    if not total.copies or (crosses := in_rack if copy_in_rack else plain) is None:
        return

    def weight(part: Copied) -> int:
        return (part.bytes or 0) if total.bytes else part.copies

    def amount(part: Copied) -> str:
        if not weight(part):
            return "none"
        return words.size(weight(part)) if total.bytes else f"{part.copies:,}"

    whole = amount(total) if total.bytes else words.count(total.copies, "move")
    sentence = f"Across racks: {amount(crosses)} of {whole}"
    saved = weight(plain) - weight(in_rack) if plain and in_rack else 0
    if not (plain and in_rack and saved):
        yield f"{sentence}."
    elif copy_in_rack:
        yield f"{sentence}, against {amount(plain)} without {flag}."
    elif saved >= _WORTH_SUGGESTING * weight(total):
        yield f"{sentence}. Use {flag} to cut that to {amount(in_rack)}."
    else:
        yield f"{sentence}, or {amount(in_rack)} with {flag}."
