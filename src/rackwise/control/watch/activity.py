"""What is being done to a cluster, and what earlier work has left set on it."""

from msgspec import Struct

from rackwise.control import throttles
from rackwise.control.overrides import own_value, still_set
from rackwise.model.admin import MIN_ISR, Configs, Resource
from rackwise.model.moves import Ledger
from rackwise.model.run import Run


class Overridden(Struct, frozen=True):
    """A broker or a topic can be throttled both by us and by others."""

    throttled_by_us: frozenset[Resource]
    throttled_by_others: frozenset[Resource]
    min_isr_lowered: frozenset[Resource]


class Activity(Struct, frozen=True):
    at: float
    running: tuple[Run, ...]  # the newest first
    silent: tuple[Run, ...]  # they have not ended, and are presumed killed
    whole: bool  # the record was read, so no run or override of another machine is missing
    overridden: Overridden | None  # None if the configs could not be read


def overridden(configs: Configs, ledger: Ledger) -> Overridden:
    """Ours is what the ledger has or `watch` has marked. A value that we will put back was somebody else's."""
    ours = {each.slot: each for each in throttles.marked(configs)}
    ours |= {each.slot: each for each in ledger.overrides if still_set(each, configs)}
    theirs = (
        resource
        for resource, settings in configs.items()
        for key in throttles.THROTTLES
        if (ours[resource, key].original if (resource, key) in ours else own_value(settings, key))
    )
    return Overridden(
        frozenset(resource for resource, key in ours if key in throttles.THROTTLES),
        frozenset(theirs),
        frozenset(resource for resource, key in ours if key == MIN_ISR),
    )
