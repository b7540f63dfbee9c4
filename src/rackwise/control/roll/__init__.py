"""`roll`. The method is at the top of `steps`."""

from rackwise.control.roll.state import ROLL, Roll, RollOptions, RollRecord
from rackwise.control.roll.steps import begin, step

__all__ = ["ROLL", "Roll", "RollOptions", "RollRecord", "begin", "step"]
