"""What makes a request bad input, whatever the partitions are."""

from collections.abc import Collection
from typing import get_args

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.request import Balance, Goal, Request, goals_in
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE


def check_request(snapshot: Snapshot, request: Request) -> None:
    known = snapshot.table.broker_index
    for flag, named in (("--brokers", request.brokers), ("--remove", request.remove), ("--demote", request.demote)):
        if unknown := set(named or ()) - known.keys():
            has = f"It has {words.ids(known) or 'none'}."
            advice = _how_to_add(snapshot, unknown) if flag == "--brokers" else ""
            raise BadInput(f"{flag}: the cluster has no {words.named('broker', unknown)}. {has}{advice}")
    _check_replacements(snapshot, request)
    if request.keep_racks and request.ignore_racks:
        raise BadInput("--keep-racks and --ignore-racks contradict each other. Choose one.")
    if request.replication_factor is not None and not request.topics:
        raise BadInput("--replication-factor needs --topics. For every topic, pass --topics '*'.")
    if request.smallest_first and request.goal != "count":
        raise BadInput("--smallest-first goes with --balance count.")
    if request.goal not in get_args(Balance):
        raise BadInput(
            f"There is no goal {request.goal!r}. Use count, storage, traffic, log-dirs or several of those; or "
            "topic, leaders or none."
        )
    if Goal.TRAFFIC in goals_in(request.goal) and snapshot.partitions and (snapshot.table.bytes_in == NONE).all():
        raise BadInput(
            f"--balance {request.goal} needs each partition's bytes in, and none is known. Measure them with "
            "--sample DURATION or --look-back DURATION, or add a file that has them as a second --snapshot."
        )
    if not 0 <= request.tolerance <= 100 or not 0 <= request.max_disk <= 100:
        raise BadInput("--tolerance and --max-disk are percentages, from 0 to 100.")


def _check_replacements(snapshot: Snapshot, request: Request) -> None:
    """The old broker may be unknown: once it is stopped and empty, the cluster no longer lists it."""
    known, successors = snapshot.table.broker_index, dict(request.replace)
    for old, new in request.replace:
        if old == new:
            raise BadInput(f"--replace: broker {old} cannot replace itself. Give its successor another id.")
        if successors[old] != new:
            raise BadInput(f"--replace: broker {old} is given two successors, {new} and {successors[old]}. Choose one.")
        if new in request.leaving:
            raise BadInput(f"--replace: broker {new} is to be emptied too, so it cannot replace broker {old}.")
        if new not in known:
            has = f"It has {words.ids(known) or 'none'}."
            raise BadInput(f"--replace: the cluster has no broker {new}. {has}{_how_to_add(snapshot, [new])}")


def _how_to_add(snapshot: Snapshot, ids: Collection[int]) -> str:
    rack = ":RACK" if any(broker.rack for broker in snapshot.brokers) else ""
    return (
        " For a broker that is still to join, or that these files omit because it is empty, "
        f"pass --add-broker {words.ids(ids)}{rack}."
    )
