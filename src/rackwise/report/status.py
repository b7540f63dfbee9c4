"""A survey, for the terminal."""

from collections.abc import Iterator, Sequence

from rackwise.dir_survey import DirLoad
from rackwise.hotspots import TrafficSurvey
from rackwise.model import words
from rackwise.model.capacity import NOTABLE_SPREAD
from rackwise.model.snapshot import Snapshot
from rackwise.report import broker_states, features, log_dirs
from rackwise.report.terminal import WIDTH, bar, columns, wrap
from rackwise.report.traffic import broker_lines, summary
from rackwise.safety.quorum import caught_up
from rackwise.safety.room import Place
from rackwise.survey import BrokerLoad, EligibleLeaders, Load, Survey

AFTER_THE_WORK = "This can wait until the work that was begun is finished."


def status_lines(
    found: Survey,
    throttled: Sequence[str],
    verbose: bool,
    traffic: TrafficSurvey | None = None,
    each_log_dir: bool = False,
    amid_a_run: bool = False,
) -> Iterator[str]:
    yield from wrap(
        f"Cluster{f' {found.cluster_id}' if found.cluster_id else ''}: {words.count(len(found.brokers), 'broker')}, "
        f"{words.count(found.topics, 'topic')}, {words.count(found.partitions, 'partition')}."
    )
    yield ""
    yield from _brokers(found)
    if len(found.racks) > 1:
        yield ""
        rows = [[rack.rack or "?", str(rack.brokers), *_load(rack)] for rack in found.racks]
        yield from columns([["rack", "brokers", "replicas", "skew", "leaders", "skew", "logs"], *rows], "<>>>>>>")
    if each_log_dir:
        yield ""
        yield from log_dirs.table_lines(found.log_dirs)
    if traffic:
        yield ""
        yield from broker_lines(traffic)
    yield ""
    if traffic:
        yield from wrap(" ".join(summary(traffic)), hang="  ")
    copies = set(log_dirs.copy_sentences(found.log_dirs, verbose))
    for sentence in sentences(found, throttled, verbose, amid_a_run):
        is_a_copy = sentence in copies  # its paths may be longer than a line
        yield from [log_dirs.with_paths(sentence)] if is_a_copy else wrap(sentence, hang="  ")


def sentences(
    found: Survey, throttled: Sequence[str] = (), verbose: bool = False, amid_a_run: bool = False
) -> Iterator[str]:
    if found.missing:
        yield f"This is only part of the cluster. {' '.join(found.missing)}"
    yield from broker_states.down_sentences(found)
    yield from broker_states.mark_sentences(found)
    if cordoned := [b.id for b in found.brokers if b.cordoned]:
        yield f"Cordoned: {words.named('broker', cordoned)}."
    yield from log_dirs.sentences(found.log_dirs, cordoned, verbose)
    if full := found.full_log_dirs:
        disks = [f"{Place(each.broker, each.path)} ({each.percent:g}%)" for each in full]
        yield f"Above --max-disk {found.max_disk:g}%: {words.some(disks, len(disks) if verbose else 5)}."
    if outside := [b.id for b in found.brokers if b.outside_band]:
        remedy = AFTER_THE_WORK if amid_a_run or found.moving else "`rackwise plan` evens them."
        yield f"Outside the band of replicas: {words.named('broker', outside)}. {remedy}"
    elif any(b.band for b in found.brokers):
        yield "Every broker in use is within its band of replicas."
    ailing = {
        "Offline": found.offline,
        "Short of min ISR": found.short,
        "Under-replicated": found.under_replicated,
        "Breaking the rack rule": found.rack_breaking,
    }
    for label, each in ailing.items():
        if each.count:
            yield f"{label}: {broker_states.named(each, verbose)}."
    if not any(each.count for each in ailing.values()):
        yield "No partition is known to be offline, short, behind or against the rack rule."
    yield from broker_states.catch_up_sentences(found, verbose)
    yield from broker_states.leader_sentences(found, verbose)
    yield from _eligible_leaders(found.eligible_leaders, verbose)
    yield from _in_flight(found, verbose)
    yield from throttled
    if quorum := found.quorum:
        voters = {voter.id for voter in quorum.voters}
        behind = voters - caught_up(Snapshot(partitions=(), quorum=quorum))
        state = f"not known to be caught up: {words.ids(behind)}" if behind else "all caught up"
        leader = "no leader" if quorum.leader is None else f"leader {quorum.leader}"
        yield f"Quorum: {words.named('voter', voters)}, {leader}; {state}."
    elif found.zookeeper_controller is not None:
        yield f"The cluster runs on ZooKeeper, and broker {found.zookeeper_controller} is the controller."
    yield from features.status_sentences(found.versions)
    yield from found.unknown


def _in_flight(found: Survey, verbose: bool) -> Iterator[str]:
    if found.moving:
        yield f"Moves in flight: {found.moving:,}."
    elif not found.log_dirs.copying:
        yield "No move is in flight."
    for move in found.moves[: None if verbose else 5]:
        copied = "" if move.percent is None else f", {move.percent:.0f}% copied"
        yield f"  {move.partition}: {list(move.origin)} -> {list(move.target)}{copied}"
    yield from log_dirs.copy_sentences(found.log_dirs, verbose)


def _eligible_leaders(listed: Sequence[EligibleLeaders], verbose: bool) -> Iterator[str]:
    if known := [f"{each.partition} ({words.named('broker', each.eligible)})" for each in listed if each.eligible]:
        more = "" if verbose or len(known) <= 5 else " --verbose lists the rest."
        shown = known[: None if verbose else 5]
        yield f"Eligible leaders: {words.some(shown, len(shown))}.{more}"
    if stranded := [each.partition for each in listed if not each.eligible]:
        yield (
            f"No eligible leader is known for {words.some(stranded, len(stranded) if verbose else 3)}. If one stays "
            "offline when its brokers are back, it needs `kafka-leader-election --election-type unclean`."
        )


def _load(load: Load, retired: bool = False, demoted: bool = False) -> list[str]:
    skew = "-" if retired else f"{round(load.skew):+}%"
    leader_skew = "-" if retired or demoted else f"{round(load.leader_skew):+}%"
    logs = "?" if load.bytes is None else words.size(load.bytes)
    return [f"{load.replicas:,}", skew, f"{load.leaders:,}", leader_skew, logs]


def _disk(broker: BrokerLoad, dirs: Sequence[DirLoad]) -> str:
    """A range, where one figure would hide that the broker's log dirs differ."""
    if (fills := log_dirs.fill_range(dirs)) and fills[1] - fills[0] >= NOTABLE_SPREAD:
        return f"{fills[0]:.0f}-{fills[1]:.0f}%"
    return "?" if broker.disk_percent is None else f"{broker.disk_percent:.0f}%"


def _brokers(found: Survey) -> list[str]:
    brokers, dirs = found.brokers, found.log_dirs.by_broker
    rows = [["broker", "rack", "replicas", "skew", "leaders", "skew", "logs", "disk"]]
    for b in brokers:
        disk = _disk(b, dirs.get(b.id, ()))
        state = " down" if not b.alive else " retired" if b.retired else " demoted" if b.demoted else ""
        rows.append([f"{b.id}{state}", b.rack or "", *_load(b, b.retired, b.demoted), disk])
    head, *lines = columns(rows, "<<>>>>>>")
    width, most = min(20, WIDTH - len(head) - 2), max((b.replicas for b in brokers), default=0)
    return [head, *(f"{line}  {bar(b.replicas, most, width)}".rstrip() for line, b in zip(lines, brokers, strict=True))]
