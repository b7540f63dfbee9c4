"""Whatever a test does through the API, nothing is printed, no thread fails, and no signal handler is installed."""

import logging
import signal
import threading

import pytest


@pytest.fixture(autouse=True)
def silence(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failures, installed, install = [], set(), signal.signal
    with monkeypatch.context() as patch:
        patch.setattr(threading, "excepthook", failures.append)
        patch.setattr(signal, "signal", lambda number, handler: installed.add(number) or install(number, handler))
        patch.setattr(logging.getLogger("rackwise"), "propagate", False)  # past pytest's handlers, as in a bare program
        yield
    assert (*capfd.readouterr(), failures) == ("", "", []) and installed <= {signal.SIGALRM}  # pytest-timeout's
