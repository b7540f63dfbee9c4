"""Signals that arrive together."""

import signal
from types import SimpleNamespace

import pytest

from rackwise.operations.signals import catching_signals


@pytest.mark.parametrize("second", [signal.SIGHUP, signal.SIGTERM], ids=["a second hangup", "a logout"])
def test_a_hangup_counts_once_when_its_handler_is_itself_interrupted(monkeypatch, second):
    signals, to_come = [], [second]

    def interrupted_clock():
        if to_come:
            signal.raise_signal(to_come.pop())
        return 0

    monkeypatch.setattr("rackwise.operations.signals.time", SimpleNamespace(monotonic=interrupted_clock))
    with catching_signals(signals):
        signal.raise_signal(signal.SIGHUP)
    assert (signals, to_come) == ([signal.SIGHUP], [])
