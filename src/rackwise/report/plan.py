"""A proposal, for the terminal."""

from collections.abc import Callable, Iterator, Sequence
from statistics import pstdev

from rackwise.model import words
from rackwise.model.moves import throttle_flag_for
from rackwise.model.plan import Change, named_dirs
from rackwise.model.proposal import BrokerOutcome, Figure, Forecast, Held, LogDirOutcome, Proposal
from rackwise.model.request import Goal, goals_in
from rackwise.model.shape import RACK_RULE
from rackwise.model.violation import RESTART_RULE
from rackwise.report.crossing import crossing_sentences
from rackwise.report.terminal import WIDTH, columns, filled_columns, wrap
from rackwise.report.time_taken import time_taken

_MOST_DIRS = 12  # rows of the table of log dirs, without --verbose
_WHY_HELD = {
    "moving": "already moving. Wait for that, or stop it with `rackwise cancel`",
    "no_source": "there is no live in-sync replica to copy from, as {brokers} {verb} down. Bring {them} back",
    "cordoned": "Kafka refuses any target that names cordoned {brokers}. Lift the cordon, or pass --remove {ids}",
    "down": "a replica is on {brokers}, which {verb} down. Bring {them} back, or pass --remove {ids}",
}


def headline(proposal: Proposal) -> str:
    moves, changed = proposal.moves, len(proposal.plan.partitions) - proposal.elections
    elections = words.count(proposal.elections, "preferred leader election")
    if not changed:
        return f"{elections}, and no replica list changes." if proposal.elections else _empty_plan_headline(proposal)
    sentence = f"{_what_changes(proposal)}, in {words.count(changed, 'partition')}"
    sentence += f", and {elections}." if proposal.elections else "."
    if not moves and not proposal.dir_copies:
        return sentence + (" No byte is copied." if Goal.TRAFFIC in goals_in(proposal.goal) else "")
    if (least := proposal.bytes_lower_bound) is not None:
        return f"{sentence} {bytes_bound(proposal.bytes or 0, least)}" if least or proposal.bytes else sentence
    if not moves:
        return sentence
    if moves == proposal.lower_bound:
        return f"{sentence} No plan is shorter: the lower bound is {moves:,}."
    gap = f"{moves - proposal.lower_bound:,}"
    return f"{sentence} The lower bound is {proposal.lower_bound:,}, so a plan may exist with up to {gap} fewer."


def bytes_bound(copied: int, least: int, outdated: bool = False) -> str:
    """How far a plan is from its lower bound. It is `outdated` once the partitions have other sizes."""
    if not least:
        return "The lower bound is 0 B, so a plan may exist that copies less."
    over, bound = copied / least - 1, words.size(least)
    gap = "under 0.1% more" if 0 < over < 0.0005 else f"{over:.1%} more"
    if outdated:
        return f"When it was made, no plan that did as well copied less than {bound}; this one copied {gap}."
    return f"No plan that does as well copies less than {bound}; this one copies {gap}."


def _what_changes(proposal: Proposal) -> str:
    def sized(copies: str, size: int | None) -> str:
        return copies if size is None else f"{copies} ({words.size(size)})"

    moves = words.count(proposal.moves, "move")
    if proposal.moves:
        moves = sized(moves, proposal.bytes and proposal.bytes - (proposal.dir_bytes or 0))
    leaders = words.count(proposal.leaders_changed, "new preferred leader")
    if not proposal.dir_copies:
        return f"{moves} and {leaders}"
    between = sized(f"{words.count(proposal.dir_copies, 'copy', 'copies')} between log dirs", proposal.dir_bytes)
    return f"{moves}, {between} and {leaders}" if proposal.moves or proposal.leaders_changed else between


def _empty_plan_headline(proposal: Proposal) -> str:
    broken = {left.rule for left in proposal.unmended if left.severity == "error"}
    if broken - {RESTART_RULE, RACK_RULE}:
        return "This plan changes nothing, and the policy is still broken."
    if proposal.partial or proposal.remainder or proposal.held or any(map(_misses_a_band, proposal.brokers)):
        return "This plan changes nothing."
    if any(map(_falls_short, proposal.log_dirs)):
        return "This plan changes nothing."
    return "Nothing to do: the cluster meets the goal" + (", but see below." if broken else ".")


def plan_lines(proposal: Proposal, verbose: bool = False) -> Iterator[str]:
    yield from _table(proposal.brokers)
    yield ""
    if any(broker.traffic_in for broker in proposal.brokers):
        yield from _traffic_table(proposal.brokers)
        yield ""
    yield from _log_dir_lines(proposal, verbose)
    yield from _disk_evenness(proposal)
    yield from _traffic_evenness(proposal)
    yield from wrap(headline(proposal))
    if proposal.causes:
        yield from wrap("Moves by cause: " + ", ".join(f"{cause} {n:,}" for cause, n in proposal.causes.items()) + ".")
    for sentence in (*_copying(proposal), *sentences(proposal, verbose)):
        yield from wrap(sentence)
    if verbose:
        for change in proposal.plan.partitions:
            yield f"  {change.id}: {list(change.origin or ())} -> {list(change.replicas)}"
            yield from _dirs_of(change)


def _copying(proposal: Proposal) -> Iterator[str]:
    """What crosses racks, and how long it all takes. A cluster without racks is told nothing of them."""
    if crossing := proposal.cross_rack:
        yield from crossing_sentences(crossing, flag="`apply --copy-in-rack`")
        if crossing.from_leader is None and any(broker.rack for broker in proposal.brokers):
            yield "Across racks: unknown without each partition's leader and each broker's rack."
    if proposal.forecast:
        yield from _time_needed(proposal.forecast)


def _time_needed(expected: Forecast) -> Iterator[str]:
    throttle = expected.throttle
    if expected.seconds is not None:
        writes = ", not counting writes" if expected.bytes_in is None else ""
        yield f"Copying takes {time_taken(expected.seconds, throttle)} at a throttle of {throttle}{writes}."
    if expected.needed_throttle > throttle.most:
        outcome = "may never finish" if expected.seconds is None else "will barely gain on the writes"
        yield (
            f"Producers spend the throttle too, so at {throttle} some moves {outcome}. They need a --throttle of about "
            f"{throttle_flag_for(expected.needed_throttle)}."
        )


def _dirs_of(change: Change) -> Iterator[str]:
    left = named_dirs(change.origin or (), change.origin_dirs)
    for b, path in change.named_dirs.items():
        yield f"    broker {b}: {f'{left[b]} -> ' if b in left else ''}{path}"


def sentences(proposal: Proposal, verbose: bool = False) -> Iterator[str]:
    """What follows the headline: what a budget left, what is held, and the notes."""
    if left := proposal.remainder:
        repairs = f", with {words.count(left.repairs, 'partition')} still to repair" if left.repairs else ""
        work = [words.count(left.moves, "move")] if left.moves or not left.dir_copies else []
        if left.dir_copies:
            work.append(f"{words.count(left.dir_copies, 'copy', 'copies')} out of log dirs")
        yield f"The budget leaves {words.some(work)} ({words.size(left.bytes)}){repairs}. Plan again."
    for held in proposal.held:
        yield _held(held, verbose)
    yield from proposal.notes


def _held(held: Held, verbose: bool) -> str:
    verb, them = ("is", "it") if len(held.brokers) == 1 else ("are", "them")
    brokers, ids = words.named("broker", held.brokers), words.ids(held.brokers)
    why = _WHY_HELD[held.reason].format(brokers=brokers, ids=ids, verb=verb, them=them)
    if held.reason == "no_source" and not held.brokers:
        why = "there is no live in-sync replica to copy from. Bring back the log dirs that held them"
    names = words.some(held.partitions, len(held.partitions) if verbose else 3, held.count)
    return f"Held, {words.count(held.count, 'partition')} ({names}): {why}."


def _misses_a_band(broker: BrokerOutcome) -> bool:
    return any(figure.outside for figure in broker.figures.values())


def _falls_short(log_dir: LogDirOutcome) -> bool:
    return bool(log_dir.replicas.after if log_dir.role == "removed" else log_dir.bytes and log_dir.bytes.outside)


def _log_dir_lines(proposal: Proposal, verbose: bool) -> Iterator[str]:
    """Those that are removed, miss their band or change, in that order of need. With `verbose`, all."""

    def need(each: LogDirOutcome) -> tuple[bool, bool, int, int]:
        figures = each.bytes or each.replicas, each.replicas
        gained, more = (abs(figure.after - figure.before) for figure in figures)
        return each.role == "removed", _falls_short(each), gained, more

    log_dirs, leaving = proposal.log_dirs, {b.id for b in proposal.brokers if b.role in ("removed", "retired")}
    affected = sorted((each for each in log_dirs if any(need(each))), key=need, reverse=True)
    shown = log_dirs if verbose else sorted(affected[:_MOST_DIRS], key=lambda each: (each.broker, each.path))
    if not shown:
        return
    rows = [["broker", "log dir", "replicas", "logs", "disk %"]]
    for each in shown:
        logs = _before_and_after(each.bytes, words.size) if each.bytes else ""
        fill = _percent(each.disk_percent)
        rows.append(
            [str(each.broker), f"{each.path} {each.role}".strip(), _before_and_after(each.replicas), logs, fill]
        )
    yield from filled_columns(rows, "<<>>>")
    if (rest := len(affected) - len(shown)) > 0:
        yield f"And {words.count(rest, 'more log dir')}: see them with --verbose."
    yield ""
    fills = [
        each.disk_percent for each in log_dirs if each.disk_percent and not each.role and each.broker not in leaving
    ]
    if fills and affected:
        before, after = (f"{min(side):.1f}-{max(side):.1f}%" for side in zip(*fills, strict=True))
        yield f"Log dirs in use: {before} full > {after} full."


def _percent(both: tuple[float, float] | None) -> str:
    return _before_and_after(Figure(round(both[0]), round(both[1]))) if both else ""


def _before_and_after(figure: Figure | None, show: Callable[[int], str] = str) -> str:
    if figure is None:
        return "?"
    before, after = show(figure.before), show(figure.after)
    return after if before == after else f"{before} > {after}"


def _table(brokers: Sequence[BrokerOutcome]) -> list[str]:
    rows = [["broker", "rack", "replicas", "band", "leaders", "logs", "disk %", "peers"]]
    for b in brokers:
        rows.append(
            [
                f"{b.id} {b.role}".strip(),
                b.rack or "",
                _before_and_after(b.replicas),
                "{}-{}".format(*b.replicas.band) if b.replicas.band else "",
                _before_and_after(b.leaders),
                _before_and_after(b.bytes, words.size) if b.bytes else "",
                _percent(b.disk_percent),
                str(b.peers.after),
            ]
        )

    def with_columns(*titles: str) -> list[str]:
        """A column that is empty for every broker is left out."""
        wanted = [rows[0].index(title) for title in titles]
        used = [n for n in wanted if rows[0][n] == "broker" or any(row[n] for row in rows[1:])]
        alignment = "".join("<" if rows[0][n] in ("broker", "rack") else ">" for n in used)
        return columns([[row[n] for n in used] for row in rows], alignment)

    whole = with_columns(*rows[0])
    if len(whole[0]) <= WIDTH:
        return whole
    counts = with_columns("broker", "rack", "replicas", "band", "leaders", "peers")
    return [*counts, "", *with_columns("broker", "logs", "disk %")]


def _traffic_table(brokers: Sequence[BrokerOutcome]) -> list[str]:
    """In one unit, so that the brokers can be compared at a glance and the bands fit."""
    figures = [(b.traffic_in or Figure(0, 0), b.traffic_out or Figure(0, 0)) for b in brokers]
    most = max(max(figure.before, figure.after) for pair in figures for figure in pair)
    unit, show = words.rate_scale(most)
    banded = any(figure.band for pair in figures for figure in pair)
    rows = [["broker", f"in, {unit}", "band", f"out, {unit}", "band"]]
    for b, pair in zip(brokers, figures, strict=True):
        rows.append([f"{b.id} {b.role}".strip()])
        for figure in pair:
            rows[-1] += [_before_and_after(figure, show), "-".join(map(show, figure.band or ()))]
    return columns(rows, "<>>>>") if banded else columns([[row[0], *row[1::2]] for row in rows], "<>>")


def _traffic_evenness(proposal: Proposal) -> Iterator[str]:
    """How far the brokers are from their shares, which are the middles of their bands."""
    for name in ("traffic in", "traffic out"):
        figures = [b.figures[name] for b in proposal.brokers if name in b.figures]
        shares = [(figure, sum(figure.band) / 2) for figure in figures if figure.band and figure.band[1]]
        if shares:
            before = max(abs(figure.before / share - 1) for figure, share in shares)
            after = max(abs(figure.after / share - 1) for figure, share in shares)
            yield f"{name.capitalize()}: the farthest broker is {before:.1%} > {after:.1%} from its share."


def _disk_evenness(proposal: Proposal) -> Iterator[str]:
    """How even the brokers in use are, before and after, if the goal is storage."""
    used = [b for b in proposal.brokers if b.role in ("", "added", "demoted") and b.bytes]
    if Goal.STORAGE not in goals_in(proposal.goal) or not used:
        return
    fills = [b.disk_percent for b in used if b.disk_percent]
    logs = [b.bytes.before for b in used if b.bytes], [b.bytes.after for b in used if b.bytes]
    ranges = [max(side) - min(side) for side in logs]
    spreads = [(max(side) - min(side)) / max(max(side), 1) for side in logs]
    deviations = [pstdev(side) for side in logs]
    yield from wrap(
        f"Logs: range {words.size(ranges[0])} > {words.size(ranges[1])}, range spread {spreads[0]:.1%} > "
        f"{spreads[1]:.1%} of the largest, standard deviation {words.size(deviations[0])} > "
        f"{words.size(deviations[1])}."
    )
    if len(fills) == len(used):
        before, after = (f"{min(side):.1f}-{max(side):.1f}%" for side in zip(*fills, strict=True))
        yield f"Disks: {before} full > {after} full."
