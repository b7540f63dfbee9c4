"""How fast one partition is written, from successive looks at its log.

The end offset counts every write, whatever becomes of the log, but not its bytes. The size counts bytes as they were
sent, compressed and with transaction markers, but retention and compaction take from it, and another leader's differs.
So the rate is offsets a second, times the bytes of an offset. Those are learnt from the clean steps between looks, in
which the log only grew; if every step is clean, the rate is exactly the growth in size. Without clean steps they are
the mean over the whole local log, unless the log is sparse: its size then does not follow its range of offsets.

Every sum fades by exp(-age / memory), which makes a moving average, or with endless memory a plain mean. A look costs
constant time and space.
"""

import math

from msgspec import Struct

from rackwise.model.offsets import LogState
from rackwise.model.snapshot import Topic

ENOUGH_CLEAN = 0.1  # the part of all offsets that clean steps must hold to speak for the rest
RESIZED = 3  # times larger or smaller than the log's mean, for new records to be worth a word


def is_sparse(topic: Topic) -> bool:
    """Compaction leaves offsets without bytes. Kafka Streams purges a repartition topic as it reads it, which leaves
    bytes without offsets until their whole segment can go."""
    return topic.compacted or topic.name.endswith("-repartition")


class Writes(Struct, gc=False):
    log: LogState
    at: float
    sparse: bool
    seconds: float = 0.0
    offsets: float = 0.0
    clean_offsets: float = 0.0
    clean_bytes: float = 0.0

    def add(self, log: LogState, now: float, memory: float) -> None:
        last, seconds = self.log, now - self.at
        self.log, self.at = log, now
        offsets = log.end - last.end
        if offsets < 0:  # it was truncated, so this step tells nothing
            return
        growth = self._clean_growth(last, log)
        kept = math.exp(-seconds / memory)
        self.seconds = self.seconds * kept + seconds
        self.offsets = self.offsets * kept + offsets
        self.clean_offsets = self.clean_offsets * kept + (0 if growth is None else offsets)
        self.clean_bytes = self.clean_bytes * kept + (growth or 0)

    @property
    def offsets_per_second(self) -> float:
        return self.offsets / self.seconds if self.seconds else 0.0

    @property
    def offset_bytes(self) -> float | None:
        """The bytes of an offset that is written now, as well as they are known."""
        return self.recent_offset_bytes or (None if self.sparse else self.stored_offset_bytes)

    @property
    def recent_offset_bytes(self) -> float | None:
        """The bytes of an offset, as the clean steps show them."""
        if self.clean_bytes and self.clean_offsets and self.clean_offsets >= ENOUGH_CLEAN * self.offsets:
            return self.clean_bytes / self.clean_offsets
        return None

    @property
    def stored_offset_bytes(self) -> float | None:
        """The bytes of an offset, over the whole local log."""
        log = self.log
        return log.size / (log.end - log.local_start) if log.size and log.end > log.local_start else None

    @property
    def resized(self) -> bool:
        stored, recent = self.stored_offset_bytes, self.recent_offset_bytes
        return bool(stored and recent and not self.sparse and not 1 / RESIZED <= recent / stored <= RESIZED)

    def offset_bytes_of_last(self, offsets: int) -> float | None:
        """The bytes of an offset among the last so many: by the whole log or the clean steps, whichever is nearer."""
        nearer_the_steps = offsets * offsets < self.clean_offsets * (self.log.end - self.log.local_start)
        if self.sparse or (nearer_the_steps and self.resized):
            return self.offset_bytes
        return self.stored_offset_bytes or self.offset_bytes

    def _clean_growth(self, last: LogState, log: LogState) -> int | None:
        if log.size is None or last.size is None or log.leader != last.leader or log.size < last.size:
            return None
        growth = log.size - last.size
        if not self.sparse:
            return growth if log.local_start == last.local_start else None
        # Nothing announces that the cleaner has run, but that the log has grown by much less than its offsets should.
        return growth if growth >= (log.end - last.end) * (self.recent_offset_bytes or 0) / 2 else None
