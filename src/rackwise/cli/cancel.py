"""`rackwise cancel`."""

import click

from rackwise.cli.moving import carry_out, complete, give_up
from rackwise.cli.options import changing, confirm, globs, json_flag, verbose_flag
from rackwise.cli.source import Source, with_source
from rackwise.control.apply import preflight
from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.errors import Refused
from rackwise.model.moves import LEDGER, Ledger, Limits
from rackwise.model.snapshot import Partition, Snapshot
from rackwise.policy.globs import matches, require_matched, select
from rackwise.report import moves as report
from rackwise.report.terminal import Results

LIMITS = Limits(at_once=1000, throttle=None, patience=60, undo=True, cancel=True)


@click.command("cancel")
@globs("--topics", "Stop only the moves of these topics.")
@with_source()
@changing
@json_flag
@verbose_flag
def command(source: Source, topics: tuple[str, ...], yes: bool, dry_run: bool, as_json: bool, verbose: bool) -> None:
    """Stop moves in flight, restore the order of their replicas where it is known, and put back our throttles.

    \b
    Example:
      rackwise cancel -b kafka1:9092
    """
    results = Results(as_json)
    with source.opened("cancel", dry_run) as (cluster, journal):
        snapshot, ledger = cluster.snapshot(Scope(quorum=False)), journal.read(LEDGER, Ledger) or Ledger()
        work = preflight.prepare_cancel(snapshot, _chosen(snapshot, ledger, topics), ledger, LIMITS)
        preflight.require_rights(work, LIMITS, cluster.rights(()))
        names = [move.id for move in work.moves]
        shown = words.some(sorted(names), len(names) if verbose else 5)
        results.say(f"To cancel: {shown}." if names else "There is no move to cancel.")
        results.say(*report.grouped("Not cancelled", work.held, verbose))
        results.say(*["Our throttles and other borrowed configs are put back."] * bool(ledger.loans))
        state, signals = None, list[int]()
        if not dry_run and (work.moves or ledger.loans):
            confirm("Go ahead?", yes)
            state, signals = carry_out(cluster, journal, work, LIMITS, ledger, snapshot, source.rehearsal)
            results.say(*report.ending(state, cluster.clock.now() - state.began, verbose) if names else ())
            results.say(*report.leftovers(state.ledger))
    results.document({"dry_run": dry_run, "partitions": report.outcomes(work, state)})
    if state and not complete(state):
        give_up(state.stopping or "Not every move was cancelled.", state.changed, signals, refused=False)
    if work.held:
        why = "Cancelling would cost in-sync replicas. Let those moves finish, or bring their brokers back."
        if state and state.changed:
            give_up(why, True, signals, refused=False)
        raise Refused(why)
    if state and state.ledger.loans and not work.bystanders:
        give_up("Some configs are on brokers that are down.", True, signals, refused=False)


def _chosen(snapshot: Snapshot, ledger: Ledger, topics: tuple[str, ...]) -> list[Partition]:
    """Those in flight, and those that a cancel cut short left in the wrong order."""
    table = snapshot.table
    require_matched(select(table.topics, topics).unmatched, table.topics)
    found = [table.row(n) for n in table.moving.nonzero()[0].tolist()]
    for change in ledger.flying:
        partition = snapshot.partition.get(change.id)
        if partition and not partition.moving and partition.replicas != change.replicas:
            found.append(partition)
    return [partition for partition in found if matches(partition.topic, topics or ["*"])]
