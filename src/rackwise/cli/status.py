"""`rackwise status`."""

from collections.abc import Iterator

import click
from msgspec import structs

from rackwise.cli.options import PERCENT, json_flag, option, verbose_flag
from rackwise.cli.several import Answer, ask_all, tell_all
from rackwise.cli.source import Source, with_source
from rackwise.cluster.interface import Cluster
from rackwise.control.loans import override
from rackwise.control.throttles import THROTTLES
from rackwise.model import words
from rackwise.model.admin import Resource
from rackwise.model.errors import Denied, Unsupported
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.snapshot import Snapshot
from rackwise.planner.survey import NAMED, survey
from rackwise.report.moves import leftovers
from rackwise.report.status import status_lines


@click.command("status")
@option("--tolerance", type=PERCENT, default="5", show_default=True, help="How far from its share a broker may be.")
@with_source(policy=True, many=True)
@json_flag
@verbose_flag
def command(sources: list[Source], tolerance: float, as_json: bool, verbose: bool) -> int:
    """Show replicas, leaders, skew and disk by broker and rack, with unhealthy partitions, moves and the quorum.

    \b
    Example:
      rackwise status -b kafka1:9092
    """

    def ask(source: Source) -> Answer:
        policy, throttled = source.policy(), []
        if source.rehearsal:
            snapshot = source.snapshot()
        else:
            with source.cluster() as cluster:
                snapshot = cluster.snapshot()
                throttled = list(_left_behind(source, cluster, snapshot))
        found = survey(snapshot, policy, tolerance, None if verbose else NAMED)
        return Answer(
            0, list(status_lines(found, throttled, verbose)), structs.asdict(found) | {"throttles": throttled}
        )

    return tell_all(sources, ask_all(sources, ask), as_json)


def _left_behind(source: Source, cluster: Cluster, snapshot: Snapshot) -> Iterator[str]:
    """Throttles that serve no move."""
    if snapshot.table.moving.any():
        return
    with source.journal(snapshot.cluster_id, None) as journal:
        ledger = journal.read(LEDGER, Ledger) or Ledger()
    yield from leftovers(ledger)
    resources = [Resource("broker", str(b)) for b in snapshot.broker] + [Resource("topic", t) for t in snapshot.topic]
    try:
        configs = cluster.configs(resources, THROTTLES)
    except (Denied, Unsupported) as error:
        yield f"Throttles are unknown. {error}"
        return
    ours = {(loan.resource, loan.key) for loan in ledger.loans}
    others = [
        r for r in sorted(configs) if any(override(configs[r], key) and (r, key) not in ours for key in THROTTLES)
    ]
    if others:
        places = words.some([f"{resource.kind} {resource.name}" for resource in others], 5)
        yield f"Throttles are set on {places}, though nothing is moving. They are not in this user's journal."
