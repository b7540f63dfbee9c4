"""Finalizing an upgrade: what is to be raised and whether it may be, and the operation that raises it."""

from rackwise.control.features.deciding import SCOPE, Finalization, Raise, finalization, min_isr_resources
from rackwise.control.features.steps import Finalize

__all__ = ["SCOPE", "Finalization", "Finalize", "Raise", "finalization", "min_isr_resources"]
