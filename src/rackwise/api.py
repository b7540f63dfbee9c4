"""What `import rackwise` offers. These names keep working in every later release."""

from rackwise.formats.snapshot import read_snapshot
from rackwise.model.errors import BadInput, RackwiseError, Refused, Unfinished
from rackwise.model.snapshot import Snapshot

__all__ = ["BadInput", "RackwiseError", "Refused", "Snapshot", "Unfinished", "read_snapshot"]
