"""Metrics of releases and feature levels. What a node did not tell has no sample."""

from collections.abc import Iterator

from rackwise.model.versions import Versions
from rackwise.serve.traffic_metrics import Sample

VERSION_METRICS = {
    "node_release": ("gauge", "1, with the release of Kafka that the node runs as a label."),
    "feature_level": ("gauge", "The finalized level of a feature."),
    "releases_mixed": ("gauge", "1 if nodes are known to run different releases."),
    "upgrade_unfinalized": ("gauge", "1 if some node's release has a higher metadata.version than the cluster."),
}


def version_samples(found: Versions) -> Iterator[Sample]:
    for node in found.nodes:
        if node.release:
            yield "node_release", {"node": str(node.id), "role": node.role, "release": str(node.release)}, 1
    supported = {each.name for node in found.nodes for each in node.features}
    for name in sorted(supported.union(found.levels)) if found.levels else ():
        yield "feature_level", {"feature": name}, found.levels.get(name, 0)
    if found.releases:
        yield "releases_mixed", {}, found.mixed
    if found.unfinalized is not None:
        yield "upgrade_unfinalized", {}, found.unfinalized
