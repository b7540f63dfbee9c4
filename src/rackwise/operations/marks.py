"""Reading which brokers are retired or demoted."""

from msgspec.structs import replace

from rackwise.journal import Journal
from rackwise.model.errors import BadInput
from rackwise.model.marks import MARKS, Marks, marked
from rackwise.model.snapshot import Snapshot


def with_marks(snapshot: Snapshot, journal: Journal) -> Snapshot:
    """By what the journal has last read. Marks that cannot be read are a warning."""
    why = journal.failure or journal.denied
    try:
        snapshot = marked(snapshot, journal.glance(MARKS, Marks) or Marks())
    except BadInput as error:
        why = str(error)
    if why is None:
        return snapshot
    warning = f"Brokers may be retired or demoted without it showing here: {why.rstrip('.')}."
    return replace(snapshot, unknown=tuple(dict.fromkeys((*snapshot.unknown, warning))))
