import re
import sys

import pytest

from rackwise.report import terminal

LONG = "word " * 13 + "and `rackwise cancel -b kafka1:9092` puts these back."
FOLDED = "word " * 13 + "and\n`rackwise cancel -b kafka1:9092` puts these back."
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ "


def test_text_from_a_cluster_cannot_drive_the_terminal(capsys):
    terminal.show(["rack \x1b[2J\r"])
    terminal.note("topic \x9b0m")
    assert capsys.readouterr() == ("rack \\x1b[2J\\x0d\n", "topic \\x9b0m\n")


def test_wrapping_keeps_flags_and_names_whole():
    lines = terminal.for_terminal(terminal.wrap("word " * 14 + "--allow-fewer-racks " + "x" * 90, hang="  "))
    assert lines == [("word " * 14).strip(), "  --allow-fewer-racks", "  " + "x" * 90]


@pytest.mark.parametrize("on_terminal", ["stdout", "stderr"])
def test_each_stream_is_judged_by_itself(capsys, monkeypatch, on_terminal):
    monkeypatch.setattr(getattr(sys, on_terminal), "isatty", lambda: True)
    terminal.Results(as_json=False).say(LONG)
    terminal.warn(LONG)
    expected = (FOLDED, LONG) if on_terminal == "stdout" else (LONG, FOLDED)
    assert capsys.readouterr() == tuple(f"{text}\n" for text in expected)


def test_a_command_longer_than_a_line_stays_whole():
    command = f"`rackwise cancel {'--snapshot file ' * 6}--yes`"
    assert terminal.for_terminal(terminal.wrap(f"Run {command} now.")) == ["Run", command, "now."]


def test_a_sentence_wrapped_twice_keeps_its_hanging_indent():
    (once,) = terminal.wrap(LONG, hang="   ")
    assert terminal.for_terminal(terminal.wrap(once))[1].startswith("   `rackwise")


def test_a_sentence_is_one_line_of_a_log_whatever_it_quotes(capsys):
    terminal.warn("The broker said: no\nrackwise: really", "")
    assert capsys.readouterr().err == "The broker said: no rackwise: really\n"


def test_only_progress_carries_the_time_and_only_off_a_terminal(capsys, monkeypatch):
    terminal.note_progress(*terminal.wrap(LONG))
    terminal.Results(as_json=True).say("Done.")
    assert re.fullmatch(TIME + re.escape(f"{LONG}\nDone.\n"), capsys.readouterr().err)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    terminal.note_progress(*terminal.wrap(LONG))
    assert capsys.readouterr().err == f"{FOLDED}\n"


def test_columns_line_up_without_trailing_space():
    assert terminal.columns([["id", "rack"], ["100", "a"]], "><") == [" id  rack", "100  a"]


def test_a_bar_never_overflows():
    assert [terminal.bar(value, 10, 4) for value in (0, 5, 30)] == ["", "##", "####"]
    assert terminal.bar(0, 0, 4) == ""
