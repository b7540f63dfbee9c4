"""May a min ISR be written? One rule stands before every such write: to lower, restore, repeat or reconfigure it.

Kafka erases the eligible leader replicas (ELR) and the last known leader of each partition that the write reaches. A
partition with no leader has an empty ISR, so those two are its only way back short of an unclean election. Hence a
fresh look must show a live leader for every partition of the topic, or of the cluster when the default is written.

The record's topic counts like any other here. Its own min ISR does not shield it from a write of the default, and to
strand it would lose, for good, the originals that other runs must put back. Waiting for its broker costs only time.
"""

from collections.abc import Callable
from functools import cached_property

from rackwise.model import words
from rackwise.model.snapshot import Partition, Snapshot

_ByTopic = dict[str | None, list[Partition]]  # None is the whole cluster


class MinIsrRule:
    """The rule, for one look. The look must have asked each broker for its log dirs, which shows who answers."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def objection(self, topic: str | None) -> str | None:
        """Why the min ISR of this topic, or with None the default for all, must be left alone for now."""
        if not (unled := self._unled.get(topic)):
            return None
        has, its = ("has", "its") if len(unled) == 1 else ("have", "their")
        down = self._snapshot.down.intersection(b for partition in unled for b in partition.replicas)
        cause = f" with {words.named('broker', down)} down" if down else ""
        return (
            f"{words.some([partition.id for partition in unled])} {has} no live leader{cause}, and a change of min ISR "
            f"would erase {its} eligible leaders"
        )

    def warning(self, topic: str | None) -> str | None:
        """What a write costs even where it is allowed."""
        if not (short := self._with_elr.get(topic)):
            return None
        return (
            f"A change of min ISR erases the eligible leaders of {words.some([partition.id for partition in short])}. "
            "Until more replicas are in sync, only those that are now can lead. It is safer to wait for them."
        )

    @cached_property
    def _unled(self) -> _ByTopic:
        snapshot = self._snapshot
        return self._by_topic(
            lambda p: not isinstance(p.leader, int) or p.leader in snapshot.down or p.leader in p.offline
        )

    @cached_property
    def _with_elr(self) -> _ByTopic:
        return self._by_topic(lambda p: bool(p.elr) and p.leader is not None)

    def _by_topic(self, chosen: Callable[[Partition], bool]) -> _ByTopic:
        found: _ByTopic = {}
        for partition in sorted(filter(chosen, self._snapshot.partitions), key=lambda partition: partition.id):
            found.setdefault(partition.topic, []).append(partition)
            found.setdefault(None, []).append(partition)
        return found
