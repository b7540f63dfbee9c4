"""What a dry run says of its moves: how long they take and what crosses racks, with detours and without."""

from dataclasses import dataclass

from msgspec.structs import replace

from rackwise.control.apply import routes
from rackwise.control.apply.forecast import Forecast, forecast
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.routes import Routes
from rackwise.model.crossing import Copied, Crossing, crossing
from rackwise.model.moves import Limits
from rackwise.model.snapshot import Snapshot


@dataclass(frozen=True)
class Estimate:
    copy_in_rack: bool  # which of the two ways is asked for
    routes: Routes
    crossing: Crossing
    ordinary: Forecast
    in_rack: Forecast

    @property
    def forecast(self) -> Forecast:
        return self.in_rack if self.copy_in_rack else self.ordinary


def estimate(work: Work, snapshot: Snapshot, limits: Limits, found: Routes) -> Estimate:
    across = crossing(snapshot, work.moves, found.is_source)
    routed = found.taken(work).moves
    relayed = [move.size for move in routed for hop in move.hops if hop.source in move.adding for _ in hop.adding]
    if relayed and (still := across.in_rack):  # from a replica that is itself new, and so was not counted on
        size = None if still.bytes is None else max(still.bytes - sum(relayed), 0)
        across = replace(across, in_rack=Copied(max(still.copies - len(relayed), 0), size))
    ordinary = forecast(work.moves, limits)
    in_rack = forecast(list(routes.by_source(routed)), limits) if found.hops else ordinary
    if in_rack.seconds is not None and limits.throttle:  # a partition's hops follow one another
        longest = max((move.bytes for move in routed if move.hops), default=0) / limits.throttle.most
        in_rack = in_rack._replace(seconds=max(in_rack.seconds, longest))
    written = ordinary.written  # a partition with several hops is written to once
    return Estimate(limits.copy_in_rack, found, across, ordinary, in_rack._replace(written=written))
