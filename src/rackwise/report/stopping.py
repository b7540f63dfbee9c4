"""Why nodes may not stop, in words."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby

from rackwise.batching.batches import retired
from rackwise.model import words
from rackwise.model.obstacle import Blocked, Obstacle, PartitionObstacle, QuorumObstacle, UnknownObstacle
from rackwise.model.snapshot import Snapshot, presumption
from rackwise.report.terminal import wrap
from rackwise.safety.quorum import voters

_STOP_FEWER = "Stop fewer nodes at once."
_CHECK_LISTENERS = "Check that the brokers' listeners can be reached from here, and ask again."


def nodes_named(snapshot: Snapshot, nodes: Collection[int]) -> str:
    """`brokers 1,4`, `controller 101`, or `nodes 1,101`."""
    brokers = {node in snapshot.table.broker_index for node in nodes}
    return words.named("broker" if brokers == {True} else "controller" if brokers == {False} else "node", nodes)


def reason(obstacle: Obstacle) -> str:
    """A clause that can follow "Cannot stop broker 3:"."""
    if isinstance(obstacle, PartitionObstacle):
        return _partition_reason(obstacle)
    if isinstance(obstacle, UnknownObstacle):
        return obstacle.reason
    if obstacle.kind == "no_leader":
        return "the quorum has no leader"
    if obstacle.kind == "alone":
        return f"the quorum has no voter to spare, so {words.named('voter', obstacle.nodes[:1])} may only stop alone"
    lagging = set(obstacle.behind).difference(obstacle.down)
    behind = _aside("voter", {"down": obstacle.down, "not caught up": lagging})
    return f"the quorum would have {words.count(obstacle.left, 'caught-up voter')} and needs {obstacle.need}{behind}"


def remedy(obstacle: Obstacle) -> str:
    match obstacle:
        case PartitionObstacle():
            return _partition_remedy(obstacle)
        case QuorumObstacle(kind="no_leader"):
            return "Wait for an election."
        case QuorumObstacle(down=down) if down:
            return f"Bring back {words.named('voter', down)}."
        case QuorumObstacle(behind=behind) if behind:
            return f"Wait for {words.named('voter', behind)}."
        case UnknownObstacle():
            return obstacle.remedy
    return _STOP_FEWER


def blocked_reason(blocked: Blocked) -> str:
    """Say why a node may not stop, how many partitions are in the way, and what to do."""
    more = f" {_more(blocked.partitions - 1)} in the way." if blocked.partitions > 1 else ""
    return f"{reason(blocked.obstacle)}.{more} {remedy(blocked.obstacle)}"


def verdict_lines(
    snapshot: Snapshot, nodes: Collection[int], obstacles: Sequence[Obstacle], verbose: bool
) -> list[str]:
    subject = nodes_named(snapshot, nodes)
    if not obstacles:
        return wrap(f"OK to stop {subject}.")
    lines = []
    for _, group in groupby(sorted(obstacles, key=lambda o: o.kind), lambda o: o.kind):
        first, *rest = group
        lines += wrap(f"Cannot stop {subject}: {reason(first)}.")
        if verbose:
            lines += [line for obstacle in rest for line in wrap(f"{reason(obstacle)}.", "  ", "    ")]
        more = f"{_more(len(rest))} in the same state; --verbose lists them. " if rest and not verbose else ""
        lines += wrap(more + remedy(first))
    return lines


def down_brokers(snapshot: Snapshot) -> list[int]:
    """The brokers that are down, less those that are retired."""
    return sorted(snapshot.down - retired(snapshot))


def down_warnings(snapshot: Snapshot) -> list[str]:
    """Say which brokers are down, and what to do about it."""
    if not (down := down_brokers(snapshot)):
        return []
    silent = snapshot.silent
    why = (
        " (listed, but not answering)"
        if sorted(silent) == down
        else _aside("broker", {"listed, but not answering": silent})
    )
    advice = _CHECK_LISTENERS if snapshot.down.issuperset(snapshot.table.broker_index) else _bring_back_or_replace(down)
    return [f"{_are('Broker', down)} down{why}. {advice}", *presumption(snapshot)]


def unavailable_warnings(topics: Sequence[str]) -> list[str]:
    """Every topic is named: this is the operator's last chance to see that a glob took in too much."""
    if not topics:
        return []
    return [
        f"--accept-unavailable: {words.count(len(topics), 'topic')} will have partitions offline, or failing writes, "
        f"while their brokers are down: {words.some(topics, len(topics))}."
    ]


def quorum_warnings(snapshot: Snapshot, nodes: Collection[int]) -> list[str]:
    """Warn if the quorum was not checked, or is too small to lose a voter. Neither blocks the stop."""
    if snapshot.quorum is None and snapshot.zookeeper_controller is None:
        return ["The snapshot says nothing of controllers, so the quorum was not checked."]
    if len(voting := voters(snapshot)) <= 2 and (stopping := voting.intersection(nodes)):
        return [
            f"The quorum has only {words.count(len(voting), 'voter')}: while {words.named('node', stopping)} "
            f"{'is' if len(stopping) == 1 else 'are each'} down there is no active controller, and a partition "
            "that loses its leader gets no new one."
        ]
    return []


def _partition_reason(obstacle: PartitionObstacle) -> str:
    partition, need = obstacle.partition, obstacle.need
    left = words.count(obstacle.left, "in-sync replica")
    if obstacle.kind == "factor":
        return f"{partition} has {words.count(obstacle.factor, 'replica')} and needs {need}, so it survives no restart"
    if obstacle.leaderless:
        return f"{partition} has no leader, and may need its replica on {words.named('broker', obstacle.nodes)}"
    if obstacle.kind == "catching_up":
        return f"{partition} has {left} and needs {need}, and {_are('broker', obstacle.nodes)} catching up on it"
    lagging = set(obstacle.out_of_sync).difference(obstacle.down, obstacle.failed)
    states = {
        "still in its ISR, and may be serving": obstacle.maybe_live,
        "down": obstacle.down,
        "on a failed log dir": obstacle.failed,
        "out of sync": lagging,
    }
    return f"{partition} would have {left} and needs {need}{_aside('broker', states)}"


def _partition_remedy(obstacle: PartitionObstacle) -> str:
    match obstacle:
        case PartitionObstacle(not_relocated=str(why)):
            return f"--relocate cannot move it. {why}"
        case PartitionObstacle(kind="factor", partition=partition, min_isr=min_isr):
            factor, topic = min_isr + 1, shlex.quote(partition.topic)
            return (
                f"Raise its factor with `rackwise plan --topics {topic} --replication-factor {factor}`, "
                f"or accept failed writes with --accept-unavailable {topic}."
            )
        case PartitionObstacle(leaderless=True, nodes=nodes, down=down) if waited := set(down).difference(nodes):
            return f"Bring back {words.named('broker', waited)}, so that it can have a leader."
        case PartitionObstacle(leaderless=True, nodes=nodes):
            return f"Wait for it to have a leader; if a broker is wedged, pass --force-node {words.ids(nodes)}."
        case PartitionObstacle(kind="catching_up", nodes=nodes):
            return f"Wait for it to catch up; if it is wedged, pass --force-node {words.ids(nodes)}."
        case PartitionObstacle(maybe_live=unsure, left=0) if unsure:
            return _CHECK_LISTENERS
        case PartitionObstacle(down=down) if down:
            return _bring_back_or_replace(down)
        case PartitionObstacle(failed=failed) if failed:
            return "Replace the replicas on failed log dirs with `rackwise plan --balance none`."
        case PartitionObstacle(out_of_sync=behind) if behind:
            return f"Wait for {words.named('broker', behind)}."
        case PartitionObstacle(maybe_live=unsure, nodes=nodes) if unsure == nodes:
            return _CHECK_LISTENERS
    return _STOP_FEWER


def _bring_back_or_replace(down: Collection[int]) -> str:
    return (
        f"Bring back {words.named('broker', down)}, or replace {'its' if len(down) == 1 else 'their'} replicas with "
        f"`rackwise plan --remove {words.ids(down)}`."
    )


def _aside(noun: str, states: Mapping[str, Collection[int]]) -> str:
    """` (broker 2 is down; broker 5 is out of sync)`, or nothing."""
    clauses = [f"{_are(noun, nodes)} {state}" for state, nodes in states.items() if nodes]
    return f" ({'; '.join(clauses)})" if clauses else ""


def _are(noun: str, nodes: Collection[int]) -> str:
    return f"{words.named(noun, nodes)} {'is' if len(nodes) == 1 else 'are'}"


def _more(count: int) -> str:
    return words.count(count, "more partition is", "more partitions are")
