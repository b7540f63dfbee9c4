"""How many brokers are needed, in words, and the `plan` command that gets there."""

import shlex
from collections.abc import Iterator
from itertools import groupby

from rackwise.model import words
from rackwise.model.request import Request
from rackwise.report.terminal import columns, wrap
from rackwise.scenarios.limits import shown
from rackwise.scenarios.sizing import Sizing

_BINDS = {
    "rack": "none; it keeps one broker",
    "placement": "the factor or the policy",
    "survive": "--survive rack",
}


def plan_arguments(sizing: Sizing) -> list[str] | None:
    """For `rackwise plan`, less those that name the cluster and its policy. None if there is nothing to do."""
    if sizing.changes_nothing:
        return None
    request, usual, found = sizing.request, Request(), []
    for rack, added in groupby(request.add_brokers, lambda broker: broker.rack):
        found += ["--add-broker", words.ids(broker.id for broker in added) + (f":{rack}" if rack else "")]
    if request.remove:
        found += ["--remove", words.ids(request.remove)]
    if request.goal != Request(remove=request.remove).goal:
        found += ["--balance", request.goal]
    if request.tolerance != usual.tolerance:
        found += ["--tolerance", f"{request.tolerance:g}"]
    if request.max_disk != usual.max_disk:
        found += ["--max-disk", f"{request.max_disk:.15g}"]
    return found


def plan_command(sizing: Sizing, source_flags: str) -> str | None:
    if (arguments := plan_arguments(sizing)) is None:
        return None
    return " ".join(filter(None, ["rackwise plan", shlex.join(arguments), source_flags, "--out plan.json"]))


def sizing_lines(sizing: Sizing, command: str | None) -> Iterator[str]:
    now, needed = sum(rack.now for rack in sizing.racks), sum(rack.needed for rack in sizing.racks)
    growth = f" after {sizing.needs.growth:g}% growth" if sizing.needs.growth else ""
    surviving = ", to survive the loss of any rack" if sizing.needs.survive_rack else ""
    why = "Each rack keeps one." if sizing.binds == "rack" else f"The limit that binds is {_binding(sizing.binds)}."
    yield from wrap(f"The cluster needs {words.count(needed, 'broker')}{growth}{surviving}, and has {now:,}. {why}")
    racks = ([rack.rack or "-", f"{rack.now:,}", f"{rack.needed:,}", _binding(rack.binds)] for rack in sizing.racks)
    yield from ("", *columns([["rack", "now", "needed", "limit that binds"], *racks], "<>><"), "")
    limits = [["limit", "allowed", "reached", "on"]]
    for limit, broker, load, most, lost_rack in sizing.fullest:
        where = f"broker {broker}, without rack {lost_rack}" if lost_rack else f"broker {broker}"
        limits.append([f"--max-{limit}", shown(limit, float(most)), shown(limit, float(load)), where])
    yield from (*columns(limits, "<>><"), "")
    if sizing.at_fair_shares < needed:
        yield from wrap(
            f"If every broker carried exactly its share, {sizing.at_fair_shares:,} would do. {_gap(sizing)}"
        )
    for note in sizing.notes:
        yield from wrap(note)
    if command is None:
        yield "It is within the limits as it stands."
        return
    proposal = sizing.proposal
    copied = f", and copies {words.size(proposal.bytes)}" if proposal.bytes else ""
    yield f"This plan has {words.count(proposal.moves, 'move')}{copied}:"
    yield f"  {command}"
    if sizing.request.add_brokers:
        yield "Once the new brokers have joined, plan again without --add-broker."


def _gap(sizing: Sizing) -> str:
    if sizing.fullest[0].lost_rack:
        return "But a lost rack's leaders fall to whichever replica is next in each list, and no plan evens that."
    return "No plan was found that packs whole partitions so well."


def _binding(name: str) -> str:
    return _BINDS.get(name, f"--max-{name}")
