"""What `apply` and `cancel` say of log dirs that are being emptied, and of their cordons."""

import shlex
from collections.abc import Iterator, Sequence

from rackwise.model import words
from rackwise.model.admin import CORDONED, LIFT_IN_TIME, Resource
from rackwise.model.log_dirs import brokers_by_path
from rackwise.model.snapshot import LogDirId
from rackwise.operations.draining import Cordons, Drained
from rackwise.report.leftovers import config_command

SHOWN = 3  # commands


def named(dirs: Sequence[LogDirId]) -> str:
    """`log dir /a of brokers 1-3 and log dir /b of broker 4`."""
    by_path = sorted(brokers_by_path(dirs).items())
    return words.some([f"log dir {path} of {words.named('broker', ids)}" for path, ids in by_path])


def cordon_preview(cordons: Cordons) -> Iterator[str]:
    if cordons.to_set:
        yield f"First it cordons {named(cordons.to_set)}, so that Kafka puts no new replica there."
    if cordons.to_lift:
        yield f"First it lifts the cordon on {named(cordons.to_lift)} for good, so that replicas can return."
    for why in dict.fromkeys(why for _, why in cordons.skipped):
        dirs = named([each for each, reason in cordons.skipped if reason == why])
        yield f"It does not cordon {dirs}: {why}. Kafka may put new replicas there meanwhile."


def drained(found: Sequence[Drained], source: str, connection: str) -> Iterator[str]:
    """`source` is the flags that name the cluster, and `connection` the same for Kafka's tools."""
    for each in found:
        if each.replicas:
            held = words.count(each.replicas, "replica")
            yield f"Log dir {each.log_dir.path} of broker {each.log_dir.broker} still holds {held}. Plan again."
    if unknown := [each.log_dir for each in found if each.replicas is None]:
        yield f"What is left in {named(unknown)} is unknown. `rackwise check --empty` says why."
    if empty := [each.log_dir for each in found if each.replicas == 0]:
        names = (f"{words.ids(ids)}:{path}" for path, ids in sorted(brokers_by_path(empty).items()))
        flags = " ".join(f"--empty {shlex.quote(name)}" for name in names)
        yield f"No replica is left in {named(empty)}. Before you pull a disk, confirm it:"
        yield f"  rackwise check {flags} {source}"
    yield from still_cordoned(found, connection)


def still_cordoned(found: Sequence[Drained], connection: str) -> Iterator[str]:
    if not (cordoned := [each for each in found if each.cordoned]):
        return
    dirs = [each.log_dir for each in cordoned]
    left = {
        each.log_dir.broker: [path for path in each.cordons if LogDirId(each.log_dir.broker, path) not in dirs]
        for each in cordoned
    }
    alike = ", and likewise for the other brokers" if len(left) > SHOWN else ""
    yield f"The cordon on {named(dirs)} stays. {LIFT_IN_TIME} To lift it{alike}:"
    for b, others in list(left.items())[:SHOWN]:
        yield config_command(Resource("broker", str(b)), CORDONED, ",".join(others) or None, connection)


def stale(dirs: Sequence[LogDirId]) -> Iterator[str]:
    if dirs:
        yield (
            f"A cordon is left on {named(dirs)}, which is no longer in log.dirs. Such a broker ignores its dynamic "
            f"configs and refuses new ones, throttles too. Take the path out of its {CORDONED} with kafka-configs."
        )
