"""How fast one group reads one partition, from successive looks at its commit.

Commits come in steps: every 5 s by default, every 30 s from Kafka Streams and every 60 s from Connect. Over a short
sample their pace is therefore far off, and so it is used only where it has to be. A reader that stays within one commit
of the writes is keeping up, and reads exactly what is written. Any other counts at the pace of its commits.

A commit that goes back, or leaps once, is an offset reset: that step is taken to have gone as the ones before. Leaps
that follow each other are a reader catching up. Transaction markers and aborted records take offsets for the reader as
they do for the log, so they need no care, except that a commit may rest just short of the end.
"""

import math

from msgspec import Struct

USUAL_COMMIT_SECONDS = 6.0  # the default interval, and a little for the poll that sends it
SLOWEST_COMMIT_SECONDS = 65.0
MARKERS = 2  # offsets that may lie past the commit of a reader that has read everything


class Reader(Struct, gc=False):
    commit: int
    end: int  # of the log
    at: float
    seconds: float = 0.0  # this and the next two fade, as in `Writes`
    read: float = 0.0  # offsets
    written: float = 0.0
    advanced_at: float | None = None
    interval: float | None = None  # the longest that it has been seen to take between commits
    leap: float | None = None  # set if its last advance was a leap: the offsets of it that are not yet believed

    def add(self, commit: int, end: int, now: float, write_rate: float, memory: float) -> None:
        """`write_rate` is in offsets a second."""
        seconds, written, advance = now - self.at, max(0, end - self.end), commit - self.commit
        self.commit, self.end, self.at = commit, end, now
        kept = math.exp(-seconds / memory)
        as_before = self.read / self.seconds * seconds if self.seconds else 0.0
        leapt = advance > written + write_rate * SLOWEST_COMMIT_SECONDS + MARKERS
        if self.leap:
            self.leap *= kept
        if advance < 0:
            read, self.leap = as_before, None
        elif leapt and self.leap is None:
            read, self.leap = as_before, max(0.0, advance - as_before)
        elif advance:
            read, self.leap = (advance + (self.leap or 0), 0.0) if leapt else (advance, None)
            if self.advanced_at is not None:
                self.interval = max(self.interval or 0, now - self.advanced_at)
            self.advanced_at = now
        else:
            read = 0
        self.seconds = self.seconds * kept + seconds
        self.read = self.read * kept + read
        self.written = self.written * kept + written

    def pace(self, group_is_active: bool) -> tuple[float, float]:
        """The part of the writes that it reads, from 0 to 1, and the offsets a second that it reads beyond them."""
        write_rate = self.written / self.seconds if self.seconds else 0.0
        if self.advanced_at is None:  # its next commit may not be due yet, or there was nothing to read
            near_the_end = self.end - self.commit <= write_rate * SLOWEST_COMMIT_SECONDS + MARKERS
            return float(group_is_active and near_the_end), 0.0
        one_commit = write_rate * min(self.interval or math.inf, SLOWEST_COMMIT_SECONDS) + MARKERS
        if abs(self.read - self.written) <= one_commit:
            return 1.0, 0.0
        if self.read < self.written:
            return self.read / self.written, 0.0
        return 1.0, (self.read - self.written) / self.seconds
