"""What finalizing an upgrade would raise, and what stands in its way.

The levels are those of `kafka-features upgrade --release-version`, for the release that the nodes run, with two
differences:

- `kraft.version` is left alone. Raising it turns a static quorum into a dynamic one, which also takes new settings on
  every node, and a quorum at level 0 works in every release.
- With eligible leader replicas, Kafka removes each broker's own min ISR. Unless the cluster has a default, it makes one
  of the active controller's setting, which is often 1 where the brokers have 2. So the value that the brokers enforce
  is made the default first.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from rackwise.model import words
from rackwise.model.admin import EVERY_BROKER, MIN_ISR, Configs, Resource, Scope
from rackwise.model.release import (
    ELR_VERSION,
    HIGHEST_LEVEL,
    KRAFT_VERSION,
    METADATA_VERSION,
    NEWEST,
    Release,
    default_levels,
)
from rackwise.model.snapshot import Snapshot
from rackwise.model.versions import NodeVersion, Versions, versions
from rackwise.safety.quorum import caught_up, voters

SCOPE = Scope(sizes=False, versions=True)  # every topic, since Kafka 3 names a stopped broker only in replica lists
CONTROLLERS_REGISTER = 15  # the metadata.version from which Kafka knows what its controllers support
ON_ZOOKEEPER = (
    "A cluster on ZooKeeper has no feature levels. Its upgrade ends with a new inter.broker.protocol.version, which "
    "`rackwise reconfigure` can roll out."
)


class Raise(NamedTuple):
    feature: str
    now: int
    wanted: int


class Finalization(Struct, frozen=True, kw_only=True):
    versions: Versions
    release: Release | None = None
    raises: tuple[Raise, ...] = ()
    left: tuple[Raise, ...] = ()  # what Kafka's own tool would raise too
    min_isr: str | None = None  # to be made the cluster's default first
    unasked: tuple[int, ...] = ()  # controllers whose release only Kafka's validation checks
    obstacles: tuple[str, ...] = ()  # whole sentences, with the way out

    @property
    def levels(self) -> dict[str, int]:
        return {each.feature: each.wanted for each in self.raises}


def min_isr_resources(snapshot: Snapshot) -> tuple[Resource, ...]:
    """Those whose min ISR `finalization` needs."""
    found = versions(snapshot)
    if all(each.feature != ELR_VERSION for each in _below_defaults(found)):
        return ()
    return (EVERY_BROKER, *(Resource("broker", str(node.id)) for node in found.nodes if node.id in snapshot.broker))


def finalization(snapshot: Snapshot, configs: Configs) -> Finalization:
    found = versions(snapshot)
    if found.zookeeper:
        return Finalization(versions=found, obstacles=(ON_ZOOKEEPER,))
    if strangers := [node.id for node in found.nodes if node.told and node.release not in HIGHEST_LEVEL]:
        return Finalization(versions=found, obstacles=(_too_new(strangers),))
    if found.newest is None or METADATA_VERSION not in found.levels:
        return Finalization(versions=found, obstacles=("The nodes did not tell their releases and feature levels.",))
    below = _below_defaults(found)
    raises = tuple(each for each in below if each.feature != KRAFT_VERSION)
    left = tuple(each for each in below if each.feature == KRAFT_VERSION)
    if not raises:
        return Finalization(versions=found, release=found.newest, left=left)
    unasked = _hidden_controllers(found)
    obstacles, min_isr = list(_nodes_in_the_way(snapshot, found, unasked)), None
    if not obstacles and (resources := min_isr_resources(snapshot)):
        min_isr, obstacles = _default_min_isr(resources, configs)
    return Finalization(
        versions=found,
        release=found.newest,
        raises=raises,
        left=left,
        min_isr=min_isr,
        unasked=unasked,
        obstacles=tuple(obstacles),
    )


def _below_defaults(found: Versions) -> list[Raise]:
    if found.newest is None or found.newest not in HIGHEST_LEVEL:
        return []
    wanted = (Raise(name, found.levels.get(name, 0), level) for name, level in default_levels(found.newest).items())
    return [each for each in wanted if each.now < each.wanted]


def _too_new(nodes: list[int]) -> str:
    return (
        f"This rackwise knows the releases up to {NEWEST}, and not that of {words.named('node', nodes)}, so it cannot "
        "tell which levels are stable there. Upgrade rackwise, or use `kafka-features upgrade --release-version`."
    )


def _hidden_controllers(found: Versions) -> tuple[int, ...]:
    """Where one controller answers, the network hides none, and the silence of another is taken seriously."""
    controllers = [node for node in found.nodes if node.role == "controller"]
    if any(node.told for node in controllers) or found.levels[METADATA_VERSION] < CONTROLLERS_REGISTER:
        return ()
    return tuple(node.id for node in controllers)


def _nodes_in_the_way(snapshot: Snapshot, found: Versions, unasked: tuple[int, ...]) -> Iterator[str]:
    for release, nodes in found.releases.items():
        if release != found.newest:
            yield (
                f"{words.named('Node', nodes)} still {'runs' if len(nodes) == 1 else 'run'} Kafka {release}. "
                f"`rackwise roll --to-version {found.newest}` restarts what is behind."
            )
    if down := [node.id for node in found.nodes if node.down]:
        yield (
            f"{words.named('Broker', down)} {'is' if len(down) == 1 else 'are'} down. Once the upgrade is finalized, "
            "a broker on an older release cannot start. Start or retire what is down."
        )
    if snapshot.quorum is None:
        yield "The quorum is unknown, so a controller may be down. `rackwise status` says why."
    elif behind := voters(snapshot) - caught_up(snapshot) - snapshot.down:
        yield f"Not known to be up and caught up with the quorum: {words.named('voter', behind)}. Mend that first."
    else:
        yield from (_unknown(node) for node in found.nodes if not (node.told or node.down or node.id in unasked))


def _unknown(node: NodeVersion) -> str:
    return (
        f"The release of node {node.id} is unknown: {node.why_unknown}. Try again when it answers, or check it "
        "yourself and use `kafka-features upgrade --release-version`."
    )


def _default_min_isr(resources: tuple[Resource, ...], configs: Configs) -> tuple[str | None, list[str]]:
    """The value to set, if any, and the obstacle, if any."""
    values = {r: setting.value if (setting := configs.get(r, {}).get(MIN_ISR)) else None for r in resources}
    default = values.pop(EVERY_BROKER)
    brokers: dict[str | None, list[int]] = {}
    for resource, value in values.items():
        brokers.setdefault(value, []).append(int(resource.name))
    if None in brokers:
        return None, [f"The {MIN_ISR} of {words.named('broker', brokers[None])} could not be read. Try again."]
    if len(brokers) > 1:
        each = words.some([f"{value} on {words.ids(ids)}" for value, ids in brokers.items()])
        return None, [
            f"The brokers differ on {MIN_ISR} ({each}), and eligible leader replicas allow only one value. Give "
            "them the same with `rackwise reconfigure` first."
        ]
    enforced = next(iter(brokers), default)
    return (None if enforced == default else enforced), []
