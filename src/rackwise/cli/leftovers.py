"""Saying what a command leaves behind when it ends early, however that comes about."""

from collections.abc import Iterator
from contextlib import contextmanager

from rackwise.cli.source import Source, opened
from rackwise.control.reconfigure import BASELINE, Baseline, named
from rackwise.control.roll import ROLL, RollRecord
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.model.errors import JournalUnwritable, TakenOver
from rackwise.model.run import Outcome
from rackwise.operations.batches import Schedule
from rackwise.operations.moves import left_set
from rackwise.operations.session import Session
from rackwise.report import leftovers
from rackwise.report import roll as roll_report
from rackwise.report.homes import left_away
from rackwise.report.terminal import note, warn


@contextmanager
def opened_for_moves(source: Source, command: str, dry_run: bool, verbose: bool) -> Iterator[Session]:
    """Whatever ends the command early, it first lists what is left set and the way to clear it."""
    with opened(source, command, dry_run) as session:
        try:
            yield session
        except TakenOver:
            raise
        except BaseException as error:
            warn(*leftovers.leftovers(left_set(session), source.flags, verbose))
            if isinstance(error, JournalUnwritable):
                note(*leftovers.by_hand(left_set(session), source.kafka_flags))
            raise


@contextmanager
def restarting(session: Session, source: Source) -> Iterator[None]:
    """Around a run that restarts nodes."""
    ended = False
    try:
        yield
        ended = True
    finally:
        if isinstance(record := session.journal.known.get(ROLL), RollRecord):
            note(*([] if ended else roll_report.cut_short(record)), *roll_report.markers_left(record))
        if isinstance(homes := session.journal.known.get(HOMES), Homes):
            warn(left_away(homes, seen=False))
            if homes.relocated and not ended:
                warn(*leftovers.leftovers(left_set(session), source.flags))


def left_by_relocation(session: Session, source: Source, shown: Schedule | None, outcome: Outcome) -> None:
    """After a run of restarts that has come to an end of its own."""
    if shown and shown.relocations:
        warn(*leftovers.leftovers(left_set(session, outcome), source.flags))


@contextmanager
def changing_live(session: Session) -> Iterator[None]:
    """Around a run that changes brokers' settings."""
    try:
        yield
    finally:
        baseline = session.journal.known.get(BASELINE)
        if isinstance(baseline, Baseline):
            where = named(baseline.changed)
            warn(f"New values are left set on {where}. `rackwise reconfigure --rollback` takes them back.")
