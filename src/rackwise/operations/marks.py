"""Reading which brokers are retired or demoted."""

from msgspec.structs import replace

from rackwise.journal import Journal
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


def _warning(why: str | None) -> str | None:
    return why and f"Brokers may be retired or demoted without it showing here: {why.rstrip('.')}."
