"""`history`: who changed what, when, and how it ended."""

from dataclasses import dataclass

from rackwise.model.run import Run
from rackwise.operations.run_log import KEPT_RUNS, recorded_runs
from rackwise.operations.session import Session


@dataclass(frozen=True)
class History:
    runs: list[Run]  # the newest first
    now: float
    local_only: str | None = None  # why the runs of other machines are missing, unless that was asked for

    @property
    def open(self) -> list[Run]:
        """Those that have not ended, as far as anybody knows."""
        return [run for run in self.runs if run.outcome is None]


def history(session: Session) -> History:
    journal = session.journal
    journal.read_afresh()
    return History(recorded_runs(journal)[:KEPT_RUNS], session.cluster.clock.now(), journal.failure or journal.denied)
