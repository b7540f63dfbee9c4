"""What `rackwise history --json` prints, and a run as `status` and `throttle` print it."""

from datetime import UTC, datetime

from msgspec import Struct

from rackwise.model import run as model
from rackwise.operations import history as operation
from rackwise.report import runs


class Throttle(Struct, frozen=True, kw_only=True):
    """Bytes a second for each broker. The two differ where it is a range."""

    least: int
    most: int


class Run(Struct, frozen=True, kw_only=True):
    id: str
    command: str
    summary: str
    user: str
    host: str
    pid: int
    began: str  # UTC, in ISO 8601
    updated: str
    state: str  # running, silent, done, refused, unfinished, interrupted or taken over
    unit: str  # of `done` and `total`
    done: int
    total: int
    copied: int
    bytes: int
    bytes_per_second: int | None
    seconds_left: int | None
    throttle: Throttle | None


class History(Struct, frozen=True, kw_only=True):
    runs: list[Run]  # the newest first
    unknown: list[str]


def run_document(run: model.Run, now: float) -> Run:
    tally, alive = run.tally, run.alive(now)
    return Run(
        id=run.id,
        command=run.command,
        summary=run.summary,
        user=run.user,
        host=run.host,
        pid=run.pid,
        began=_time(run.began),
        updated=_time(run.updated),
        state=runs.state(run, now),
        unit=tally.unit,
        done=tally.done,
        total=tally.total,
        copied=tally.copied,
        bytes=tally.bytes,
        bytes_per_second=run.speed if alive else None,
        seconds_left=run.seconds_left if alive else None,
        throttle=Throttle(least=tally.throttle.least, most=tally.throttle.most) if tally.throttle else None,
    )


def history_document(found: operation.History) -> History:
    unknown = [found.local_only] if found.local_only else []
    return History(runs=[run_document(run, found.now) for run in found.runs], unknown=unknown)


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
