"""Keeping the run in progress on the screen, for `status --follow`."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime

from rackwise.operations.history import History
from rackwise.report import runs
from rackwise.report.terminal import WIDTH, draw, printable, show, wrap


def show_following(looks: Iterable[History]) -> None:
    """On a terminal one line is redrawn. Anywhere else, each change is a line with its time."""
    redraw, followed, last = sys.stdout.isatty() and sys.stderr.isatty(), set[str](), ""
    for look in looks:
        alive = [run for run in look.runs if run.alive(look.now) and run.claim.documents]
        over = [run for run in look.runs if run.id in followed and run not in alive]
        new = [run for run in alive if followed and run.id not in followed]
        if redraw:
            draw("\r\x1b[K")
        show(line for run in (*over, *new) for line in wrap(runs.sentence(run, look.now), hang="  "))
        followed = {run.id for run in alive}
        text = "; ".join(f"{run.command}: {runs.progress(run)}" for run in alive)
        if look.local_only and not text:
            text = look.local_only
        if redraw and alive:
            draw(printable(text).replace("\n", " ")[: WIDTH - 1])
        elif text and text != last:
            show([f"{datetime.fromtimestamp(look.now, UTC):%H:%M:%SZ} {text}"])
        last = text
    show(["No run is in progress."])
