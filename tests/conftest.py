"""What every test gets: a home of its own, seeded properties, and the command line."""

import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.command import Command

pytest_plugins = ["tests.support.needs", "tests.support.live", "tests.support.stage", "tests.support.simulating"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected lasts for the whole session, so the garbage collector is spared from going through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test reads the user's contexts or variables, or writes to the user's journals."""
    for name in [name for name in os.environ if name.startswith(("RACKWISE_", "TOPICMAPPR_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("RACKWISE_TRACEBACK", "1")


@pytest.fixture(autouse=True)
def own_signals():
    """Even under nohup or in the background, a test and its processes start with SIGHUP and SIGINT as usual."""
    usual = {signal.SIGHUP: signal.SIG_DFL, signal.SIGINT: signal.default_int_handler}
    earlier = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    for number, handler in earlier.items():
        signal.signal(number, handler)


@pytest.fixture
def rackwise(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder: `rackwise("status", "--snapshot", path).out`.

    What a command prints only when it takes long is put off, so that a busy machine changes no output.
    """
    for name in ("report.silence.PATIENCE", "report.moves.SHORT_REHEARSAL", "cli.several.GRACE"):
        monkeypatch.setattr(f"rackwise.{name}_SECONDS", 3600)
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
