"""What the record says of brokers. Unlike what a run overrides, it holds until a command takes it back."""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from rackwise.model.plan import Change
from rackwise.model.snapshot import Id, Snapshot

MARKS, ORDERS = "marks", "replica-orders"  # the names of the Marks and the Orders in the journal


class Marks(Struct, frozen=True, omit_defaults=True, kw_only=True):
    retired: frozenset[Id] = frozenset()
    demoted: frozenset[Id] = frozenset()
    rebuilding: frozenset[Id] = frozenset()  # demoted until they are in sync again
    unregistered: frozenset[Id] = frozenset()  # before Kafka 4, these look like any other empty broker that is stopped
    cordons: dict[Id, str] = {}  # for each broker that a retirement has cordoned, the cordons that it had before

    def without(self, brokers: Collection[int]) -> "Marks":
        return Marks(
            retired=self.retired.difference(brokers),
            demoted=self.demoted.difference(brokers),
            rebuilding=self.rebuilding.difference(brokers),
            unregistered=self.unregistered,
            cordons={b: earlier for b, earlier in self.cordons.items() if b not in brokers},
        )


class Orders(Struct, frozen=True):
    """The replica lists that demotions have reordered, as they were before."""

    partitions: tuple[Change, ...] = ()


def marks_in(snapshot: Snapshot) -> Marks:
    return Marks(retired=snapshot.retired, demoted=snapshot.demoted)


def marked(snapshot: Snapshot, marks: Marks) -> Snapshot:
    """The snapshot with exactly these marks on the brokers that it lists."""
    demoted = marks.demoted | marks.rebuilding
    brokers = tuple(replace(b, retired=b.id in marks.retired, demoted=b.id in demoted) for b in snapshot.brokers)
    return snapshot if brokers == snapshot.brokers else replace(snapshot, brokers=brokers)
