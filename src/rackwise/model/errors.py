"""The three ways in which a command ends badly. `cli.main` turns them into exit statuses.

A message is one line for an operator: what is wrong, where, and what to do. It never holds a secret.
"""


class RackwiseError(Exception):
    """Anything that rackwise reports without a traceback."""

    result: object = None  # for a Python program: how far the run came, if one had begun


class Refused(RackwiseError):
    """The answer is no, and nothing was changed."""


class BadInput(RackwiseError):
    """A file, flag or argument is wrong, or lacks something that the command needs."""


class Unfinished(RackwiseError):
    """The command could not finish."""


class Unreachable(Unfinished):
    """The cluster did not answer in time. A request that ended this way may still have been carried out."""


class NoController(Unreachable):
    """A broker answers for itself, but gets no answer from the controller."""


class NotSent(Unreachable):
    """A request was held back at the last moment, so it has certainly not been carried out."""


class TakenOver(Unfinished):
    """A later run has claimed the record, so this one may change nothing more."""


class Denied(Unfinished):
    """The credentials were not accepted, or do not allow a call. The message names the missing ACL."""


class Unsupported(Unfinished):
    """This cluster does not offer a call."""


class JournalUnwritable(Unfinished):
    """No change is made that the journal cannot hold."""


class Interrupted(RackwiseError):
    """A signal ended the command before its work was done."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal
