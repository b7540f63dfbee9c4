"""Releases and feature levels, for the terminal."""

from collections.abc import Iterator

from rackwise.control.features import Finalization
from rackwise.model import words
from rackwise.model.admin import MIN_ISR
from rackwise.model.release import ELR_VERSION, METADATA_VERSION
from rackwise.model.versions import NodeVersion, Versions
from rackwise.report.terminal import columns, wrap

_ZOOKEEPER = "The cluster runs on ZooKeeper, where Kafka tells no release and has no feature levels."
_UNTOLD = "The releases and feature levels are unknown. A snapshot has them if `rackwise snapshot` took it."


def features_lines(found: Versions) -> Iterator[str]:
    if not found.told:
        yield from wrap(_ZOOKEEPER if found.zookeeper else _UNTOLD)
        return
    rows = [[str(node.id), node.role, str(node.release or "?")] for node in found.nodes]
    yield from columns([["node", "role", "release"], *rows], "<<<")
    yield ""
    if table := _feature_table(found):
        yield from (*table, "")
    for sentence in (*release_sentences(found), *controller_sentences(found)):
        yield from wrap(sentence, hang="  ")


def _feature_table(found: Versions) -> list[str]:
    """A column for each group of nodes that support the same."""
    groups: dict[object, list[NodeVersion]] = {}
    for node in (node for node in found.nodes if node.features):
        groups.setdefault(node.features, []).append(node)
    supported = [{each.name: f"{each.min}-{each.max}" for each in group[0].features} for group in groups.values()]
    names = sorted(set(found.levels).union(*supported), key=lambda name: (name != METADATA_VERSION, name))
    head = ["feature", "finalized", *map(_heading, groups.values())]
    rows = [
        [name, str(found.levels.get(name, 0)) if found.levels else "?", *(each.get(name, "-") for each in supported)]
        for name in names
    ]
    return columns([head, *rows], "<" + ">" * (len(head) - 1)) if rows else []


def _heading(group: list[NodeVersion]) -> str:
    return f"{group[0].release} supports" if group[0].release else f"node {group[0].id} supports"


def status_sentences(found: Versions) -> Iterator[str]:
    yield from controller_sentences(found)
    yield from release_sentences(found)
    if found.levels:
        names = sorted(found.levels, key=lambda name: (name != METADATA_VERSION, name))
        yield f"Feature levels: {', '.join(f'{name}={found.levels[name]}' for name in names)}."


def release_sentences(found: Versions) -> Iterator[str]:
    if not found.told:
        return
    unknown = [node for node in found.nodes if not node.release]
    if found.mixed:
        each = [f"{release} on {words.named('node', nodes)}" for release, nodes in found.releases.items()]
        yield f"Mixed releases: Kafka {'; '.join(each)}."
    elif found.newest:
        where = words.named("node", found.releases[found.newest]) if unknown else "every node"
        yield f"Kafka {found.newest} runs on {where}."
    for why, nodes in _by_reason([node for node in unknown if not node.unreachable]).items():
        yield f"The release is unknown on {words.named('node', nodes)} ({why})."
    if found.unfinalized:
        at = f"{METADATA_VERSION} is still {found.levels[METADATA_VERSION]}, as in Kafka {found.finalized_for}"
        way = f"`rackwise roll --to-version {found.newest}`" if found.mixed else "`rackwise features --finalize`"
        yield f"The upgrade to {found.newest} is not finalized: {at}. The next step is {way}."


def controller_sentences(found: Versions) -> Iterator[str]:
    controllers = [node for node in found.nodes if node.role == "controller"]
    if asked := [node.id for node in controllers if node.told]:
        yield f"{words.named('Controller', asked)} answered directly."
    if hidden := [node for node in controllers if node.unreachable]:
        who = words.named("Controller", [node.id for node in hidden])
        cost = "" if asked else " So no controller's release is known, and the fetch timeout is a broker's."
        yield f"{who} could not be asked directly: {hidden[0].unreachable}.{cost}"


def _by_reason(nodes: list[NodeVersion]) -> dict[str | None, list[int]]:
    grouped: dict[str | None, list[int]] = {}
    for node in nodes:
        grouped.setdefault(node.why_unknown, []).append(node.id)
    return grouped


def preview_lines(decided: Finalization) -> Iterator[str]:
    if decided.raises:
        yield f"Finalizing the upgrade to Kafka {decided.release} {'would raise' if decided.obstacles else 'raises'}:"
        rows = [[f"  {each.feature}", str(each.now), "->", str(each.wanted)] for each in decided.raises]
        yield from columns(rows, "<><>")
    if not decided.obstacles:
        yield from (line for sentence in _preview_sentences(decided) for line in wrap(sentence))


def _preview_sentences(decided: Finalization) -> Iterator[str]:
    if not decided.raises:
        yield f"The cluster is finalized for Kafka {decided.release}. Nothing to do."
        return
    for each in decided.left:
        yield f"{each.feature} stays at {each.now}: raising it would change a static quorum into a dynamic one."
    if decided.min_isr:
        yield (
            f"Eligible leader replicas allow one {MIN_ISR} for all brokers. Theirs is {decided.min_isr}, which is "
            "made the cluster's default first, or Kafka would take the controller's."
        )
    if ELR_VERSION in decided.levels:
        yield f"From then on, {MIN_ISR} in a broker's properties file has no effect."
    if decided.unasked:
        yield f"Only Kafka has checked the release of {words.named('controller', decided.unasked)}."
    yield "Kafka has validated these levels."
    yield f"This cannot be undone: expect no way back to a release before {decided.release}."


def ending(decided: Finalization) -> str:
    return f"Finalized the upgrade to Kafka {decided.release}."
