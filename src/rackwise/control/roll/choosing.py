"""Between batches: wait for the cluster to be well, choose the next batch, clear and prepare it, and restart it."""

from collections import Counter
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from rackwise.batching.batches import Batch, fewest_batches
from rackwise.control.roll import errands, proof
from rackwise.control.roll.health import Health, logger_of
from rackwise.control.roll.relocation import Relocation
from rackwise.control.roll.state import Attempt, Holding, Phase, Restarting
from rackwise.control.roll.turn import Turn
from rackwise.model import words
from rackwise.model.action import AlterConfigs, Notice
from rackwise.model.nodes import Follow, Restart, RunHook
from rackwise.model.obstacle import Blocked
from rackwise.model.release import Standing, standing
from rackwise.model.snapshot import Snapshot
from rackwise.safety.quorum import active_controller
from rackwise.safety.stopping import StopRules

MARKING_SECONDS = 30.0  # after which a broker that does not show our marker goes without


def next_batch(turn: Turn, snapshot: Snapshot, health: Mapping[int, Health]) -> None:
    turn.thorough = True
    _finish_preparing(turn)
    if turn.state.halt or turn.at(Phase.PREPARING) or not turn.may_start or not turn.state.fresh:
        return
    if _pass_over_upgraded(turn, snapshot):
        return
    rules = turn.options.rules_for_batches(snapshot, turn.state.homes)
    if not (batch := _choose(turn, rules, health)) or not (batch := _cleared(turn, batch, snapshot)):
        return
    if new := [node for node in batch if node not in turn.attempts]:
        _prepare(turn, new, batch)
    elif unread := [node for node in batch if turn.report(node).identity_failure]:
        turn.halt(f"The identity of node {unread[0]} cannot be read: {turn.report(unread[0]).identity_failure}.")
    elif unmarked := [node for node in batch if proof.marked(turn.attempts[node], turn.seen) is False]:
        # They have restarted by themselves, perhaps before the reason for this roll.
        turn.advance(unmarked, Phase.PREPARING)
        turn.progressed()
    else:
        for node in batch:
            asked, identity = turn.attempts[node].entering(Phase.ASKED), turn.report(node).identity
            there, led = proof.there(node, snapshot), proof.led_by(node, snapshot)
            turn.attempts[node] = Attempt(node, asked.phase, proof.kept(identity), asked.marker, there, led=led)
        turn.state.settled, turn.thorough = 0, False
        if turn.state.asked != batch:  # asking again is no progress
            turn.state.asked = batch
            turn.progressed()
        turn.say(f"restarting {batch}", Restarting(batch, max(len(turn.state.planned) - 1, 0)))
        turn.actions.append(Restart(batch))


def _pass_over_upgraded(turn: Turn, snapshot: Snapshot) -> bool:
    """Something else may have brought a node to the release, or past it, since this roll was shown."""
    record = turn.state.record
    found = {node: standing(snapshot, node, record.release) for node in turn.pending} if record.release else {}
    if ahead := [node for node, each in found.items() if each is Standing.AHEAD]:
        turn.halt(f"{record.release} is now older than the release of {words.named('node', ahead)}.", refused=True)
    elif upgraded := [node for node, each in found.items() if each is Standing.ON and node not in turn.attempts]:
        turn.actions.append(Notice(f"Leaving out {words.named('node', upgraded)}, now on {record.release}."))
        turn.state.record = replace(record, nodes=tuple(node for node in record.nodes if node not in upgraded))
    return bool(ahead or upgraded)


def _choose(turn: Turn, rules: StopRules, health: Mapping[int, Health]) -> Batch:
    """Nothing, while it is better to wait."""
    state, options, pending = turn.state, turn.options, turn.pending
    unwell = {node: each for node, each in health.items() if each.state != "serving"}
    stuck = [node for node, each in unwell.items() if each.state == "stuck" and node not in options.force_nodes]
    if hopeless := [node for node in stuck if node not in pending or not turn.report(node).outdated]:
        node = hopeless[0]
        turn.halt(f"Node {node} is {unwell[node]}, and this roll would not change it. Mend it first.", refused=True)
        return ()
    forced = [node for node in pending if node in options.force_nodes and node in unwell]
    for node in stuck + forced:
        if unwell[node].state not in ("recovering logs", "perhaps recovering logs") and rules.allows([node]):
            return (node,)
    if awaited := {node: each for node, each in unwell.items() if node not in options.force_nodes or node in pending}:
        turn.wait_for(awaited)
        return ()

    canary = options.canary and not turn.done
    found = fewest_batches(rules, pending, _cap(turn), options.condition, canary, state.planned)
    state.planned = found.batches
    if not found.batches or (found.blocked and active_controller(rules.snapshot) in found.batches[0]):
        _hold(turn, found.blocked, [blocked.node for blocked in found.blocked])
        return ()
    batch = _within_budgets(turn, found.batches[0], active_controller(rules.snapshot))
    return batch if rules.allows(batch) else ()


def _cleared(turn: Turn, batch: Batch, snapshot: Snapshot) -> Batch:
    """As much of the batch as may stop on this very look. Nothing, while it has partitions or leaders to give up."""
    state, options = turn.state, turn.options
    if options.relocate:
        relocation = Relocation(snapshot, state.homes, options.relocate, options.policy, options.limits.max_disk)
        later = [tuple(node for node in each if node not in batch) for each in state.planned]
        found = relocation.clearance(batch, later, active_controller(snapshot), options.accept_unavailable)
        if found.obstacle:
            pid, why = found.obstacle
            turn.say(f"stranded {why}", f"Waiting: {pid} cannot leave {words.named('broker', found.batch)}. {why}")
            if turn.overdue:
                turn.halt(f"Cannot move {pid} off {words.named('broker', found.batch)}. {why}", refused=True)
            return ()
        if found.moves:
            errands.relocate(turn, found, snapshot)
            return ()
        batch = found.batch
    if state.moves_replicas and not (rules := options.rules(snapshot)).allows(batch):
        _hold(turn, tuple(rules.blocked(batch).values()), batch)
        return ()
    return () if options.drain_leaders and errands.drain(turn, batch, snapshot) else batch


def _hold(turn: Turn, blocked: tuple[Blocked, ...], nodes: Collection[int]) -> None:
    turn.say("blocked", Holding(blocked))
    if turn.overdue:
        turn.halt(f"It has not become safe to stop {words.named('node', nodes)}. `rackwise ok-to-stop` says why.", True)


def _cap(turn: Turn) -> int:
    budgets = {budget for node in turn.pending if (budget := turn.report(node).budget)}
    if len(budgets) == 1 and 0 < (only := budgets.pop()).allowed < min(turn.options.cap, len(turn.pending)):
        turn.say(only.name, f"Batches shrink to {only.allowed}, as disruption budget {only.name} allows.", False)
        return only.allowed
    return turn.options.cap


def _within_budgets(turn: Turn, batch: Batch, controller: int | None) -> Batch:
    spent: Counter[str] = Counter()
    kept, limit = [], None
    for node in sorted(batch, key=lambda node: node == controller):
        budget = turn.report(node).budget
        if budget and spent[budget.name] >= budget.allowed:
            limit = budget
        elif node != controller or limit is None:
            kept.append(node)
            spent.update([budget.name] if budget else [])
    if limit and kept:
        turn.say(limit.name, f"Batches shrink to what disruption budget {limit.name} allows.", repeat=False)
    elif limit:
        turn.say(limit.name + " spent", f"Waiting: disruption budget {limit.name} allows no eviction.")
        if turn.overdue:
            turn.halt(f"Disruption budget {limit.name} allows no eviction. Look at it with kubectl get pdb.", True)
    return tuple(sorted(kept))


def _prepare(turn: Turn, nodes: list[int], batch: Batch) -> None:
    markers = {node: proof.new_marker(node, turn.seen) for node in nodes}
    turn.attempts |= {node: Attempt(node, marker=marker) for node, marker in markers.items()}
    turn.progressed()
    turn.actions += [Follow(tuple(sorted({*batch, *turn.attempts}))), RunHook("before", tuple(nodes))]
    _mark(turn, nodes)


def _mark(turn: Turn, nodes: list[int]) -> None:
    markers = {node: turn.attempts[node].marker for node in nodes}
    if changes := {logger_of(node): {marker.logger: marker.level} for node, marker in markers.items() if marker}:
        turn.actions.append(AlterConfigs(changes))


def _finish_preparing(turn: Turn) -> None:
    answers = (item for result in turn.seen.results for item in result.rejected.items())
    rejected = {part for part, rejection in answers if rejection.final}
    for node in turn.at(Phase.PREPARING):
        attempt, job = turn.attempts[node], turn.report(node).job
        job = job if job and job.task == "before" else None
        if job and job.failure:
            turn.halt(f"The --before command failed for node {node}: {job.failure}.")
        elif job and job.running:
            if turn.now - turn.state.progress_at >= MARKING_SECONDS:
                turn.say(f"before {node}", f"Waiting: the --before command for node {node} is running.")
            if turn.overdue:
                turn.halt(f"The --before command for node {node} is still running. Raise --timeout.")
        elif attempt.marker is None or proof.marked(attempt, turn.seen):
            turn.advance([node], Phase.PREPARED)
        elif logger_of(node) in rejected or turn.now - turn.state.progress_at >= MARKING_SECONDS:
            turn.attempts[node] = replace(attempt.entering(Phase.PREPARED), marker=None)
    _mark(turn, turn.at(Phase.PREPARING))
