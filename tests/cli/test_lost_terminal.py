"""A process of its own, whose terminal hangs up or whose output cannot be written."""

import os
import pty
import signal
import subprocess

import pytest

from tests.support.clusters import saved, snapshot
from tests.support.command import PROGRAM, without_waiting
from tests.support.operating import reassignment

pytestmark = pytest.mark.slow


@pytest.fixture
def at(tmp_path):
    return ["--snapshot", str(saved(tmp_path / "s.json", snapshot("abc", {"t": [(1,)]})))]


@pytest.fixture
def apply(at, tmp_path):
    return [*PROGRAM, "apply", str(reassignment(tmp_path / "p.json", "t", (1, 2, 3))), *at]


@pytest.mark.parametrize(("flags", "status"), [(["--yes"], 0), (["--yes", "--json"], 0), (["--no-such-flag"], 2)])
def test_a_terminal_that_has_gone_changes_no_exit_status(apply, flags, status):
    master, terminal = pty.openpty()
    os.close(master)
    assert subprocess.run([*apply, *flags], stdin=terminal, stdout=terminal, stderr=terminal).returncode == status
    os.close(terminal)


@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", "2>/dev/full"])
def test_nor_does_a_closed_stream_or_a_full_log(apply, redirection):
    assert subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *apply, "--yes"]).returncode == 0


def test_a_result_that_cannot_be_written_is_exit_3(at):
    ran = subprocess.run(["sh", "-c", '"$@" >/dev/full', "sh", *PROGRAM, "snapshot", *at], capture_output=True)
    assert ran.returncode == 3
    said = without_waiting(ran.stderr.decode())
    assert said == "rackwise: Cannot write to standard output: No space left on device. Send it elsewhere.\n"


@pytest.mark.parametrize(("launcher", "status"), [([], 129), (["nohup"], 143)])
@pytest.mark.parametrize("waits_in", ["a question", "a run"])
def test_hangups_are_one_sigterm_and_none_under_nohup(apply, at, waits_in, launcher, status):
    command = apply if waits_in == "a question" else [*PROGRAM, "watch", *at, "--listen", "127.0.0.1:0"]
    master, terminal = pty.openpty()
    # nohup would take a terminal away from standard input, so it is handed over afterwards.
    with subprocess.Popen(
        [*launcher, "sh", "-c", f'exec "$@" <{os.ttyname(terminal)}', "sh", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        said = b""
        while b"[y/N]" not in said and b"Serving" not in said:
            said += (more := process.stderr.read1())
            assert more, said
        process.send_signal(signal.SIGHUP)
        while not launcher and process.poll() is None:
            process.send_signal(signal.SIGHUP)
        process.terminate()
        assert process.wait(60) == status
    os.close(master)
    os.close(terminal)
