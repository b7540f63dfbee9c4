"""Reading which brokers are retired or demoted."""

from msgspec.structs import replace

from rackwise.control.roll.homes import HOMES, Homes
from rackwise.journal import Journal
from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.marks import MARKS, Marks, marked
from rackwise.model.snapshot import Snapshot


def with_marks(snapshot: Snapshot, journal: Journal) -> Snapshot:
    """By what the journal has last read. Marks that cannot be read are a warning."""
    marks, damage = glance_at_marks(journal)
    snapshot = marked(snapshot, marks)
    if warning := _warning(damage or journal.failure or journal.denied):
        return replace(snapshot, unknown=tuple(dict.fromkeys((*snapshot.unknown, warning))))
    return snapshot


def marks_warning(journal: Journal) -> str | None:
    return _warning(glance_at_marks(journal)[1] or journal.failure or journal.denied)


def never_seen(journal: Journal) -> str | None:
    """The same, but only if this process has not read marks that these credentials are meant to read."""
    record = journal.cluster_record
    return _warning(glance_at_marks(journal)[1] or (journal.failure if record and not record.exists else None))


def glance_at_marks(journal: Journal) -> tuple[Marks, str | None]:
    """With why they cannot be read, if they are damaged."""
    try:
        return journal.glance(MARKS, Marks) or Marks(), None
    except BadInput as error:
        return Marks(), str(error)


def displaced_by_a_roll(journal: Journal, snapshot: Snapshot) -> Homes:
    """For a warning. If they are damaged, the next roll says so."""
    try:
        return (journal.glance(HOMES, Homes) or Homes()).displaced(snapshot)
    except BadInput:
        return Homes()


def with_roll_warning(snapshot: Snapshot, journal: Journal) -> Snapshot:
    """A plan that is made now would take a roll's passing changes for the cluster's own layout."""
    if not (homes := displaced_by_a_roll(journal, snapshot)):
        return snapshot
    names = words.some([away.id for away in homes.partitions])
    warning = (
        f"A roll has yet to put back the replica lists of {names}. Plan after it has, or it leaves them as planned."
    )
    return replace(snapshot, unknown=(*snapshot.unknown, warning))


def _warning(why: str | None) -> str | None:
    return why and f"Brokers may be retired or demoted without it showing here: {why.rstrip('.')}."
