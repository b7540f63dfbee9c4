"""What a later run must know: named documents, kept in a local folder and in the cluster's record.

`store` is the one interface, with `folder`, `record` and `memory` behind it. `combined` is the journal that a session
uses, which keeps a local store and the record in step.
"""

from rackwise.journal.combined import Journal

__all__ = ["Journal"]
