"""What `rackwise throttle --json` prints."""

from msgspec import Struct

from rackwise.report.documents.history import Run


class Throttled(Struct, frozen=True, kw_only=True):
    dry_run: bool
    changed: bool
    run: Run
