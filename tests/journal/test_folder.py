import stat

import pytest
from msgspec import Struct

from rackwise.cluster.clock import WallClock
from rackwise.journal import Journal
from rackwise.journal.folder import Folder
from rackwise.journal.memory import Memory
from rackwise.model.errors import BadInput, Refused, Unfinished
from tests.support.simulating import local_journal


class Note(Struct):
    nodes: tuple[int, ...]


@pytest.fixture(params=["file", "memory"])
def journal(request):
    return local_journal("one") if request.param == "file" else Journal(Memory(), WallClock())


def test_a_document_reads_back_until_it_is_removed(journal):
    assert journal.read("roll", Note) is None
    journal.write("roll", Note((1, 2)))
    assert journal.read("roll", Note) == Note((1, 2))
    journal.write("roll", None)
    journal.write("roll", None)
    assert journal.read("roll", Note) is None


def test_each_cluster_has_a_private_journal_of_its_own():
    local_journal("../one").write("roll", Note((1,)))
    assert local_journal("two").read("roll", Note) is None
    folder = Folder("../one").path
    assert folder.parent == Folder("two").path.parent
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
    journal = local_journal("one")
    journal.write("roll", Note(()))
    (journal.local.path / "roll.json").write_text(content)
    with pytest.raises(BadInput, match=said):
        journal.read("roll", Note)


def test_a_second_command_on_the_same_cluster_is_refused_by_name():
    with Folder("one").locked("roll"), Folder("two").locked("apply"):
        second = Folder("one").locked("apply")
        with pytest.raises(Refused, match=r"`rackwise roll` \(process \d+\) is already changing"):
            second.__enter__()
    with Folder("one").locked("apply"):
        pass


def test_an_unwritable_journal_says_where_else_it_can_go(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RACKWISE_STATE_DIR", str(tmp_path / "file"))
    with pytest.raises(Unfinished, match="RACKWISE_STATE_DIR"):
        local_journal("one").write("roll", Note(()))
