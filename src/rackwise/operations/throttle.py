"""`throttle`: change the pace of the run of moves that is in progress, whoever's it is.

It takes no lease and sets no config. It writes the new pace to the journal, and the run, which reads that at each step,
sets it. So there is still one writer of throttles, and one way back.
"""

from dataclasses import dataclass

from rackwise.control.lease import LeaseNeed
from rackwise.control.sequence import Bookkeeping
from rackwise.model.action import Record
from rackwise.model.errors import Interrupted, Refused, Unfinished
from rackwise.model.moves import PACE, Pace, Throttle
from rackwise.model.run import Run
from rackwise.operations.batches import ROLL_SUBJECT
from rackwise.operations.run_log import BEAT_SECONDS, RUNS, recorded_runs
from rackwise.operations.runnable import Runnable, Tell
from rackwise.operations.session import Session

TAKING_SECONDS, POLL_SECONDS = 30.0, 0.5


@dataclass(frozen=True)
class PreparedThrottle:
    session: Session
    target: Run
    subject: str
    throttle: Throttle | None

    @property
    def changes(self) -> bool:
        """A pace that the run has yet to take up must be overwritten too."""
        pace = self.session.journal.read(PACE, Pace)
        pending = pace is not None and pace.subject == self.subject and pace.throttle != self.throttle
        return pending or self.target.tally.throttle != self.throttle

    def run(self, tell: Tell) -> Run:
        """Returns the run once it shows the new throttle, or has ended."""
        if not self.changes:
            return self.target
        session, clock = self.session, self.session.cluster.clock
        runnable = Runnable(
            command="throttle",
            summary=f"to {self.throttle or 'none'}",
            begin=lambda: Bookkeeping((Record(PACE, Pace(self.subject, self.throttle)),)),
            documents={PACE: Pace},
            lease=LeaseNeed.NONE,
            creates_record=False,  # if there is none, the run is on this machine and reads the local journal
        )
        if error := session.run(runnable, tell).error():
            raise error
        deadline = clock.now() + TAKING_SECONDS
        while clock.now() < deadline and not session.signals:
            session.journal.read_on()
            run = session.journal.glance(RUNS + self.target.id, Run)
            if run and (run.outcome or run.tally.throttle == self.throttle):
                return run
            session.sleep(POLL_SECONDS)
        if session.signals:
            raise Interrupted("The new throttle is recorded, and the run has yet to take it up.", session.signals[0])
        command = self.target.command
        again = f"the same `rackwise {command}`" if command.startswith("broker ") else "`rackwise apply --resume`"
        if self.subject == ROLL_SUBJECT:
            again = f"the same `rackwise {command}`, with this as its --throttle,"
        raise Unfinished(
            f"The new throttle is recorded, but the run by {self.target.who} has not taken it up. If it has died, "
            f"{again} takes its place, at the new throttle."
        )


def _reports_again(session: Session, run: Run) -> bool:
    """A run looks silent if its machine's clock is behind ours."""
    session.sleep(3 * BEAT_SECONDS)
    session.journal.read_on()
    later = session.journal.glance(RUNS + run.id, Run)
    return later is not None and later.outcome is None and later.updated > run.updated


def prepare(session: Session, throttle: Throttle | None) -> PreparedThrottle:
    journal = session.journal
    session.read_journal()
    run = next((run for run in recorded_runs(journal) if run.subject and run.outcome is None), None)
    if run and run.subject and (run.alive(session.cluster.clock.now()) or _reports_again(session, run)):
        return PreparedThrottle(session, run, run.subject, throttle)
    if unknown := journal.failure or journal.denied:
        raise Unfinished(f"No run of moves is in progress on this machine, and the record cannot be read: {unknown}")
    raise Refused(
        "No run of moves is in progress, so nothing was changed. To take up one that has stopped, at another pace, use "
        "`rackwise apply --resume --throttle RATE`, or run the same `rackwise broker` command with --throttle."
    )
