"""What a loss would stop, in words."""

from collections.abc import Callable, Iterator, Sequence

from rackwise.model import words
from rackwise.model.record import record_rows
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE
from rackwise.report.stopping import down_warnings, nodes_named
from rackwise.report.terminal import columns, wrap
from rackwise.scenarios.loss import ByTopic, Loss, Losses, Survivor
from rackwise.scenarios.quorum import QuorumState

SHOWN = 10  # topics in a list, and rows of a table
DETAILED = 3  # outages, where there are several
NUMBERS = 12  # partitions of one topic


def total(partitions: ByTopic) -> int:
    return sum(map(len, partitions.values()))


def loss_warnings(snapshot: Snapshot, found: Losses) -> list[str]:
    """What the answer could not take into account."""
    warnings, table = [*snapshot.unknown, *down_warnings(snapshot)], snapshot.table
    if snapshot.zookeeper_controller is not None:
        warnings.append("ZooKeeper cannot be seen from here, and is taken to survive.")
    elif not (snapshot.quorum and snapshot.quorum.voters):
        warnings.append("The snapshot says nothing of controllers, so the quorum was not checked.")
    elif unplaced := found.each[0].outage.unplaced:
        warnings.append(
            f"The rack of {words.named('controller', unplaced)} is unknown, so the partitions are judged as if no rack "
            f"took {'it' if len(unplaced) == 1 else 'them'} along. Supply it as in --controller-racks {min(unplaced)}="
            f"{found.each[0].outage.rack}."
        )
    unknown = ((table.bytes_in == NONE) | (table.bytes_out == NONE)) & ~record_rows(table) & ~table.leaderless
    if unknown.any() and (table.bytes_in != NONE).any():
        count = words.count(int(unknown.sum()), "partition")
        warnings.append(f"The reads or writes of {count} are unknown, so traffic may be higher than is shown.")
    return warnings


def loss_lines(snapshot: Snapshot, found: Losses, several: bool, verbose: bool) -> Iterator[str]:
    if several:
        yield from _several(snapshot, found.each, verbose)
    else:
        yield from _one(snapshot, found.each[0], verbose)
        yield from _survivors(found.each[0], verbose)
    if found.offline or found.short:
        yield ""
        yield from _by_topic("Already offline, whatever is lost", found.offline, verbose)
        yield from _by_topic("Already refusing writes at acks=all", found.short, verbose)


def _subject(snapshot: Snapshot, loss: Loss) -> str:
    nodes = nodes_named(snapshot, loss.outage.nodes)
    return f"rack {loss.outage.rack} ({nodes})" if loss.outage.rack else nodes


def _one(snapshot: Snapshot, loss: Loss, verbose: bool) -> Iterator[str]:
    stopped = [words.count(n, "partition") for n in [total(loss.offline) + total(loss.read_only)] if n]
    if loss.quorum.state is QuorumState.LOST:
        stopped.insert(0, "the quorum")
    yield from wrap(f"Losing {_subject(snapshot, loss)} would stop {words.some(stopped) or 'nothing'}.")
    yield from _by_topic("Offline", loss.offline, verbose)
    yield from _by_topic("Refusing writes at acks=all", loss.read_only, verbose)
    if loss.unclean:
        yield from wrap(
            f"Of those offline, {loss.unclean:,} would keep a replica that is out of sync. Only an unclean election "
            "makes it the leader, and that loses writes."
        )
    yield from wrap(_quorum_sentence(loss))


def _quorum_sentence(loss: Loss) -> str:
    fate = loss.quorum
    left = f"{words.count(fate.left or 0, 'caught-up voter')}, and needs {fate.need}"
    frozen = "Without it no leader is elected, and a write at acks=all waits in vain for a lost follower."
    match fate.state:
        case QuorumState.LOST:
            return f"The quorum would have {left}. {frozen}"
        case QuorumState.ALREADY_LOST:
            return f"The quorum has no leader now. {frozen}"
        case QuorumState.LIVES:
            return f"The quorum lives: it would have {left}." if fate.lost else "The quorum lives: it loses no voter."
    return "Whether the quorum lives is unknown."


def _by_topic(heading: str, partitions: ByTopic, verbose: bool) -> Iterator[str]:
    if not partitions:
        return
    yield f"{heading}: {words.count(total(partitions), 'partition')} of {words.count(len(partitions), 'topic')}."
    topics = sorted(partitions, key=lambda topic: -len(partitions[topic]))[: None if verbose else SHOWN]
    for topic in topics:
        named = [f"{topic}-{n}" for n in partitions[topic][: None if verbose else NUMBERS]]
        yield from wrap(words.some(named, len(named), len(partitions[topic])), "  ", "    ")
    if len(topics) < len(partitions):
        yield f"  and {words.count(len(partitions) - len(topics), 'more topic')}; --verbose lists them"


def _survivors(loss: Loss, verbose: bool) -> Iterator[str]:
    if not loss.survivors:
        return
    ranked = sorted(loss.survivors, key=lambda each: (-(each.bytes_out or (0, 0))[1], -each.leaders[1]))
    listed = sorted(ranked[: None if verbose else SHOWN], key=lambda each: each.id)
    rows = [["broker", "leaders"], *([str(each.id), _change(each.leaders, "{:,}".format)] for each in listed)]
    if listed[0].bytes_out:
        unit, rate = words.rate_scale(max(max(*(each.bytes_in or ()), *(each.bytes_out or ())) for each in listed))
        rows[0] += [f"in, {unit}", f"out, {unit}"]
        for row, each in zip(rows[1:], listed, strict=True):
            row += [_change(pair, rate) for pair in (each.bytes_in, each.bytes_out) if pair]
    yield from ("", f"{words.count(loss.leaders_changed, 'partition')} would get a new leader.")
    yield from columns(rows, "<" + ">" * (len(rows[0]) - 1))
    if len(listed) < len(ranked):
        yield f"These are the busiest of {len(ranked):,} survivors; --verbose lists them all."
    for topic, leaders in (loss.new_leaders or {}).items() if verbose else ():
        yield from (f"  {topic}-{n} would be led by broker {b}" for n, b in leaders.items())


def _change(pair: tuple[int, int], show: Callable[[int], str]) -> str:
    before, after = map(show, pair)
    return after if before == after else f"{before} -> {after}"


def _several(snapshot: Snapshot, each: Sequence[Loss], verbose: bool) -> Iterator[str]:
    noun = "rack" if each[0].outage.rack else "broker"
    gravest = sorted(each, key=lambda loss: (not loss.stops, -total(loss.offline), -total(loss.read_only)))
    listed, stopping = gravest[: None if verbose else 2 * SHOWN], [loss for loss in gravest if loss.stops]
    measured = any(survivor.bytes_out for survivor in each[0].survivors)
    rows = [[noun, "offline", "read-only", "quorum", "most leaders", *(["most out"] if measured else [])]]
    for loss in listed:
        name = loss.outage.rack or words.ids(loss.outage.nodes)
        row = [name, f"{total(loss.offline):,}", f"{total(loss.read_only):,}", loss.quorum.state.value]
        row.append(_most(loss.survivors, lambda survivor: survivor.leaders[1], "{:,}".format))
        if measured:
            row.append(_most(loss.survivors, lambda survivor: (survivor.bytes_out or (0, 0))[1], words.rate))
        rows.append(row)
    yield from columns(rows, "<>><>>"[: len(rows[0])])
    if len(listed) < len(each):
        yield f"and {words.count(len(each) - len(listed), f'more {noun}')}; --verbose lists them"
    for loss in stopping[: None if verbose else DETAILED]:
        yield ""
        yield from _one(snapshot, loss, verbose)
    yield ""
    if stopping:
        yield f"Something stops for {len(stopping):,} of {words.count(len(each), noun)}."
    else:
        yield f"No partition stops if any one {noun} is lost."


def _most(survivors: Sequence[Survivor], load: Callable[[Survivor], int], show: Callable[[int], str]) -> str:
    busiest = max(survivors, key=load, default=None)
    return f"{show(load(busiest))} on {busiest.id}" if busiest else "-"
