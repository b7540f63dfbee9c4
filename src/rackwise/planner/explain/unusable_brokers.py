"""Why a broker can take no replica, or copy none between its log dirs, and what to do about it."""

from collections.abc import Collection, Iterator

from rackwise.model import words
from rackwise.model.snapshot import LogDirId, Snapshot, presumption


def why_unusable(snapshot: Snapshot, ids: Collection[int]) -> Iterator[str]:
    """A sentence each for those of these brokers that are retired, that are down, and with no working log dir."""
    if retired := snapshot.retired.intersection(ids):
        verb, them = ("is", "it") if len(retired) == 1 else ("are", "them")
        yield (
            f"{words.named('Broker', retired)} {verb} retired, and can take no replica. To use {them} again, run "
            f"`rackwise broker reinstate {words.ids(retired)}`."
        )
    ids = set(ids) - retired
    if down := snapshot.down.intersection(ids):
        verb, them = ("is", "it") if len(down) == 1 else ("are", "them")
        yield f"{words.named('Broker', down)} {verb} down, and can take no replica. Bring {them} back to use {them}."
    if diskless := snapshot.diskless.intersection(ids) - down:
        yield (
            f"Every log dir of {words.named('broker', diskless)} has failed, so no replica can go there. Mend a disk, "
            "and restart the broker."
        )


def why_nothing_is_copied(snapshot: Snapshot, ids: Collection[int]) -> str:
    """For brokers that have a failed log dir."""
    failed = sorted(LogDirId(b, each.path) for b in ids for each in snapshot.broker[b].log_dirs if each.failed)
    has, dirs, them = ("has", "dir", "it") if len(failed) == 1 else ("have", "dirs", "them")
    return (
        f"Kafka copies nothing between the log dirs of {words.named('broker', ids)} while {words.some(failed)} {has} "
        f"failed. Mend the {dirs}, or take {them} out of log.dirs, and restart the broker. Then plan again."
    )


def with_advice(refusal: str, snapshot: Snapshot, ids: Collection[int]) -> str:
    """A refusal, followed by which of these brokers could not be used, since that may be its real cause."""
    gone_for_good = snapshot.retired & snapshot.down
    return " ".join([refusal, *why_unusable(snapshot, set(ids) - gone_for_good), *presumption(snapshot)])
