"""The sentences with which a measurement says what it could not tell, and what to know about the rest."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum

from rackwise.metering.groups import Demand
from rackwise.metering.reads import USUAL_COMMIT_SECONDS
from rackwise.model import words
from rackwise.model.measured import UNSEEN
from rackwise.model.snapshot import Partition

NO_SAMPLE = "A look back cannot see commits advance. Add --sample 30s."
TOO_SHORT = f"Commits must be watched for at least {words.duration(USUAL_COMMIT_SECONDS)}."


class Remark(Enum):
    """What there is to say of some partitions, which take the place of the braces."""

    LEADERLESS = "Traffic is unknown for {}: there is no leader."
    UNANSWERED = "Traffic is unknown for {}: the leader did not answer, or has just changed."
    NEW = "Traffic is unknown for {}: a rate needs two looks at the same log, and there has been one."
    UNSIZED = (
        "Traffic is unknown for {}: the log does not show how large new records are, since it is compacted or empty, "
        "or has no size. Add --sample, or make it longer."
    )
    UNTIMED = "Traffic is unknown for {}: the records' timestamps do not say when they were written. Add --sample 30s."
    READS_UNTOLD = "Reads are unknown for {}: the log was seen only once, or does not show how large its records are."
    SAMPLED_INSTEAD = "Writes are from the sample for {}: the log does not tell what was written before it."
    SHORT_LOG = "Writes are the mean of a shorter time for {}: the log does not reach back so far."
    RESIZED = "Writes are rough for {}: new records are of quite another size than the mean of the log."


_STILL_KNOWN = (Remark.SAMPLED_INSTEAD, Remark.SHORT_LOG, Remark.RESIZED)


def sentences(
    remarks: Mapping[Remark, Sequence[Partition]],
    demand: Demand,
    reads_unknown: str | None,
    failure: str | None,
    groups_failure: str | None,
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What is unknown, and the notes. `failure` is why the last look failed as a whole, if it did."""
    said = {remark: remark.value.format(_named(remarks[remark])) for remark in Remark if remark in remarks}
    unknown = [sentence for remark, sentence in said.items() if remark not in _STILL_KNOWN]
    notes = [sentence for remark, sentence in said.items() if remark in _STILL_KNOWN]
    if failure and Remark.UNANSWERED in said:
        unknown[unknown.index(said[Remark.UNANSWERED])] = f"Traffic is unknown. {failure}"
    elif failure:
        notes.append(f"The last look failed, so the figures are from those before it. {failure}")
    if not reads_unknown:
        if groups_failure and not failure:
            notes.append(f"The last look at the groups failed, so readers are from those before it. {groups_failure}")
        notes += _of_readers(demand)
    elif reads_unknown != failure or Remark.UNANSWERED not in said:
        unknown.append(f"Reads are unknown. {reads_unknown}")
    return tuple(unknown), tuple(notes)


def upset(brokers: Sequence[int]) -> str:
    return (
        f"{words.named('Broker', brokers)} went down or came back meanwhile, which stalls clients, so these rates may "
        "not be the usual ones. Measure again before you plan."
    )


def _named(partitions: Sequence[Partition]) -> str:
    some = words.some([partition.id for partition in partitions[:3]], total=len(partitions))
    return some if len(partitions) <= 3 else f"{words.count(len(partitions), 'partition')} ({some})"


def _of_readers(demand: Demand) -> Iterator[str]:
    if demand.catching_up:
        yield f"Reads include the backlog of {_groups(demand.catching_up)}, and will fall once that has been read."
    if demand.stalled:
        yield f"Reads leave out {_groups(demand.stalled)}, whose members are behind and have not committed."
    yield UNSEEN


def _groups(names: set[str]) -> str:
    return f"{'group' if len(names) == 1 else 'groups'} {words.some(sorted(names))}"
