"""What a roll has yet to put back."""

from rackwise.control.roll.homes import Homes
from rackwise.model import words


def still_away(homes: Homes) -> str:
    """A clause, for homes that are not empty."""
    parts = {"on other brokers": homes.relocated, "with another preferred leader": homes.reordered}
    return " and ".join(f"{words.some([a.id for a in each])} {how}" for how, each in parts.items() if each)


def left_away(homes: Homes) -> str:
    return (
        f"The roll leaves {still_away(homes)}. Run it again to finish, or `rackwise roll --abandon` to put that back "
        "and restart nothing more."
    )
