"""One HTML page that loads nothing: a verdict on a cluster and a plan, and then the evidence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache

import jinja2

from rackwise.batching.batches import batches
from rackwise.batching.costs import strains
from rackwise.control.outlook import Outlook
from rackwise.hotspots import BrokerTraffic, Throughput
from rackwise.model import words
from rackwise.model.moves import Limits
from rackwise.model.plan import Plan
from rackwise.policy.planned import require_partitions
from rackwise.report import charts, page_log_dirs, page_states, status, violations
from rackwise.report import traffic as traffic_words
from rackwise.report.charts import Chart
from rackwise.report.moves import grouped
from rackwise.report.page_cost import cost
from rackwise.report.page_prose import Prose
from rackwise.report.page_states import Bands, OfRuns, State
from rackwise.report.page_verdict import summary
from rackwise.report.stopping import blocked_reason

MOST_GROUPS, MOST_HOT_SPOTS = 100, 5


def page(
    found: Outlook,
    plan: Plan | None = None,
    limits: Limits | None = None,
    files: Sequence[str] = (),
    runs: OfRuns | None = None,
) -> str:
    """`limits` are those with which the plan will be applied. `files` are the names of the snapshot's files."""
    runs = runs or OfRuns()
    snapshot, now = found.snapshot, page_states.present(found)._replace(runs=runs)
    then, costs = now, None
    if plan:
        require_partitions(plan, snapshot)
        costs = cost(plan, snapshot, found.policy, limits or Limits())
        if not costs.idle:
            then = page_states.planned(found, plan, costs.held)._replace(runs=runs)
    racks = {b.id: b.rack for b in then.survey.brokers}
    roll = None if snapshot.missing else batches(then.snapshot)
    named_dirs = {change.log_dirs for change in plan.partitions} if plan else ()
    return _template().render(
        prose=Prose(snapshot.brokers, snapshot.table.topics, snapshot.cluster_id, found.policy, named_dirs, files),
        survey=now.survey,
        time=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        summary=summary(now, None if then is now else then, costs),
        cost=costs,
        held=list(grouped("Held", costs.held, verbose=False)) if costs else (),
        compared=then is not now,
        tolerance=found.tolerance,
        marks=dict.fromkeys(snapshot.demoted, "demoted") | dict.fromkeys(snapshot.retired, "retired"),
        charts=list(_charts(now, then, racks)),
        hot=now.traffic
        and [
            traffic_words.verdict(now.traffic),
            *map(traffic_words.diagnosis, now.traffic.hot[:MOST_HOT_SPOTS]),
        ],
        measuring=now.traffic and list(traffic_words.account(now.traffic)),
        log_dirs=page_log_dirs.section(now.survey.log_dirs, then.survey.log_dirs, now.survey.max_disk),
        flows=plan and charts.flows(plan, snapshot, racks),
        topics=charts.topics_by_broker(then.snapshot, racks) if snapshot.partitions else None,
        health=list(status.sentences(now.survey, runs.sentences, amid_a_run=runs.amid_a_run)),
        verdict=then.verdict,
        groups=then.verdict.groups[:MOST_GROUPS],
        policy=found.policy,
        roll=roll,
        strains=roll and strains(then.snapshot, roll.batches),
        missing=snapshot.missing,
        words=words,
        violations=violations,
        blocked_reason=blocked_reason,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rackwise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")


def _charts(now: State, then: State, racks: Mapping[int, str | None]) -> Iterator[Chart]:
    """Those for which something is known."""

    def chart(
        title: str,
        key: str,
        of: Callable[[State], Mapping[int, float]],
        bands: Bands,
        show: Callable[[float], str] = "{:,}".format,
        full: float = 0,
    ) -> Iterator[Chart]:
        if by_rack := charts.bars_by_rack(racks, now.snapshot.down, of(now), of(then), bands, show, full):
            yield Chart(title, key, by_rack)

    bands: Bands = {b.id: b.band for b in then.survey.brokers if b.band}
    key = "How many each broker holds."
    yield from chart("Replicas", key, lambda state: {b.id: b.replicas for b in state.survey.brokers}, bands)
    key = "No band: bytes out is what counts." if now.traffic else "How many partitions each broker leads."
    if not now.traffic and now.survey.not_on_preferred_leader.count:
        key += " The verdict counts preferred leaders instead, and some of those are not leading now."
    yield from chart("Leaders", key, lambda state: {b.id: b.leaders for b in state.survey.brokers}, then.leader_bands)
    if _fills(then):
        totals = {b.id: b.total_bytes for b in now.snapshot.brokers if b.total_bytes and b.id in then.disk_bands}
        bands = {b: (100 * then.disk_bands[b][0] / n, 100 * then.disk_bands[b][1] / n) for b, n in totals.items()}
        yield from chart("Disks", "How full, over all of a broker's log dirs.", _fills, bands, "{:.0f}%".format, 100)
    else:
        key = "The sizes of the disks are unknown."
        yield from chart("Logs", key, lambda state: state.stored, then.disk_bands, words.size)
    if not (now.traffic and then.traffic):
        return
    unit, show_rate = words.rate_scale(max(b.bytes_out.rate for b in now.traffic.brokers))
    old, new = now.traffic.brokers, then.traffic.brokers

    def of_traffic(title: str, key: str, way: Callable[[BrokerTraffic], Throughput]) -> Iterator[Chart]:
        partial = {b.id for b in (*old, *new) if way(b).partial}

        def rates(state: State) -> dict[int, int]:
            return {b.id: way(b).rate for b in (old if state is now else new) if b.id not in partial}

        bands = {b.id: fair.band for b in new if (fair := way(b).fair)}
        return chart(f"{title}, {unit}", key, rates, bands, show_rate)

    yield from of_traffic("Bytes in", "Writes to every replica on the broker.", lambda b: b.bytes_in)
    yield from of_traffic("Bytes out", "To consumers and followers.", lambda b: b.bytes_out)


def _fills(state: State) -> dict[int, float]:
    return {b.id: b.disk_percent for b in state.survey.brokers if b.disk_percent is not None}
