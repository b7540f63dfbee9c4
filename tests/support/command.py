"""Running the command line from a test."""

import json
import re
import sys
from contextlib import nullcontext
from typing import NamedTuple
from unittest.mock import patch

from rackwise.cli.main import run

PROGRAM = [sys.executable, "-m", "rackwise"]  # for a test that needs a process of its own


def without_waiting(err):
    """Standard error without the lines that a process adds when the machine is slow."""
    return re.sub(r"(?m)^.*; \w+ so far\.\n", "", err)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def prose(self):
        """Both streams without line breaks, to look for a sentence in."""
        return " ".join((self.out + " " + self.err).split())


class Command:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments, expect=0, terminal=False):
        """Run it and check its exit status, unless `expect` is None.

        With `terminal`, both streams get the lines that a terminal would: wrapped, and with no times. None is redrawn.
        """
        self.capsys.readouterr()
        with patch("rackwise.report.terminal.is_terminal", return_value=True) if terminal else nullcontext():
            ran = Ran(run([str(argument) for argument in arguments]), *self.capsys.readouterr())
        assert expect in (None, ran.status), f"exit {ran.status}, not {expect}:\n{ran.out}\n{ran.err}"
        return ran
