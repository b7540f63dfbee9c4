"""What a run of moves has left set on the cluster, and the way to clear it."""

import shlex
from collections.abc import Iterable, Iterator
from operator import attrgetter

from rackwise.model import words
from rackwise.model.admin import CORDONED, MIN_ISR, Resource
from rackwise.model.moves import Ledger, Override
from rackwise.report.terminal import wrap


def places(resources: Iterable[Resource], verbose: bool = False) -> str:
    """`brokers 1-3, topic a and topic b`."""
    distinct = sorted(set(resources))
    brokers = [int(resource.name) for resource in distinct if resource.kind == "broker"]
    names = [words.named("broker", brokers)] if brokers else []
    names += [f"topic {resource.name}" for resource in distinct if resource.kind == "topic"]
    return words.some(names, len(names) if verbose else 6)


def left_set(ledger: Ledger, verbose: bool = False) -> Iterator[str]:
    """A lowered min ISR weakens a topic, so each is named."""
    for override in ledger.overrides:
        if override.key == MIN_ISR:
            topic = override.resource.name
            lowered = next((value for value in reversed(override.ours) if value != override.original), None)
            was = ledger.min_isr.get(topic, override.original)
            yield f"The min ISR of topic {topic} is still lowered to {lowered}; it was {was}."
    if lifted := [override.resource for override in ledger.overrides if override.key == CORDONED]:
        yield f"A cordon on {places(lifted, verbose)} is still lifted, which was to stop a copy between log dirs."
    if throttled := [override.resource for override in ledger.overrides if override.key not in (MIN_ISR, CORDONED)]:
        yield f"Our throttles are still set on {places(throttled, verbose)}."


def leftovers(ledger: Ledger, source: str, verbose: bool = False) -> Iterator[str]:
    """`source` is the flags that name the cluster."""
    if not ledger.overrides:
        return
    yield from left_set(ledger, verbose)
    if ledger.flying:
        yield (
            "To finish the work and put these back, run the command that set them again. "
            f"`rackwise cancel {source}` stops any moves instead, and also puts these back."
        )
    else:
        yield f"`rackwise cancel {source}` puts these back."
        if any(override.resource.kind == "broker" for override in ledger.overrides):
            yield "A broker must be up for that, unless the active controller can be asked."
    if any(override.key == MIN_ISR for override in ledger.overrides):
        yield "A min ISR is put back only while every partition of its topic has a live leader."


def described(override: Override) -> str:
    """A config as it is now."""
    value = override.ours[-1] or ""
    shown = value if len(value) <= 60 else f"{value[:60]}..."
    return f"  {override.resource.kind} {override.resource.name}: {override.key}={shown}"


def by_hand(ledger: Ledger, connection: str) -> Iterator[str]:
    """Commands that need no journal. `connection` is the flags that Kafka's tools take."""
    if throttles := sorted(
        (override for override in ledger.overrides if override.key != MIN_ISR), key=attrgetter("slot")
    ):
        yield "To clear the throttles without the journal, once nothing is moving:"
        yield from (_command(override, connection) for override in throttles)
    if lowered := sorted(
        (override for override in ledger.overrides if override.key == MIN_ISR), key=attrgetter("slot")
    ):
        yield from wrap(
            "To put back a min ISR, wait until nothing is moving and `rackwise status` shows no offline partition in "
            "its topic. Otherwise that partition stays offline when its broker returns. Then:"
        )
        yield from (_command(override, connection) for override in lowered)


def _command(override: Override, connection: str) -> str:
    return config_command(override.resource, override.key, override.original, connection)


def config_command(resource: Resource, key: str, value: str | None, connection: str) -> str:
    """The line for Kafka's own tool that sets a config, or with None deletes it."""
    entity = f"--entity-type {resource.kind}s --entity-name {shlex.quote(resource.name)}"
    change = f"--delete-config {shlex.quote(key)}"
    if value is not None:
        change = "--add-config " + shlex.quote(f"{key}=[{value}]" if "," in value else f"{key}={value}")
    return f"  kafka-configs {connection} --alter {entity} {change}"
