import stat

import pytest
from msgspec import Struct

from rackwise.formats.journal import FileJournal, MemoryJournal
from rackwise.model.errors import BadInput, Refused, Unfinished


class Note(Struct):
    nodes: tuple[int, ...]


@pytest.fixture(params=["file", "memory"])
def journal(request):
    return FileJournal("one") if request.param == "file" else MemoryJournal()


def test_a_document_reads_back_until_it_is_removed(journal):
    assert journal.read("roll", Note) is None
    journal.record("roll", Note((1, 2)))
    assert journal.read("roll", Note) == Note((1, 2))
    journal.record("roll", None)
    journal.record("roll", None)
    assert journal.read("roll", Note) is None


def test_each_cluster_has_a_private_journal_of_its_own():
    FileJournal("../one").record("roll", Note((1,)))
    assert FileJournal("two").read("roll", Note) is None
    folder = FileJournal("../one").folder
    assert folder.parent == FileJournal("two").folder.parent
    assert stat.S_IMODE((folder / "roll.json").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"format": 1, "docu', "Repair it"),
        ('{"format": 1, "document": {"nodes": "1"}}', "Repair it"),
        ('{"format": 2, "document": {}}', "newer rackwise"),
    ],
)
def test_a_journal_that_cannot_be_read_is_never_taken_as_empty(content, said):
    journal = FileJournal("one")
    journal.record("roll", Note(()))
    (journal.folder / "roll.json").write_text(content)
    with pytest.raises(BadInput, match=said):
        journal.read("roll", Note)


def test_a_second_command_on_the_same_cluster_is_refused_by_name():
    with FileJournal("one").locked("roll"), FileJournal("two").locked("apply"):
        second = FileJournal("one").locked("apply")
        with pytest.raises(Refused, match=r"`rackwise roll` \(process \d+\) is already changing"):
            second.__enter__()
    with FileJournal("one").locked("apply"):
        pass


def test_an_unwritable_journal_says_where_else_it_can_go(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RACKWISE_STATE_DIR", str(tmp_path / "file"))
    with pytest.raises(Unfinished, match="RACKWISE_STATE_DIR"):
        FileJournal("one").record("roll", Note(()))
