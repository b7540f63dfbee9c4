"""What a command writes to a log, against what it shows on a terminal."""

import re
import sys

import rackwise as library
from tests.support.clusters import ring, saved, snapshot

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ ")


def test_a_roll_narrates_with_the_time_and_its_results_and_warnings_have_none(rackwise, tmp_path):
    roll = "roll", "--snapshot", saved(tmp_path / "s.json", snapshot("abc", {"t": ring([1, 2, 3], 3)})), "--yes"
    logged, shown = rackwise(*roll), rackwise(*roll, terminal=True)
    warning, *narrated = logged.err.splitlines()
    assert (
        warning.startswith("This is a rehearsal")
        and "Restarting node 1" in narrated[0]
        and all(map(TIME.match, narrated))
    )
    assert not TIME.search(logged.out + shown.out + shown.err)
    assert TIME.sub("", logged.prose) == shown.prose


def test_a_suggested_command_can_be_pasted_from_either(rackwise, tmp_path):
    status = "status", "--snapshot", saved(tmp_path / "s.json", snapshot("abca", {"t": [(1, 2, 3)]}, down=[2]))
    sentence = "Down: broker 2. If that is for good, `rackwise plan --remove 2` finds other brokers for the replicas.\n"
    assert sentence in rackwise(*status).out
    shown = rackwise(*status, terminal=True).out
    assert sentence not in shown and all(line.count("`") % 2 == 0 for line in shown.splitlines())


def test_python_gets_the_same_text_whatever_the_streams_are(capsys, monkeypatch, tmp_path):
    path = saved(tmp_path / "s.json", snapshot("abc", {"t": [(1, 2)]}))

    def text():
        with library.connect(snapshot=path) as cluster:
            return str(cluster.roll())

    piped = text()
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert text() == piped
    assert "is blocked" in piped and all(len(line) <= 80 for line in piped.splitlines() if "rackwise " not in line)
