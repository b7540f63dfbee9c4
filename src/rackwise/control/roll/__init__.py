"""A rolling restart. The method is at the top of `steps`."""

from rackwise.control.roll.state import IDLE_SECONDS, ROLL, RollOptions, RollRecord
from rackwise.control.roll.steps import Roll

__all__ = ["IDLE_SECONDS", "ROLL", "Roll", "RollOptions", "RollRecord"]
