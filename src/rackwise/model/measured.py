"""How traffic is to be measured, and how and when a snapshot's was."""

from typing import Annotated

from msgspec import Meta, Struct

from rackwise.model import words
from rackwise.model.errors import BadInput

Seconds = Annotated[float, Meta(ge=0, le=10**10)]
Moment = Annotated[int, Meta(ge=0, le=253_402_300_799_999)]  # up to the year 9999

UNSEEN = "Readers that never commit offsets are not seen, and reads count at the leader."


class Measuring(Struct, frozen=True):
    """What `--sample` and `--look-back` ask for, in seconds. It is false if they ask for nothing."""

    sample: float | None = None
    look_back: float | None = None

    def __bool__(self) -> bool:
        return bool(self.sample or self.look_back)


def measuring_for(sample: float | None, look_back: float | None, names: tuple[str, str]) -> Measuring:
    """`names` are what the caller calls the two."""
    for name, seconds, example in zip(names, (sample, look_back), ("30s", "24h"), strict=True):
        if seconds is not None and seconds < 1:
            raise BadInput(f"{name} is at least 1s. Give a duration such as {example}, or leave it out.")
    return Measuring(sample, look_back)


class Measured(Struct, frozen=True, omit_defaults=True, kw_only=True):
    at_ms: Moment | None = None  # when the measuring ended, since the epoch
    sample_seconds: Seconds | None = None  # for how long the cluster was watched
    look_back_seconds: Seconds | None = None  # if given, writes are the mean over this long
    average_seconds: Seconds | None = None  # if given, a moving average in which a look this old weighs 1/e
    files: tuple[str, ...] = ()  # whose figures were merged in, and replace those measured
    unknown: tuple[str, ...] = ()  # a sentence for each thing that could not be measured
    notes: tuple[str, ...] = ()  # a sentence for each thing to know about what was

    @property
    def method(self) -> str:
        """One sentence. It leaves out the time, which is for whoever shows it to format."""
        sample = words.duration(self.sample_seconds or 0)
        if self.look_back_seconds:
            readers = f", and readers are from a sample of {sample}" if self.sample_seconds else ""
            how = f"Writes are the mean of the last {words.duration(self.look_back_seconds)}{readers}"
        elif self.average_seconds:
            how = f"Traffic is a moving average over {words.duration(self.average_seconds)}, kept for {sample}"
        elif self.sample_seconds is not None:
            how = f"Traffic is from a sample of {sample}"
        else:
            return f"Traffic is from {words.some(self.files) or 'elsewhere'}."
        return f"{how}, but for the figures in {words.some(self.files)}." if self.files else f"{how}."

    @property
    def sentences(self) -> tuple[str, ...]:
        return (self.method, *self.unknown, *self.notes)
