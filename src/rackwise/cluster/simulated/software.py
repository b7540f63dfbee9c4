"""The release of Kafka that a simulated node runs."""

from dataclasses import dataclass

from rackwise.model.release import (
    HIGHEST_LEVEL,
    METADATA_VERSION,
    Release,
    Supported,
    default_levels,
    release_name,
)
from rackwise.model.snapshot import Broker, Voter


@dataclass(frozen=True)
class Software:
    """What the snapshot did not tell stays unknown."""

    release: str | None = None
    features: tuple[Supported, ...] = ()

    @classmethod
    def of(cls, release: Release) -> "Software":
        if release not in HIGHEST_LEVEL:
            return cls(str(release))
        lowest = {METADATA_VERSION: 7 if release.major >= 4 else 1}
        levels = sorted(default_levels(release).items())
        return cls(str(release), tuple(Supported(name, lowest.get(name, 0), level) for name, level in levels))

    @classmethod
    def described(cls, node: Broker | Voter) -> "Software":
        if node.release and not node.features:
            return cls.of(Release.named(node.release))
        return cls(node.release or release_name(node.features), node.features)

    def supports(self, name: str, level: int) -> bool:
        """Software that is unknown is taken to."""
        given = next((each for each in self.features if each.name == name), Supported(name, 0, 0))
        return not self.features or given.min <= level <= given.max
