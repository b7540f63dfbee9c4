"""What `broker` and `elect` say, before and after."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rackwise.control.broker.backlog import Backlog
from rackwise.control.broker.handover import Handover
from rackwise.model import words
from rackwise.model.connection import Secret
from rackwise.model.moves import BURST_SECONDS, Move
from rackwise.model.run import Outcome
from rackwise.model.snapshot import Snapshot
from rackwise.operations.broker.workflow import Agenda, Kind, PreparedWorkflow, Step, Worked, Workflow
from rackwise.operations.source import Source
from rackwise.report import moves
from rackwise.report.moves import grouped
from rackwise.report.terminal import wrap

_MARKS = {"broker demote": "demoted", "broker rebuild": "being rebuilt"}


def preview(prepared: PreparedWorkflow, verbose: bool) -> Iterator[str]:
    agenda, workflow = prepared.agenda, prepared.workflow
    yield from agenda.known.snapshot.unknown
    if agenda.backlog and agenda.backlog.behind:
        yield _behind(agenda.backlog, workflow, agenda)
    shown = [step for step in agenda.steps if step.kind is not Kind.FORGET]
    for number, step in enumerate(shown, 1):
        sentence = _step(step, workflow, agenda)
        yield from wrap(f"{number}. {sentence}", hang="   ") if len(shown) > 1 else [sentence]
    expected = prepared.estimate
    if agenda.work and agenda.work.moves and workflow.limits and expected and agenda.steps:
        if flying := sorted(agenda.work.flying):
            yield f"This takes over the moves in flight of {words.some(flying)}, whoever began them."
        yield from moves.pace(workflow.limits, prepared.findings)
        yield from moves.time_needed(expected, workflow.limits)
        yield from moves.across_racks(expected, verbose)
        yield from moves.cautions(agenda.work, agenda.known.snapshot.down)
    if agenda.backlog and agenda.has(Kind.CATCH_UP):
        yield from _catching_up(agenda.backlog, workflow)
    if prepared.paced and prepared.changes:
        yield "That throttle is the one that the last run had. Pass --throttle for another."
    if prepared.changes and any(run.claim.exclusive for run in prepared.findings.running):
        yield "Another run is in progress. This waits for its lease; where there is no lease, it ends that run."
    yield from agenda.notes
    yield from grouped("Held until that changes", agenda.held, verbose)
    yield from grouped("Left as it is", agenda.spared, verbose)
    if verbose:
        reorders = next((step.reorders for step in agenda.steps if step.reorders), ())
        yield from map(_change, sorted(agenda.work.moves if agenda.work else reorders, key=lambda move: move.id))


def _step(step: Step, workflow: Workflow, agenda: Agenda) -> str:
    brokers, partitions = words.named("broker", step.brokers), words.count(len(step.reorders), "partition")
    match step.kind:
        case Kind.MARK:
            return f"Mark {brokers} as {_MARKS.get(workflow.command, 'retired')}."
        case Kind.CORDON:
            return f"Cordon {brokers}, so that Kafka puts no new partition there."
        case Kind.DRAIN:
            return _draining(brokers, step, agenda)
        case Kind.SWEEP:
            return f"Move whatever Kafka has put on {brokers} before the cordon."
        case Kind.CLEAR:
            return f"Clear the throttles{' and any cordon' if workflow.unregisters else ''} of {brokers}."
        case Kind.UNREGISTER:
            return f"Unregister {brokers} from the cluster."
        case Kind.THROTTLE:
            return f"Throttle what {brokers} copies to {workflow.limits and workflow.limits.throttle} in all."
        case Kind.DEMOTE:
            return f"Give the lead of {partitions} to {_takers(step.reorders)}."
        case Kind.CATCH_UP:
            return f"Wait until {brokers} is in sync, and put back our throttles."
        case Kind.UNCORDON:
            return f"Lift the cordon on {brokers}."
        case Kind.UNMARK:
            return f"Clear the mark on {brokers}."
        case Kind.ELECT:
            return f"Hand {partitions} back to {_takers(step.reorders)}."
    return f"Put back the order of replicas, and the leader, of {partitions}."


def _draining(brokers: str, step: Step, agenda: Agenda) -> str:
    planned = [move for move in agenda.work.moves if step.brokers.isdisjoint(move.target)] if agenda.work else []
    if not planned:
        return f"Confirm that nothing is on {brokers}, and move whatever has arrived."
    replicas, size = words.count(sum(len(move.adding) for move in planned), "replica"), sum(m.bytes for m in planned)
    takers = words.named("broker", {b for move in planned for b in move.adding})
    where = f" to {takers}" if any(move.adding for move in planned) else ""
    return f"Move {replicas} ({words.size(size)}) off {brokers}{where}, and then whatever has arrived meanwhile."


def _takers(reorders: tuple[Move, ...]) -> str:
    counts = Counter(move.target[0] for move in reorders)
    if len(counts) == 1:
        return words.named("broker", counts)
    return words.some([f"broker {b} ({n:,})" for b, n in sorted(counts.items())], 6)


def _change(move: Move) -> str:
    if move.origin == move.target:
        return f"{move.id}: broker {move.target[0]} is to lead"
    return f"{move.id}: {list(move.origin)} -> {list(move.target)}{moves.sources(move)}"


def _behind(found: Backlog, workflow: Workflow, agenda: Agenda) -> str:
    broker, partitions = words.named("Broker", workflow.brokers), words.count(found.partitions, "partition")
    if workflow.brokers <= agenda.known.snapshot.down:
        return f"{broker} is down. With empty disks it has {partitions} to copy ({words.size(found.bytes)})."
    has = f"{words.size(found.copied)} of {words.size(found.bytes)}"
    return f"{broker} is out of sync on {found.behind:,} of {partitions}, and has {has}."


def _catching_up(found: Backlog, workflow: Workflow) -> Iterator[str]:
    throttle = workflow.limits.throttle if workflow.limits else None
    if found.short and throttle:
        names = words.some([partition.id for partition in found.short])
        yield f"Not throttled, as writes fail until they are in sync: {names}."
    to_copy = found.bytes - found.copied - sum(partition.size or 0 for partition in found.short)
    if throttle and (seconds := to_copy / throttle.least) >= BURST_SECONDS:
        yield f"Copying takes about {words.duration(seconds)}, and longer for what is written meanwhile."


def ending(prepared: PreparedWorkflow, worked: Worked, source: Source, verbose: bool) -> Iterator[str]:
    if worked.ran.outcome is Outcome.TAKEN_OVER:
        return
    seconds = words.duration(worked.ran.seconds)
    for kind, operation in worked.operations.items():
        tally = operation.tally
        done = words.count(tally.total, "partition")
        done = done if tally.done == tally.total else f"{tally.done:,} of {done}"
        if isinstance(operation, Handover):
            yield f"{'Put back the order' if kind is Kind.RESTORE else 'Changed the leader'} of {done}."
            yield from grouped("Not changed", operation.failed, verbose)
        elif kind is Kind.CATCH_UP and tally.total:
            yield f"In sync on {done}, after copying {words.size(worked.copied)} in {seconds}."
        elif kind is Kind.DRAIN and tally.total:
            yield f"Changed {done} and copied {words.size(tally.copied)} in {seconds}."
        elif kind is Kind.SWEEP and tally.total:
            yield f"After the cordon, changed {done} more and copied {words.size(tally.copied)}."
    for drain in worked.drains[-1:]:
        yield from moves.unfinished(drain.rounds[-1].state, verbose) if drain.rounds else ()
        yield from grouped("Held", drain.held, verbose) if worked.ran.halt and not drain.moving else ()
    if worked.ran.halt is None:
        yield from _goal(prepared.workflow, worked.agenda, source, changed=prepared.changes)
    elif worked.finished(Kind.MARK) and not worked.finished(Kind.UNMARK):
        ids, state = words.ids(prepared.workflow.brokers), _MARKS.get(prepared.workflow.command, "retired")
        yield f"The mark stays, with {words.named('broker', prepared.workflow.brokers)} as {state}."
        yield from _suggestion("To undo that:", f"reinstate {ids}", source)


def _goal(workflow: Workflow, agenda: Agenda, source: Source, changed: bool) -> Iterator[str]:
    """What holds now."""
    lead = "" if changed else "Nothing to do. "

    def said(brokers: frozenset[int], state: str) -> str:
        return f"{lead}{words.named('Broker', brokers)} {'is' if len(brokers) == 1 else 'are'} {state}."

    brokers, ids = workflow.brokers, words.ids(workflow.brokers)
    if workflow.unregisters:
        yield said(brokers, "not in the cluster")
    elif workflow.empties:
        present = brokers.intersection(agenda.known.snapshot.table.broker_index)
        if brokers - present:
            yield said(brokers - present, "not listed in the cluster, and named by no partition")
        if present:
            running = present - agenda.known.snapshot.down
            advice = (
                f"Once `rackwise ok-to-stop {words.ids(running)}` agrees, switch off, and then:" if running else "Next:"
            )
            yield said(present, "retired and empty")
            elsewhere = _without(source, present, agenda.known.snapshot)
            yield from _suggestion(advice, f"retire {words.ids(present)} --unregister", elsewhere)
    elif workflow.command == "broker demote":
        yield said(brokers, "demoted")
        yield from _suggestion("To undo that:", f"reinstate {ids}", source)
    elif workflow.command == "broker rebuild":
        yield said(brokers, "in sync on every partition")
    elif workflow.command == "broker reinstate":
        yield said(brokers, "neither retired nor demoted")
        if brokers & agenda.known.marks.retired:
            yield "No replica has moved back. `rackwise plan` evens the cluster again."
    elif not changed:
        yield f"{lead}No partition is waiting for a preferred leader that could lead it now."


def _suggestion(lead: str, arguments: str, source: Source) -> Iterator[str]:
    """Nothing lasts from one rehearsal to the next, so there it would mislead."""
    if not source.rehearsal:
        yield lead
        yield f"  rackwise broker {arguments} {source.flags}"


def _without(source: Source, brokers: frozenset[int], snapshot: Snapshot) -> Source:
    """The same cluster, by way of another broker if this names it by one that is to be switched off."""
    up = [b for b in snapshot.brokers if b.id not in snapshot.down]
    places = {b.id: words.address(b.host, b.port) for b in up if b.host and b.port}
    staying = [place for b, place in places.items() if b not in brokers | snapshot.retired]
    if not (source.connection and staying) or isinstance(given := source.connection.bootstrap[0], Secret):
        return source
    if given not in {places.get(b) for b in brokers}:
        return source
    return replace(source, connection=replace(source.connection, bootstrap=(staying[0],)))
