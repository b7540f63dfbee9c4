"""`what-if`, for a program."""

from collections.abc import Mapping
from typing import Literal

from rackwise.api.labels import ids_in
from rackwise.api.offline import Ids, given_policy, given_snapshot
from rackwise.formats import arguments
from rackwise.formats.values import parse_rate
from rackwise.model.errors import BadInput
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.operations.what_if import LossQuestion
from rackwise.report.documents.what_if import Size, WhatIf, size_document, what_if_document
from rackwise.report.loss import loss_warnings
from rackwise.report.sizing import plan_command
from rackwise.scenarios.limits import Needs
from rackwise.scenarios.sizing import size


def what_if(
    snapshot: Snapshot,
    lose: Ids | None = None,
    *,
    each: Literal["rack", "broker"] | None = None,
    controller_racks: Mapping[int, str] | str | None = None,
    policy: Policy | None = None,
    verbose: bool = False,
) -> WhatIf:
    """What would stop if these nodes were lost together, or each rack or broker in turn. If nothing, its `ok` is true.

    `policy` gives labels by which to name nodes. What the snapshot lacks for an answer raises BadInput.
    """
    snapshot, policy = given_snapshot(snapshot), given_policy(policy)
    racks, verbose = arguments.racks("controller_racks", controller_racks), arguments.truth("verbose", verbose)
    nodes = () if lose is None else ids_in(snapshot, policy, "lose", lose)
    if bool(nodes) == (each is not None):
        raise BadInput("Give either lose, such as 4 or '1-4,7', or each, which is 'rack' or 'broker'.")
    by_rack = each is not None and arguments.choice("each", each, "rack", "broker") == "rack"
    if racks and not by_rack:
        raise BadInput("controller_racks goes with each='rack'. Leave it out.")
    question = LossQuestion(nodes or ("each rack" if by_rack else "each broker"), racks, verbose)
    found = question.answer(snapshot, from_files=True)
    return what_if_document(found, loss_warnings(snapshot, found))


def brokers_needed(
    snapshot: Snapshot,
    *,
    growth: float | str = 0,
    max_disk: float | str | None = None,
    max_replicas: int | None = None,
    max_in: int | str | None = None,
    max_out: int | str | None = None,
    survive: Literal["rack"] | None = None,
    policy: Policy | None = None,
) -> Size:
    """The fewest brokers for each rack, as `what-if --size` finds them. Raises Refused if no number is enough."""
    needs = Needs(
        growth=arguments.percent("growth", growth),
        max_disk=None if max_disk is None else arguments.percent_to_100("max_disk", max_disk),
        max_replicas=None if max_replicas is None else arguments.limit("max_replicas", max_replicas, 1),
        max_in=None if max_in is None else arguments.limit("max_in", max_in, 1, parse_rate),
        max_out=None if max_out is None else arguments.limit("max_out", max_out, 1, parse_rate),
        survive_rack=survive is not None and bool(arguments.choice("survive", survive, "rack")),
    )
    found = size(given_snapshot(snapshot), needs, given_policy(policy))
    return size_document(found, plan_command(found, source_flags=""))
