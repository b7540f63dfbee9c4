"""The commands' errors, as a program meets them."""

from rackwise.model.errors import Interrupted, RackwiseError, Unfinished


class Stopped(Unfinished):
    """The run ended short of its goal because `stop` was called. A Ctrl-C is still a KeyboardInterrupt."""


def for_a_program(error: BaseException, result: object) -> BaseException:
    """The error with which a run ended, and how far the run had come."""
    if isinstance(error, Interrupted):
        error = Stopped(str(error))
    if isinstance(error, RackwiseError):
        error.result = result
    return error
