"""Carrying out moves, for `apply`, `cancel` and the repairs of `watch`. The method is at the top of `steps`."""

from rackwise.control.apply.steps import Moves

__all__ = ["Moves"]
