"""A run's own entry in the journal, which `status` and `history` show."""

import os
import secrets
import socket
from collections import deque
from contextlib import suppress

from msgspec.structs import replace

from rackwise.cluster.identity import user_name
from rackwise.control.operation import Operation
from rackwise.journal import Journal
from rackwise.model.errors import BadInput, JournalUnwritable
from rackwise.model.run import Claim, Outcome, Run, Tally

RUNS = "run-"  # how their names in the journal begin
KEPT_RUNS = 100
BEAT_SECONDS = 5.0
SPEED_SECONDS = 120.0  # throttled copies come in bursts, so speed is measured over a while


def recorded_runs(journal: Journal) -> list[Run]:
    """The newest first. One that is damaged is left out, as nothing is decided from it."""
    runs = []
    for name in journal.names(RUNS):
        with suppress(BadInput):
            if run := journal.glance(name, Run):
                runs.append(run)
    return sorted(runs, key=lambda run: run.began)[::-1]


class RunLog:
    def __init__(
        self, journal: Journal, command: str, summary: str, subject: str | None, claim: Claim, now: float
    ) -> None:
        self._journal, self._opened = journal, False
        self._samples: deque[tuple[float, Tally]] = deque()
        self.run = Run(
            id=secrets.token_hex(6),
            command=command,
            summary=summary,
            subject=subject,
            claim=claim,
            user=user_name(),
            host=socket.gethostname(),
            pid=os.getpid(),
            began=now,
            updated=now,
        )

    def open(self, now: float) -> None:
        """Enter this run, and close the entries of those that it displaces. It may be called again."""
        for earlier in recorded_runs(self._journal):
            if earlier.outcome is None and earlier.id != self.run.id and self.run.claim.displaces(earlier.claim):
                self._write(replace(earlier, outcome=Outcome.TAKEN_OVER, speed=None, seconds_left=None))
        for name in self._journal.local.names(RUNS) if self._journal.claimed else ():
            with suppress(JournalUnwritable, BadInput):
                self._journal.upload(name, keep_local=False)
        with suppress(JournalUnwritable):
            self._journal.trim(RUNS, KEPT_RUNS - 1, also_local=True)
        self._opened, self.run = True, replace(self.run, updated=now)
        self._write(self.run)

    def beat(self, operation: Operation, now: float) -> None:
        """Record how far it has come, now and then, and at once when it has begun or its throttle has changed."""
        if not self._opened:
            return
        tally, last = operation.tally, self.run.tally
        if (tally.throttle, tally.unit, tally.total) != (last.throttle, last.unit, last.total):
            self._samples.clear()
        elif now - self.run.updated < BEAT_SECONDS:
            return
        self._samples.append((now, tally))
        while tally.bytes and len(self._samples) > 1 and now - self._samples[1][0] >= SPEED_SECONDS:
            self._samples.popleft()
        speed, seconds_left = self._pace(now, tally)
        self.run = replace(self.run, updated=now, tally=tally, speed=speed, seconds_left=seconds_left)
        self._write(self.run)

    def close(self, operation: Operation | None, outcome: Outcome, now: float) -> None:
        if self._opened:
            tally = operation.tally if operation else self.run.tally
            self._write(replace(self.run, updated=now, tally=tally, outcome=outcome, speed=None, seconds_left=None))

    def _pace(self, now: float, tally: Tally) -> tuple[int | None, int | None]:
        """Bytes a second, and seconds left: from the bytes of late if it copies any, else from all that is done."""
        then, earlier = self._samples[0]
        if not tally.bytes and len(self._samples) > 1:
            self._samples.pop()  # only the first is needed
        if now <= then:
            return None, None
        if tally.bytes:
            speed = max(tally.copied - earlier.copied, 0) / (now - then)
            return round(speed), round((tally.bytes - tally.copied) / speed) if speed else None
        done = tally.done - earlier.done
        return None, round((tally.total - tally.done) * (now - then) / done) if done > 0 else None

    def _write(self, run: Run) -> None:
        """No run fails for the sake of its history."""
        with suppress(JournalUnwritable, BadInput):
            self._journal.write(RUNS + run.id, run, keep_local=False)
