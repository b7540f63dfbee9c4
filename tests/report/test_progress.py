"""Progress by the wall clock: of a rehearsal, and of any command that has gone quiet."""

import io
import json
import os
import re
import subprocess
import sys
from unittest.mock import patch

from rackwise.model.moves import Progress
from rackwise.report.moves import Narrator
from rackwise.report.silence import ERASE, Silence, watched
from rackwise.report.terminal import draw, note, show

TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z "
HALF_WAY = Progress(done=5, total=10, moving=2, held=0, copied=1024, bytes=2048, elapsed=3600, rate=None)


class Screen(io.TextIOWrapper):
    """Both streams at once, with a clock."""

    def __init__(self, terminal):
        super().__init__(io.BytesIO(), "utf-8")
        self.terminal, self.time = terminal, 0.0

    def isatty(self):
        return self.terminal

    def now(self):
        return self.time

    def taken(self):
        self.flush()
        text = self.buffer.getvalue().decode()
        self.seek(0)
        self.truncate()
        return re.sub(TIME, "TIME ", text)


def on(screen):
    return patch.multiple(sys, stdout=screen, stderr=screen)


def heard(screen, action, *times):
    found = []
    for time in times:
        screen.time = time
        action()
        found.append(screen.taken())
    return found


def test_a_rehearsal_logs_by_the_wall_clock_and_a_short_one_not_at_all():
    with on(log := Screen(terminal=False)), Narrator(True, log.now) as narrator:
        line = "TIME 5 of 10 done, 2 moving; 1.0 KiB of 2.0 KiB\n"
        assert heard(log, lambda: narrator(HALF_WAY), 0, 2.9, 3, 32, 33) == ["", "", line, "", line]


def test_a_rehearsal_redraws_once_a_second_and_leaves_nothing_behind():
    with on(screen := Screen(terminal=True)):
        with Narrator(True, screen.now) as narrator:
            line = f"{ERASE}[#####     ] 5 of 10 done, 2 moving; 1.0 KiB of 2.0 KiB"
            assert heard(screen, lambda: narrator(HALF_WAY), 2, 3, 3.5, 4) == ["", line, "", line]
        assert screen.taken() == ERASE


def test_a_log_hears_of_a_silence_once_and_then_seldom():
    with on(log := Screen(terminal=False)), watched(quiet := Silence(False, log.now)):
        first, second = "TIME Working; 5s so far.\n", "TIME Working; 35s so far.\n"
        assert heard(log, quiet.tick, 4, 5, 34, 35) == ["", first, "", second]


def test_any_output_erases_the_line_and_begins_the_wait_anew():
    with on(screen := Screen(terminal=True)):
        with watched(quiet := Silence(False, screen.now)):
            assert heard(screen, quiet.tick, 5, 6) == [f"{ERASE}Working; {n}s so far." for n in (5, 6)]
            show(["A result."])
            assert screen.taken() == f"{ERASE}A result.\n"
            assert heard(screen, quiet.tick, 10, 11) == ["", f"{ERASE}Working; 11s so far."]
        assert screen.taken() == ERASE


def test_a_question_is_not_written_over():
    with on(screen := Screen(terminal=True)), watched(quiet := Silence(False, screen.now)):
        draw("Go ahead? [y/N] ")
        assert heard(screen, quiet.tick, 60) == ["Go ahead? [y/N] "]


def test_a_command_that_goes_on_may_be_quiet_once_it_has_spoken():
    with on(log := Screen(terminal=False)), watched(quiet := Silence(True, log.now)):
        assert heard(log, quiet.tick, 5) == ["TIME Working; 5s so far.\n"]
        note("Serving.")
        assert heard(log, quiet.tick, 3600) == ["Serving.\n"]


def test_a_run_that_tells_its_own_progress_is_left_to_it():
    with on(log := Screen(terminal=False)), watched(quiet := Silence(False, log.now)):
        Narrator(rehearsal=False)(HALF_WAY)
        log.taken()
        assert heard(log, quiet.tick, 31) == [""]


def test_the_work_is_named_while_the_command_is_busy_with_it(tmp_path):
    """The snapshot is a pipe, to which nothing is written until the command has said that it is reading."""
    os.mkfifo(pipe := tmp_path / "snapshot.json")
    impatient = "from rackwise.report import silence as s; s.PATIENCE_SECONDS = s.REPEAT_SECONDS = 0\n"
    program = f"{impatient}from rackwise.cli.main import main; main()"
    command = [sys.executable, "-c", program, "snapshot", "--snapshot", pipe]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        said = next(line for line in process.stderr if "a file" in line)
        pipe.write_text('{"partitions": [{"topic": "orders", "partition": 0, "replicas": [1]}]}')
        out, _ = process.communicate()
    assert re.fullmatch(TIME + r"Working through a file; \w+ so far\.\n", said)
    assert (process.returncode, json.loads(out)["partitions"][0]["topic"]) == (0, "orders")
