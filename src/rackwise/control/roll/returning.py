"""During a batch: wait for proof of each restart, then for its replicas, then hand leadership back."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from rackwise.control.roll import proof
from rackwise.control.roll.health import Health, logger_of
from rackwise.control.roll.state import Phase, Restarted
from rackwise.control.roll.turn import Turn
from rackwise.model import words
from rackwise.model.action import AlterConfigs, Elect
from rackwise.model.admin import Resource, same_value
from rackwise.model.nodes import RunHook
from rackwise.model.release import Standing, standing
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import Ints

SETTLED_LOOKS = 2  # one broker's view may be a moment old
STUCK_SECONDS = 60.0  # a new pod may be unschedulable, or slow to pull, for a moment
ELECTING_SECONDS = 60.0
ELECTIONS_AT_ONCE = 500


def gather_proof(turn: Turn) -> None:
    """This comes last in a step, so that a node's health is judged only from looks that follow its proof."""
    for node in turn.at(Phase.ASKED):
        turn.attempts[node] = attempt = proof.weighed(turn.attempts[node], turn.seen)
        job = turn.report(node).job
        vouched = _vouched(turn, node)
        if attempt.phase is Phase.PROVED or vouched:
            turn.advance([node], Phase.PROVED)
            turn.progressed()
        elif vouched is False and not attempt.unwanted:
            _ask_again(turn, node)
        elif job and job.failure:
            turn.attempts[node] = replace(attempt, lapsed=True)
            turn.halt(f"The restart of node {node} failed: {job.failure}.")
        elif turn.overdue and not (job and job.running):
            turn.attempts[node] = replace(attempt, lapsed=True)
        elif node in turn.state.inherited and turn.seen.snapshot and proof.there(node, turn.seen.snapshot):
            _reconsider(turn, node)


def _vouched(turn: Turn, node: int) -> bool | None:
    """The operator's word is about an earlier run, and not about a request of this one.

    It counts only where there is doubt: the flag may still be on the command line when the node is next under way.
    """
    word, attempt = turn.report(node).vouched, turn.attempts[node]
    in_doubt = attempt.erased or (attempt.marker is None and (attempt.lapsed or bool(word)))
    if node in turn.state.asked or not in_doubt or (word and proof.unchanged(attempt, turn.seen)):
        return None
    return word


def _reconsider(turn: Turn, node: int) -> None:
    """The command of a run that was killed lives on, and may yet act. It gets nearly all the time that ours would."""
    attempt = turn.attempts[node]
    if not attempt.lapsed and turn.now - turn.state.progress_at < 0.9 * turn.options.patience:
        return
    if attempt.unwanted:
        _let_go(turn, node)
    elif proof.unchanged(attempt, turn.seen) and f"again {node}" not in turn.state.said:
        _ask_again(turn, node)
    elif attempt.marker is None and attempt.identity is None:
        del turn.attempts[node]
        turn.halt(f"Nothing shows whether the earlier run restarted node {node}. The next run will restart it.")
    elif attempt.erased and attempt.again:  # the roll was started over, so it is to be restarted either way
        del turn.attempts[node]
        turn.state.inherited -= {node}
        turn.progressed()
    elif attempt.erased:
        _halt_in_doubt(turn, node)


def _ask_again(turn: Turn, node: int) -> None:
    turn.say(f"again {node}", f"The earlier request did not restart node {node}, so it is asked once more.")
    del turn.attempts[node]
    turn.state.inherited -= {node}
    turn.progressed()


def _let_go(turn: Turn, node: int) -> None:
    turn.say(f"let go {node}", f"Node {node} is serving and this roll does not name it, so it is left as it is.")
    attempt, record = turn.attempts.pop(node), turn.state.record
    if attempt.marker and proof.marked(attempt, turn.seen):
        turn.actions.append(AlterConfigs({logger_of(node): {attempt.marker.logger: attempt.marker.original}}))
    turn.state.record = replace(record, nodes=tuple(each for each in record.nodes if each != node))
    turn.state.inherited -= {node}
    turn.progressed()


def _doubt(turn: Turn, node: int) -> None:
    """The command may yet act, so it has its time."""
    if _vouched(turn, node) is not None:
        return
    if turn.overdue:
        _halt_in_doubt(turn, node)
    elif node not in turn.state.inherited or not turn.attempts[node].lapsed:
        waiting = f"Node {node} has lost the logger level that we set, which a reload of log4j would explain too."
        resumed = node in turn.state.inherited
        way_out = f" If its uptime shows a restart, run this again with --restarted {node}." if resumed else ""
        turn.say(f"erased {node}", f"{waiting} Waiting to see it stop.{way_out}", repeat=False)


def _halt_in_doubt(turn: Turn, node: int) -> None:
    turn.halt(
        f"Cannot tell whether node {node} has restarted: it has lost the logger level that we set, but was not seen "
        f"to stop, and a reload of log4j has that effect too. Look at its uptime, then add --restarted {node} or "
        f"--not-restarted {node}."
    )


def await_batch(turn: Turn, snapshot: Snapshot, health: Mapping[int, Health]) -> None:
    state = turn.state
    if closing := turn.at(Phase.CLOSING):
        _close(turn, snapshot, closing)
        return
    unwell = {}
    for node in turn.at(Phase.ASKED, Phase.PROVED):
        attempt = turn.attempts[node]
        if attempt.phase is Phase.PROVED:
            turn.attempts[node] = attempt = proof.stamped(attempt, snapshot)
        job = turn.report(node).job
        if attempt.phase is Phase.PROVED and job and job.failure:
            turn.halt(f"Node {node} has restarted, but its command failed: {job.failure}.")
            return
        if attempt.phase is Phase.PROVED and node in state.inherited and _outdated(turn, node):
            del turn.attempts[node]  # its pod's template has changed again, so it is still to do
            state.inherited -= {node}
            return
        if attempt.phase is Phase.ASKED and health[node].state == "catching up" and proof.unchanged(attempt, turn.seen):
            unwell[node] = health[node]._replace(state="not yet restarted")  # it leaves its ISRs as it shuts down
        elif health[node].state != "serving":
            unwell[node] = health[node]
        elif attempt.phase is Phase.ASKED:
            unwell[node] = Health("serving", "not seen to restart")
            if attempt.erased and not (job and job.running) and not proof.unchanged(attempt, turn.seen):
                _doubt(turn, node)
        elif lacking := _not_quite_back(turn, snapshot, node):
            unwell[node] = lacking
    stuck = [node for node in turn.at(Phase.PROVED) if health[node].state == "stuck"]
    state.stuck_at = (state.stuck_at or turn.now) if stuck else None
    if state.stuck_at is not None and turn.now - state.stuck_at >= min(STUCK_SECONDS, turn.options.patience / 2):
        turn.halt(f"Node {stuck[0]} is {health[stuck[0]]} after its restart. Mend it before the roll goes on.")
    state.settled = 0 if unwell else state.settled + 1
    if unwell:
        turn.wait_for(unwell)
    elif (
        state.settled >= SETTLED_LOOKS
        and _upgraded(turn, snapshot)
        and _configured(turn, nodes := turn.at(Phase.PROVED))
    ):
        turn.advance(nodes, Phase.CLOSING)
        turn.progressed()
        turn.actions.append(RunHook("after", tuple(nodes)))
        _close(turn, snapshot, [])


def _outdated(turn: Turn, node: int) -> bool:
    """A node that this roll does not name is never restarted again, whatever its pod's template."""
    return bool(turn.report(node).outdated) and not turn.attempts[node].unwanted


def _not_quite_back(turn: Turn, snapshot: Snapshot, node: int) -> Health | None:
    """For a node that has restarted, and serves."""
    if not proof.voting_again(turn.attempts[node], snapshot):
        return Health("catching up", "behind the quorum's leader")
    if (job := turn.report(node).job) and job.running:
        return Health("serving", "but its restart command is still running")
    if _standing(turn, snapshot, node) is Standing.UNKNOWN:
        return Health("not ready", "it does not tell its release")
    return None


def _standing(turn: Turn, snapshot: Snapshot, node: int) -> Standing:
    wanted = turn.state.record.release
    return standing(snapshot, node, wanted) if wanted else Standing.ON


def _upgraded(turn: Turn, snapshot: Snapshot) -> bool:
    """A node that has come back on another release is still to do."""
    wrong = [node for node in turn.at(Phase.PROVED) if _standing(turn, snapshot, node) is not Standing.ON]
    for node in wrong:
        del turn.attempts[node]
        turn.halt(
            f"Node {node} came back on {snapshot.release(node) or 'a later release'}, not {turn.state.record.release}. "
            "The restart must install the release, or find it installed."
        )
    return not wrong


def _configured(turn: Turn, nodes: list[int]) -> bool:
    for node in nodes:
        settings = turn.seen.configs.get(Resource("broker", str(node)), {})
        for key, wanted in turn.options.expected.get(node, {}).items():
            if not same_value(settings.get(key), wanted):
                for each in nodes:
                    del turn.attempts[each]
                turn.halt(f"Node {node} came back without the new {key}. Put it in the node's own properties file.")
                return False
    return True


def _close(turn: Turn, snapshot: Snapshot, closing: list[int]) -> None:
    """Called with no nodes, it only starts the elections."""
    jobs = {node: job for node in closing if (job := turn.report(node).job) and job.task == "after"}
    due = _not_leading(snapshot, turn.at(Phase.CLOSING))
    first = list(snapshot.table.partition_ids(due[:ELECTIONS_AT_ONCE]))
    electing = first and turn.now - turn.state.progress_at < ELECTING_SECONDS
    if electing:
        turn.actions.append(Elect(tuple(first)))
        if len(due) < turn.state.least.get("elections", len(due) + 1):
            turn.state.least, turn.state.progress_at = {"elections": len(due)}, turn.now
    if not closing or electing:
        return
    if running := [node for node, job in jobs.items() if job.running]:
        if turn.overdue:
            turn.halt(f"The --after command for node {running[0]} is still running. Raise --timeout.")
        return
    for node, job in jobs.items():
        if job.failure:
            turn.halt(f"The --after command failed for node {node}: {job.failure}.")
            return
    if first:
        names = words.some(first, total=len(due))
        turn.say("elections", f"The preferred leaders of {names} did not take over. Going on.")
    closing = [node for node in closing if not turn.attempts.pop(node).again]
    if not closing:
        turn.progressed()
        return
    turn.done.update(closing)
    turn.state.batches += (tuple(closing),)
    turn.state.planned = tuple(rest for b in turn.state.planned if (rest := tuple(n for n in b if n not in closing)))
    turn.state.resume_at, turn.state.warm_at = turn.now + turn.options.pause, turn.now + turn.options.warm_up
    turn.state.errands, turn.state.setback = 0, None
    turn.progressed()
    turn.state.progress_at = turn.state.resume_at
    turn.actions.append(Restarted(tuple(closing), len(turn.done), len(turn.state.record.nodes)))


def _not_leading(snapshot: Snapshot, nodes: list[int]) -> Ints:
    """The rows of the partitions that they could lead as preferred leaders, and do not."""
    table = snapshot.table
    preferred, nodes = table.replicas[:, 0], [node for node in nodes if node not in snapshot.demoted]
    due = np.isin(table.brokers[preferred], nodes) & table.in_sync[:, 0] & (table.leader != preferred) & ~table.moving
    return np.flatnonzero(due)
