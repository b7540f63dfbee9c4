"""What `rackwise features --json` prints, with and without `--finalize`."""

from collections.abc import Iterable

from msgspec import Struct

from rackwise.control import features as control
from rackwise.model.versions import Versions


class Supported(Struct, frozen=True, kw_only=True):
    min: int
    max: int


class Node(Struct, frozen=True, kw_only=True):
    id: int
    role: str  # "broker", "controller" or "broker+controller"
    release: str | None
    unknown: str | None  # why the release is
    features: dict[str, Supported] | None


class Features(Struct, frozen=True, kw_only=True):
    nodes: list[Node]
    finalized: dict[str, int] | None  # a feature that is left out is at level 0
    mixed: bool  # nodes are known to run different releases
    unfinalized: bool | None  # some node's release has a higher metadata.version than the finalized one


class Raised(Struct, frozen=True, kw_only=True):
    feature: str
    now: int
    wanted: int


class Finalized(Struct, frozen=True, kw_only=True):
    release: str | None
    raises: list[Raised]
    left: list[Raised]  # what Kafka's own tool would raise too
    default_min_isr: int | None  # that is set first
    unasked: list[int]  # the controllers that only Kafka has checked
    obstacles: list[str]
    dry_run: bool
    rehearsal: bool
    finalized: bool  # now, by this run or an earlier one


def features_document(found: Versions) -> Features:
    nodes = [
        Node(
            id=node.id,
            role=node.role,
            release=str(node.release) if node.release else None,
            unknown="the cluster runs on ZooKeeper" if found.zookeeper and not node.release else node.why_unknown,
            features={each.name: Supported(min=each.min, max=each.max) for each in node.features} or None,
        )
        for node in found.nodes
    ]
    return Features(nodes=nodes, finalized=dict(found.levels) or None, mixed=found.mixed, unfinalized=found.unfinalized)


def finalized_document(decided: control.Finalization, *, dry_run: bool, rehearsal: bool, raised: bool) -> Finalized:
    return Finalized(
        release=str(decided.release) if decided.release else None,
        raises=_raised(decided.raises),
        left=_raised(decided.left),
        default_min_isr=int(decided.min_isr) if decided.min_isr else None,
        unasked=list(decided.unasked),
        obstacles=list(decided.obstacles),
        dry_run=dry_run,
        rehearsal=rehearsal,
        finalized=raised or not (decided.raises or decided.obstacles),
    )


def _raised(raises: Iterable[control.Raise]) -> list[Raised]:
    return [Raised(feature=each.feature, now=each.now, wanted=each.wanted) for each in raises]
