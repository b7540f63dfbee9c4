"""`apply` and `cancel`. The method is at the top of `steps`."""

from rackwise.control.apply.state import Apply
from rackwise.control.apply.steps import begin, step

__all__ = ["Apply", "begin", "step"]
