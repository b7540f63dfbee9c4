"""One HTML page that loads nothing: a cluster, and what a plan would make of it."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import jinja2

from rackwise.batching.batches import batches
from rackwise.batching.costs import strains
from rackwise.control.outlook import LISTED, Outlook
from rackwise.hotspots import BrokerTraffic, Throughput, traffic_survey
from rackwise.model import words
from rackwise.model.plan import Plan
from rackwise.model.request import Request
from rackwise.model.snapshot import ANY_DIR
from rackwise.planner.measures import DISK, LEADERS
from rackwise.policy import checking
from rackwise.policy.planned import after, arrivals, current_dir
from rackwise.report import charts, page_log_dirs, status, violations
from rackwise.report import traffic as traffic_words
from rackwise.report.stopping import blocked_reason
from rackwise.survey import BrokerLoad, fair_shares, survey

MOST_GROUPS, MOST_HOT_SPOTS = 100, 5


def page(found: Outlook, plan: Plan | None = None) -> str:
    snapshot, now = found.snapshot, found.survey
    state = after(plan, snapshot) if plan else snapshot
    removed = snapshot.broker.keys() & (plan.claims.remove if plan and plan.claims else ())
    then = survey(state, found.policy, remove=removed) if plan else now
    verdict = checking.check(snapshot, found.policy, plan=plan, listed=LISTED) if plan else found.verdict
    racks, before = {b.id: b.rack for b in then.brokers}, {b.id: b for b in now.brokers}
    request = Request(remove=tuple(removed), allow_fewer_racks=True)
    leader_shares, disk_shares = (fair_shares(state, found.policy, request, each)[0] for each in (LEADERS, DISK))
    traffic = traffic_survey(state, found.policy, remove=tuple(removed)) if plan else found.traffic

    def chart(
        of: Callable[[BrokerLoad], float | None],
        bands: Mapping[int, tuple[float, float]],
        show: Callable[[float], str],
        full: float = 0,
    ) -> list[charts.Card]:
        old, new = ({b.id: value for b in each.brokers if (value := of(b)) is not None} for each in (now, then))
        return charts.cards(racks, snapshot.down, old, new, bands, show, full)

    def fill(broker: BrokerLoad) -> float | None:
        """How full its disk is, in percent: today's figure, plus the logs that the plan adds or removes."""
        old, disk = before.get(broker.id), snapshot.broker.get(broker.id)
        if not old or old.disk_percent is None or not disk or not disk.total_bytes:
            return None
        return old.disk_percent + 100 * ((broker.bytes or 0) - (old.bytes or 0)) / disk.total_bytes

    totals = {b.id: b.total_bytes for b in snapshot.brokers if b.total_bytes and b.id in disk_shares}
    fill_bands = {b: (100 * disk_shares[b].band[0] / n, 100 * disk_shares[b].band[1] / n) for b, n in totals.items()}
    unit, show_rate = words.rate_scale(max(b.bytes_out.rate for b in found.traffic.brokers) if found.traffic else 0)

    def traffic_chart(of: Callable[[BrokerTraffic], Throughput]) -> list[charts.Card]:
        if not (found.traffic and traffic):
            return []
        both = found.traffic, traffic
        partial = {b.id for each in both for b in each.brokers if of(b).partial}
        old, new = ({b.id: of(b).rate for b in each.brokers if b.id not in partial} for each in both)
        bands = {b.id: fair.band for b in traffic.brokers if (fair := of(b).fair)}
        return charts.cards(racks, snapshot.down, old, new, bands, show_rate)

    roll = None if snapshot.missing else batches(state)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rackwise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        survey=now,
        time=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        health=list(status.sentences(now)),
        marks=dict.fromkeys(snapshot.demoted, "demoted") | dict.fromkeys(snapshot.retired, "retired"),
        plan=plan and _headline(plan, found),
        replicas=chart(lambda b: b.replicas, {b.id: b.band for b in then.brokers if b.band}, "{:,}".format),
        leaders=chart(lambda b: b.leaders, {b: fair.band for b, fair in leader_shares.items()}, "{:,}".format),
        bytes_in=traffic_chart(lambda b: b.bytes_in),
        bytes_out=traffic_chart(lambda b: b.bytes_out),
        rate_unit=unit,
        hot=found.traffic
        and [
            traffic_words.verdict(found.traffic),
            *(traffic_words.explanation(spot)[0] for spot in found.traffic.hot[:MOST_HOT_SPOTS]),
        ],
        measuring=found.traffic and list(traffic_words.account(found.traffic)),
        disks=chart(fill, fill_bands, "{:.0f}%".format, 100),
        logs=chart(lambda b: b.bytes, {b: fair.band for b, fair in disk_shares.items()}, words.size),
        log_dirs=page_log_dirs.section(now.log_dirs, then.log_dirs, now.max_disk),
        flows=plan and charts.flows(plan, snapshot, racks),
        topics=charts.topics_by_broker(state, racks) if state.partitions else None,
        verdict=verdict,
        groups=verdict.groups[:MOST_GROUPS],
        policy=found.policy,
        roll=roll,
        strains=roll and strains(state, roll.batches),
        missing=snapshot.missing,
        words=words,
        violations=violations,
        blocked_reason=blocked_reason,
    )


def _headline(plan: Plan, found: Outlook) -> str:
    """Count the plan's moves on this snapshot. Its lower bound is shown only if the plan claims as many moves."""
    partitions = [(found.snapshot.partition[change.id], change) for change in plan.partitions]
    new = [(len(set(change.replicas) - set(partition.target)), partition.size) for partition, change in partitions]
    moves = sum(n for n, _ in new)
    sizes_known = all(size is not None for n, size in new if n)
    copied = f" ({words.size(sum(n * (size or 0) for n, size in new))})" if sizes_known else ""
    bound = ""
    if (claims := plan.claims) and claims.moves == moves:
        if claims.bytes_lower_bound is None:
            bound = f" Its lower bound is {claims.lower_bound:,}."
        elif claims.bytes_lower_bound:
            bound = f" No plan that does as well copies less than {words.size(claims.bytes_lower_bound)}."
    changed = words.count(len(partitions), "partition")
    work = [f"{words.count(moves, 'move')}{copied}"]
    if between_dirs := _between_dirs(plan, found):
        work = [*work, between_dirs] if moves else [between_dirs]
    return f"The plan changes {changed} with {' and '.join(work)}.{bound}"


def _between_dirs(plan: Plan, found: Outlook) -> str:
    """A replica whose log dir is unknown may be in the one that the plan names already, so it is not counted."""
    snapshot = found.snapshot
    kept = ((snapshot.partition[each.partition], each.broker) for each in arrivals(plan, snapshot) if not each.new)
    if not (sizes := [p.size for p, broker in kept if current_dir(p, broker, snapshot) != ANY_DIR]):
        return ""
    copied = "" if None in sizes else f" ({words.size(sum(filter(None, sizes)))})"
    return f"{words.count(len(sizes), 'copy', 'copies')} between log dirs{copied}"
