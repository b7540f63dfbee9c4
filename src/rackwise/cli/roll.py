"""`rackwise roll`."""

import click
from msgspec.structs import replace

from rackwise.cli import rolling
from rackwise.cli.options import changing, confirm, json_flag, option
from rackwise.cli.restarting import Restarts, with_restarts
from rackwise.cli.source import Source, with_source
from rackwise.control import roll
from rackwise.drivers.interface import Driver
from rackwise.model import words
from rackwise.model.errors import BadInput, Refused
from rackwise.model.snapshot import Snapshot
from rackwise.planner.batches import rollable
from rackwise.report.terminal import Results, note


@click.command("roll")
@with_restarts
@option("--all", "every_pod", is_flag=True, help="With --kubernetes, roll the pods that are up to date too.")
@option("--start-over", is_flag=True, help="Forget an interrupted roll, and restart its nodes again.")
@with_source()
@changing
@json_flag
def command(
    source: Source, restarts: Restarts, every_pod: bool, start_over: bool, yes: bool, dry_run: bool, as_json: bool
) -> int:
    """Restart nodes in the fewest batches that fail no write. Run it again to resume.

    \b
    Examples:
      rackwise roll -b kafka1:9092 --dry-run
      rackwise roll -b kafka1:9092 \\
          --restart 'ssh {host} sudo systemctl restart kafka'
    """
    results, pods = Results(as_json), restarts.pods(source)
    if dry_run and source.rehearsal:
        snapshot = source.snapshot()
        options = rolling.options_for(restarts, snapshot, True, {})
        found, document = rolling.preview(source, snapshot, restarts.nodes or rollable(snapshot), options, results)
        results.document(document)
        return int(bool(found.blocked))
    with source.opened("roll", dry_run) as (cluster, journal):
        snapshot, now = cluster.snapshot(), cluster.clock.now()
        earlier = journal.read(roll.ROLL, roll.RollRecord)
        nodes, earlier = _resumed(_nodes(snapshot, restarts, pods, every_pod), earlier, restarts, start_over, now)
        pending = nodes.difference(earlier.done if earlier else ())
        if not pending:
            results.say(
                "Every pod is up to date. Pass --all to restart them all the same." if pods else "No node is left."
            )
        options = rolling.options_for(restarts, snapshot, not (earlier and earlier.done), {})
        found, document = rolling.preview(source, snapshot, pending, options, results)
        if dry_run or not pending:
            results.document(document)
            return int(bool(found.blocked))
        driver = restarts.driver(cluster, snapshot, pending, pods, {})
        rolling.require_possible(found)
        confirm("Go ahead?", yes)
        state = roll.begin(nodes, options, earlier, snapshot, cluster.clock.now())
        state, signals = rolling.run_roll(cluster, journal, driver, state)
        seconds = cluster.clock.now() - state.began
    results.say(rolling.summary(state, seconds))
    ran = {"batches": state.batches, "restarted": state.record.done, "seconds": round(seconds, 1)}
    results.document(document | ran | {"rehearsal": source.rehearsal, "halted": state.halted})
    rolling.require_finished(state, signals, restarts)
    return 0


def _nodes(snapshot: Snapshot, restarts: Restarts, pods: Driver | None, every_pod: bool) -> frozenset[int]:
    if pods is None:
        return frozenset(restarts.nodes or rollable(snapshot))
    reports = pods.observe(snapshot)
    known = rollable(snapshot).union(snapshot.broker)
    if strangers := reports.keys() - known:
        raise BadInput(
            f"The pods seem to be {words.named('node', reports)}, but the cluster has no "
            f"{words.named('node', strangers)}. Pass --node-offset or --node-label."
        )
    if podless := set(restarts.nodes or ()) - reports.keys():
        raise BadInput(f"--nodes: no pod that --kubernetes selects is {words.named('node', podless)}.")
    return frozenset(node for node in restarts.nodes or reports if every_pod or reports[node].outdated)


def _resumed(
    nodes: frozenset[int], earlier: roll.RollRecord | None, restarts: Restarts, start_over: bool, now: float
) -> tuple[frozenset[int], roll.RollRecord | None]:
    """A node that may be restarting is never forgotten, even by a roll that starts over."""
    if earlier is None:
        return nodes, None
    under_way = tuple(attempt for attempt in earlier.attempts if attempt.stage in ("asked", "proved"))
    outdated_again = restarts.kubernetes and not nodes >= set(earlier.nodes)
    if start_over or outdated_again:
        under_way = tuple(replace(a, again=start_over and a.node in nodes) for a in under_way)
        nodes = nodes.union(attempt.node for attempt in under_way)
        return nodes, roll.RollRecord(tuple(sorted(nodes)), now, (), under_way)
    if nodes != set(earlier.nodes):
        raise Refused(
            f"A roll of {words.named('node', earlier.nodes)} was interrupted. Finish it with "
            f"--nodes {words.ids(earlier.nodes)}, or pass --start-over."
        )
    done = f"{words.named('node', earlier.done)} will not be restarted again" if earlier.done else "none is done yet"
    note(f"Resuming the roll begun {words.duration(max(now - earlier.began, 0))} ago: {done}.")
    return nodes, earlier
