import io

import pytest

from rackwise.cli.options import confirm
from rackwise.model.errors import BadInput, Refused


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_without_a_terminal_only_yes_goes_ahead(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    confirm("Move?", yes=True)
    with pytest.raises(BadInput, match="--yes"):
        confirm("Move?", yes=False)


@pytest.mark.parametrize("answer", ["y\n", " Yes\n"])
def test_the_question_goes_to_standard_error(monkeypatch, capsys, answer):
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    confirm("Move?", yes=False)
    assert capsys.readouterr() == ("", "Move? [y/N] ")


@pytest.mark.parametrize("answer", ["", "\n", "n\n", "yy\n"])
def test_any_other_answer_is_a_no(monkeypatch, answer):
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    with pytest.raises(Refused):
        confirm("Move?", yes=False)
