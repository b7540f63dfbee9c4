"""What `roll` says: its batches, and how they go."""

import shlex
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rackwise.batching.batches import Batches
from rackwise.batching.costs import Strain, Strays
from rackwise.control.roll.state import Holding, Marker, Phase, Restarted, Restarting, RollRecord
from rackwise.model import words
from rackwise.model.action import Event, Notice
from rackwise.model.obstacle import Blocked
from rackwise.model.snapshot import Snapshot
from rackwise.operations.batches import Schedule, is_for_good
from rackwise.operations.restarts import CommandOutput
from rackwise.operations.roll import Earlier, PreparedRoll, Rolled
from rackwise.policy.globs import select
from rackwise.report import itinerary, moves
from rackwise.report.homes import still_away
from rackwise.report.silence import narrated
from rackwise.report.stopping import blocked_reason, down_brokers, down_warnings, quorum_warnings
from rackwise.report.terminal import filled_columns, note_progress, wrap
from rackwise.safety.quorum import active_controller


def schedule_lines(shown: Schedule, source: str) -> Iterator[str]:
    """`source` is the flags that name the cluster."""
    split = bool(shown.relocations and shown.relocations.split)
    if shown.found.batches or shown.found.blocked or not shown.homes:
        yield from batch_lines(shown.snapshot, shown.found, shown.strains, shown.restarting, split)
    for sentence in _around_the_batches(shown):
        yield from wrap(sentence)
    if shown.strays:
        yield from stray_lines(shown.strays, source)


def _around_the_batches(shown: Schedule) -> Iterator[str]:
    if shown.fragile:
        yield itinerary.suggestion(sorted({*shown.fragile, *shown.options.relocate}))
    snapshot = shown.snapshot
    for glob in select(snapshot.table.topics, shown.options.relocate).unmatched:
        yield f"--relocate: {glob!r} matches no topic."
    if displaced := shown.homes.displaced(snapshot):
        yield f"An earlier run has left {still_away(displaced)}. This one puts back all that it still may."
    if offline := [each for each in displaced.relocated if snapshot.partition[each.id].leader is None]:
        holders = words.named("broker", {b for each in offline for b in snapshot.partition[each.id].origin})
        yield f"Offline: {words.some([each.id for each in offline])}. Bring back {holders}, where the data is now."
    if shown.relocations:
        yield from itinerary.relocation_sentences(shown.relocations)
    if shown.drains:
        yield from itinerary.drain_sentences(shown.drains, shown.options)


def earlier_roll(prepared: PreparedRoll) -> Iterator[str]:
    record, now = prepared.record, prepared.session.cluster.clock.now()
    if prepared.resumes:
        done = f"{words.named('node', record.done)} will not be restarted again" if record.done else "none is done yet"
        yield f"Resuming the roll begun {words.duration(max(now - record.began, 0))} ago: {done}."
    if prepared.choice is Earlier.ABANDON and (stored := prepared.stored):
        yield "Abandoning the interrupted roll. No more nodes are restarted."
        dropped = replace(stored, attempts=tuple(a for a in stored.attempts if a.node not in record.nodes))
        yield from (*wrap(" ".join(_unfinished_hooks(dropped))), *markers_left(dropped))
    if prepared.resumes and (stored := prepared.stored) and (left := set(stored.nodes).difference(record.nodes)):
        yield from wrap(f"It no longer includes {words.named('node', left)}, upgraded since or left out of --nodes.")
    if nodes := record.under_way:
        yield from wrap(
            f"An earlier roll may be restarting {words.named('node', nodes)}, so this one waits for that first."
        )
    if prepared.resumes and any(map(is_for_good, prepared.schedule.found.blocked)):
        yield "No flag is remembered, so give any --relocate or --accept-unavailable again."


def nothing_to_restart(prepared: PreparedRoll) -> str:
    if prepared.restarts.to_version and prepared.choice is not Earlier.RESUME:
        nodes = "No node among those" if prepared.restarts.nodes else "No node"
        return f"{nodes} is behind {prepared.restarts.to_version}. Kafka does not tell patch releases apart."
    if prepared.choice in (Earlier.RESUME, Earlier.ABANDON):
        return "No roll is unfinished."
    return "Every pod is up to date. Pass --all to restart them all the same." if prepared.pods else "No node is left."


def ending(rolled: Rolled) -> str:
    if rolled.record.nodes:
        return summary(rolled.record, len(rolled.batches), rolled.ran.seconds)
    back = "Not everything is back" if rolled.error else "Nothing is left to put back"
    return f"{back}, and no node was restarted; this run took {words.duration(rolled.ran.seconds)}."


def summary(record: RollRecord, batches: int, seconds: float) -> str:
    done, total = len(record.done), words.count(len(record.nodes), "node")
    upgraded = record.release and done == len(record.nodes)
    return (
        f"Restarted {total if done == len(record.nodes) else f'{done} of {total}'}; this run took "
        f"{words.count(batches, 'batch', 'batches')} and {words.duration(seconds)}."
    ) + (" `rackwise features` shows whether the upgrade can be finalized." if upgraded else "")


def batch_lines(
    snapshot: Snapshot,
    found: Batches,
    strains: Sequence[Strain | None],
    restarting: Sequence[int] = (),
    split: bool = False,
) -> Iterator[str]:
    """Brokers that are down because this roll is `restarting` them need no advice, nor do nodes that wait for them."""
    rows = [["batch", "nodes", "strain", "note"]]
    for number, (batch, strain) in enumerate(zip(found.batches, strains, strict=True), 1):
        gain = (
            f"broker {strain.broker} gains {words.count(strain.gained, 'leader')}, to {strain.leaders:,}"
            if strain
            else ""
        )
        remarks = []
        if active_controller(snapshot) in batch:
            remarks.append("active controller")
        if down := snapshot.down.intersection(batch):
            remarks.append(f"{words.named('broker', down)} down now")
        rows.append([str(number), words.ids(batch), gain, "; ".join(remarks)])
    if found.batches:
        yield from _table(rows)
        count, least = len(found.batches), found.lower_bound
        short = "A shorter roll may exist" if split else "The search stopped early, so a shorter one may exist"
        proof = "No safe roll is shorter" if count == least else short
        nodes = words.count(sum(map(len, found.batches)), "node")
        yield from wrap(f"{nodes} in {words.count(count, 'batch', 'batches')}. {proof}: the lower bound is {least}.")
    restarted = [node for batch in found.batches for node in batch]
    awaited = set(down_brokers(snapshot)).difference(restarting)
    advice = down_warnings(snapshot) if awaited or not restarting else ()
    for warning in (*snapshot.unknown, *advice, *quorum_warnings(snapshot, restarted)):
        yield from wrap(warning)
    if awaited:
        yield from wrap(
            "A roll restarts nothing while it waits for a node that is down, unless --force-node names it. With "
            f"--force-node {words.ids(awaited)}, such a node goes first if it is among those to restart (give "
            "--identity as proof), and is otherwise not waited for."
        )
    waiting = (
        []
        if awaited or not snapshot.down.intersection(restarting)
        else [each.node for each in found.blocked if not is_for_good(each)]
    )
    if waiting:
        yield from wrap(f"{words.named('Node', waiting)} cannot stop yet, while that restart is under way.")
    yield from blocked_lines([each for each in found.blocked if each.node not in waiting])


def _table(rows: list[list[str]]) -> Iterator[str]:
    """Under a row of headings. A column that is empty is left out, and long batches get a line each."""
    if max(len(row[1]) for row in rows) > 30:
        for number, nodes, *rest in rows[1:]:
            yield f"{number}: {nodes} ({'; '.join(filter(None, rest))})" if any(rest) else f"{number}: {nodes}"
    else:
        yield from filled_columns(rows, "><<<")


def blocked_lines(blocked: Sequence[Blocked]) -> Iterator[str]:
    for each in blocked[:10]:
        yield from wrap(f"Node {each.node} is blocked: {blocked_reason(each)}", hang="  ")
    if blocked[10:]:
        yield from wrap(f"Also blocked: {words.named('node', [each.node for each in blocked[10:]])}.")


def stray_lines(strays: Strays, source: str) -> Iterator[str]:
    topics = sorted({partition.topic for partition in strays.partitions})
    yield from wrap(
        f"The racks would allow {words.count(strays.batches, 'batch', 'batches')}, but for two replicas in one rack "
        f"in {words.some(strays.partitions)}. To mend that:"
    )
    chosen = f" --topics {shlex.quote(','.join(topics))}" if len(topics) <= 5 else ""
    yield f"  rackwise plan {source} --balance none{chosen} --out plan.json"


def cut_short(record: RollRecord) -> list[str]:
    """How far a roll had come when an error ended it."""
    sentences = [f"Restarted {len(record.done)} of {words.count(len(record.nodes), 'node')}."]
    if asked := record.under_way:
        sentences.append(f"{words.named('Node', asked)} may still be restarting.")
    return wrap(" ".join([*sentences, *_unfinished_hooks(record), "Run the same command again to carry on."]))


def _unfinished_hooks(record: RollRecord) -> Iterator[str]:
    if nodes := [each.node for each in record.attempts]:
        yield f"Any --before has run for {words.named('node', nodes)}, and --after may not have."


def markers_left(record: RollRecord) -> Iterator[str]:
    """The logger levels that were set as proof, on nodes that have not been seen to restart."""
    nodes: dict[Marker, list[int]] = {}
    for attempt in record.attempts:
        if attempt.marker and attempt.phase not in (Phase.PROVED, Phase.CLOSING):
            nodes.setdefault(attempt.marker, []).append(attempt.node)
    for marker, marked in nodes.items():
        yield from wrap(
            f"The logger {marker.logger} may still be set to {marker.level} on {words.named('node', marked)}; it was "
            f"{marker.original}. It speaks only at a start, and the restart puts it back."
        )


def event_lines(event: Event) -> list[str]:
    match event:
        case Notice(text):
            return wrap(text)
        case CommandOutput(line):
            return [line]
        case Restarting(nodes, left):
            more = f"; {words.count(left, 'batch', 'batches')} after this" if left else ""
            return wrap(f"Restarting {words.named('node', nodes)}{more}.")
        case Restarted(nodes, done, total):
            return wrap(f"Restarted {words.named('node', nodes)}, and in sync: {done} of {total} done.")
        case Holding(blocked):
            return list(blocked_lines(blocked))
    return []


def narrate(event: Event) -> None:
    note_progress(*event_lines(event))


class Narrator(moves.Narrator):
    """The progress of relocations is told as that of any moves."""

    def __call__(self, event: Event) -> None:
        if lines := event_lines(event):
            self.clear()
            self._next = 0.0  # each run of moves counts its time from its own start
            note_progress(*lines)
            if not self._rehearsal:
                narrated(moves.LOG_SECONDS)
        else:
            super().__call__(event)
