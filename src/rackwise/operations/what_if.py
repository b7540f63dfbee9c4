"""`what-if`: what would stop if these nodes, or each rack or broker in turn, were lost?"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from rackwise.model.snapshot import Snapshot, require_whole
from rackwise.operations.ok_to_stop import require_known
from rackwise.scenarios import outages
from rackwise.scenarios.loss import Losses, losses


@dataclass(frozen=True)
class LossQuestion:
    lose: Collection[int] | Literal["each rack", "each broker"]
    controller_racks: Mapping[int, str] = field(default_factory=dict)
    verbose: bool = False  # name each new leader even where there are many outages

    def answer(self, snapshot: Snapshot, from_files: bool) -> Losses:
        require_whole(snapshot, "what a loss would stop")
        if not isinstance(self.lose, str):
            asked = [outages.of_nodes(snapshot, self.lose)]
        elif self.lose == "each rack":
            asked = outages.of_each_rack(snapshot, self.controller_racks)
        else:
            asked = outages.of_each_broker(snapshot)
        require_known(snapshot, outages.unknown_facts(snapshot, asked), from_files)
        return losses(snapshot, asked, name_leaders=self.verbose or not isinstance(self.lose, str))
