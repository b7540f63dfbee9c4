"""Which release of Kafka a node runs, as far as Kafka tells it.

No reply carries a version string. Under KRaft a node says which levels of `metadata.version` it supports, and every
release since 3.3 has raised the highest, so that level names the release. It cannot name more than that:

- The patch releases of X.Y share a level, so 4.1.0 and 4.1.1 look the same.
- A cluster on ZooKeeper has no such feature.
- A level past the table is that of a later release, and which one is unknown.
- With `unstable.feature.versions.enable`, which is for tests, a node also offers levels of the next release. Most are
  no release's highest, and then its release is unknown. But 3.7 with unstable levels does look like 3.8.
"""

from __future__ import annotations

import re
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta, Struct

from rackwise.model.errors import BadInput

if TYPE_CHECKING:
    from rackwise.model.snapshot import Snapshot

METADATA_VERSION, KRAFT_VERSION = "metadata.version", "kraft.version"
ELR_VERSION = "eligible.leader.replicas.version"
_SPELLING = r"^[0-9]{1,3}\.[0-9]{1,3}(\.[0-9]{1,3})?\Z"

Level = Annotated[int, Meta(ge=0, le=2**15 - 1)]
FeatureName = Annotated[str, Meta(min_length=1, max_length=249)]
ReleaseName = Annotated[str, Meta(pattern=_SPELLING)]


class Release(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @classmethod
    def named(cls, version: str) -> Release:
        """Of an X.Y or X.Y.Z that is known to be well formed. `parse_release` is for what a user gives."""
        major, minor, *_ = version.split(".")
        return cls(int(major), int(minor))


class Supported(Struct, frozen=True):
    """The levels of a feature at which a node can run."""

    name: FeatureName
    min: Level
    max: Level


class Finalized(Struct, frozen=True):
    """The level of a feature at which the cluster runs."""

    name: FeatureName
    level: Level


class Standing(StrEnum):
    BEHIND = "behind"
    ON = "on"
    AHEAD = "ahead"
    UNKNOWN = "unknown"


# The highest stable metadata.version of each release.
HIGHEST_LEVEL = {
    Release(3, 3): 7,
    Release(3, 4): 8,
    Release(3, 5): 11,
    Release(3, 6): 14,
    Release(3, 7): 19,
    Release(3, 8): 20,
    Release(3, 9): 21,
    Release(4, 0): 25,
    Release(4, 1): 27,
    Release(4, 2): 29,
    Release(4, 3): 30,
    Release(4, 4): 33,
}
OLDEST, NEWEST = min(HIGHEST_LEVEL), max(HIGHEST_LEVEL)
_RELEASES = {level: release for release, level in HIGHEST_LEVEL.items()}

# The levels that each release made the default, as `kafka-features version-mapping` gives them.
_NEW_DEFAULTS = {
    Release(3, 9): {KRAFT_VERSION: 1},
    Release(4, 0): {"group.version": 1, "transaction.version": 2},
    Release(4, 1): {ELR_VERSION: 1},
    Release(4, 2): {"share.version": 1, "streams.version": 1},
    Release(4, 4): {"share.version": 2},
}


def parse_release(text: str) -> Release:
    """X.Y, or X.Y.Z, whose last number is dropped. It must be a release that a node can be seen to run."""
    if not re.match(_SPELLING, text.strip()):
        raise BadInput(f"{text!r} is not a release of Kafka. Give it as X.Y, such as {NEWEST}.")
    release = Release.named(text.strip())
    if release > NEWEST:
        raise BadInput(
            f"This rackwise knows the releases of Kafka up to {NEWEST}, so it cannot tell whether a node runs "
            f"{release}. Check the number, or upgrade rackwise."
        )
    if release not in HIGHEST_LEVEL:
        raise BadInput(f"No node can be seen to run Kafka {release}. Give a release from {OLDEST} to {NEWEST}.")
    return release


def release_of(level: int | None) -> Release | None:
    """The release whose highest metadata.version this is."""
    return None if level is None else _RELEASES.get(level)


def release_with(level: int) -> Release | None:
    """The first release that can run at this metadata.version."""
    return next((release for release, highest in HIGHEST_LEVEL.items() if level <= highest), None)


def highest_level(features: tuple[Supported, ...]) -> int | None:
    return next((each.max for each in features if each.name == METADATA_VERSION), None)


def release_name(features: tuple[Supported, ...]) -> str | None:
    """What a snapshot says of a node that supports these."""
    release = release_of(highest_level(features))
    return None if release is None else str(release)


def default_levels(release: Release) -> dict[str, int]:
    """What `kafka-features upgrade --release-version` asks for. A feature whose default is 0 is left out."""
    levels = {METADATA_VERSION: HIGHEST_LEVEL[release]}
    for since, defaults in _NEW_DEFAULTS.items():
        if since <= release:
            levels |= defaults
    return levels


def standing(snapshot: Snapshot, node: int, wanted: Release) -> Standing:
    """How the node's release compares with `wanted`. A level that names no release may still settle that."""
    if (release := snapshot.release(node)) is not None:
        return Standing.BEHIND if release < wanted else Standing.ON if release == wanted else Standing.AHEAD
    if (level := highest_level(snapshot.supported(node))) is None:
        return Standing.UNKNOWN
    if any(level < highest for release, highest in HIGHEST_LEVEL.items() if release <= wanted):
        return Standing.BEHIND
    if any(level > highest for release, highest in HIGHEST_LEVEL.items() if release > wanted):
        return Standing.AHEAD
    return Standing.UNKNOWN
