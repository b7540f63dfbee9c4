"""Prometheus metrics. While the last look at a cluster is stale, its metrics are left out, so none reads as zero."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from rackwise.control.outlook import Outlook
from rackwise.control.watch.preview import Preview
from rackwise.model.shape import RACK_RULE
from rackwise.model.violation import RESTART_RULE
from rackwise.serve.activity_metrics import ACTIVITY_METRICS, activity_samples
from rackwise.serve.board import Board
from rackwise.serve.log_dir_metrics import LOG_DIR_METRICS, log_dir_samples
from rackwise.serve.quorum_metrics import QUORUM_METRICS, quorum_samples
from rackwise.serve.traffic_metrics import TRAFFIC_METRICS, Sample, traffic_samples
from rackwise.serve.version_metrics import VERSION_METRICS, version_samples
from rackwise.survey import Survey

METRICS = {
    "up": ("gauge", "1 if the last look at the cluster succeeded and is recent."),
    "last_look_age_seconds": ("gauge", "Time since the last good look, or since the start."),
    "failed_looks": ("counter", "Looks at the cluster that failed."),
    "policy_load_ok": ("gauge", "0 while the policy file is broken and the last good one is in use."),
    "repairs": ("counter", "Repairs that this copy has ended, by outcome."),
    "repair_moves": ("counter", "Moves that this copy's repairs have completed."),
    "violations": ("gauge", "Violations, by rule and severity."),
    "partitions": ("gauge", "Partitions in the cluster."),
    "partitions_offline": ("gauge", "Partitions with no live in-sync replica."),
    "partitions_short": ("gauge", "Partitions with fewer in-sync replicas than they need."),
    "partitions_under_replicated": ("gauge", "Partitions with a replica out of sync."),
    "partitions_moving": ("gauge", "Partitions with a move in flight."),
    "partitions_not_on_preferred_leader": ("gauge", "Partitions that another replica than the first is leading."),
    "partitions_electable": ("gauge", "Those of them whose preferred leader is live, in sync and not demoted."),
    "broker_up": ("gauge", "1 if the broker is alive; absent once it is retired, empty and down."),
    "broker_retired": ("gauge", "1 if the broker is retired."),
    "broker_demoted": ("gauge", "1 if the broker is demoted."),
    "broker_logs_bytes": ("gauge", "What the broker's replicas hold."),
    "broker_disk_fill_ratio": ("gauge", "The part of all the broker's disks that is used."),
    "broker_catch_up_ratio": ("gauge", "The part of its replicas' bytes that it has; only while it lacks some."),
    "broker_replicas": ("gauge", "Replicas on the broker."),
    "broker_outside_band": ("gauge", "1 if its replicas are outside their band."),
    "broker_skew_ratio": ("gauge", "Distance from the mean, as a part of it, of replicas, leaders or bytes."),
    "node_ok_to_stop": ("gauge", "1 if the node could be stopped alone now."),
    "dry_run_partitions": ("gauge", "Partitions that a repair would change now."),
    "dry_run_moves": ("gauge", "New replicas that it would make."),
    "dry_run_bytes": ("gauge", "What it would copy."),
    "dry_run_waiting": ("gauge", "1 if a repair is wanted and could not start now. The log says why."),
    **ACTIVITY_METRICS,
    **QUORUM_METRICS,
    **VERSION_METRICS,
    **LOG_DIR_METRICS,
    **TRAFFIC_METRICS,
}


class _Boards(Collector):
    def __init__(self, boards: Sequence[Board]) -> None:
        self._boards = boards

    def collect(self) -> list[Metric]:
        families = {name: Metric(f"rackwise_{name}", about, kind) for name, (kind, about) in METRICS.items()}
        for board in self._boards:
            for name, labels, value in _samples(board):
                family = families[name]
                suffix = "_total" if family.type == "counter" else ""
                family.add_sample(family.name + suffix, {"cluster": board.name} | labels, value)
        return [family for family in families.values() if family.samples]


def exposition(boards: Sequence[Board]) -> bytes:
    return generate_latest(_Boards(boards))


def _samples(board: Board) -> Iterator[Sample]:
    found = board.fresh
    yield "up", {}, found is not None
    yield "last_look_age_seconds", {}, round(board.age, 3)
    yield "failed_looks", {}, board.failed_looks
    yield "policy_load_ok", {}, board.policy_error is None
    yield "repair_moves", {}, board.moves
    for outcome in ("done", "unfinished"):
        yield "repairs", {"outcome": outcome}, board.repairs[outcome]
    if found is not None:
        yield from _of_cluster(found)
        yield from version_samples(found.survey.versions)
        yield from log_dir_samples(found.survey)
        yield from traffic_samples(found.snapshot)
        yield from quorum_samples(found.snapshot)
        if activity := board.activity:
            yield from activity_samples(activity, found.survey)
        if preview := board.preview:
            yield from _of_dry_run(preview)


def _of_dry_run(preview: Preview) -> Iterator[Sample]:
    yield "dry_run_partitions", {}, preview.partitions
    yield "dry_run_moves", {}, preview.moves
    yield "dry_run_waiting", {}, preview.waiting
    if preview.bytes is not None:
        yield "dry_run_bytes", {}, preview.bytes


def _of_cluster(found: Outlook) -> Iterator[Sample]:
    survey, policy = found.survey, found.policy
    counts = Counter({(rule, "warning" if policy else "error"): 0 for rule in (RACK_RULE, RESTART_RULE)})
    counts.update(
        {(r.name, r.severity): 0 for r in (policy.rules if policy else ()) if r.name in found.verdict.covered}
    )
    for group in found.verdict.groups:
        counts[group.rule, group.severity] += group.count
    for (rule, severity), count in counts.items():
        yield "violations", {"rule": rule, "severity": severity}, count
    yield "partitions", {}, survey.partitions
    yield "partitions_offline", {}, survey.offline.count
    yield "partitions_short", {}, survey.short.count
    yield "partitions_under_replicated", {}, survey.under_replicated.count
    yield "partitions_moving", {}, survey.moving
    yield "partitions_not_on_preferred_leader", {}, survey.not_on_preferred_leader.count
    yield "partitions_electable", {}, survey.electable.count
    yield from _of_brokers(survey)
    for node, stoppable in found.stoppable.items():
        yield "node_ok_to_stop", {"node": str(node)}, stoppable


def _of_brokers(survey: Survey) -> Iterator[Sample]:
    catching_up = {each.broker: each.bytes / each.total_bytes for each in survey.catching_up}
    for broker in survey.brokers:
        labels = {"broker": str(broker.id), "rack": broker.rack or ""}
        if broker.id not in survey.departed:
            yield "broker_up", labels, broker.alive
        yield "broker_retired", labels, broker.retired
        yield "broker_demoted", labels, broker.demoted
        if broker.bytes is not None:
            yield "broker_logs_bytes", labels, broker.bytes
        if broker.disk_percent is not None:
            yield "broker_disk_fill_ratio", labels, round(broker.disk_percent / 100, 3)
        if broker.id in catching_up:
            yield "broker_catch_up_ratio", labels, catching_up[broker.id]
        yield "broker_replicas", labels, broker.replicas
        yield "broker_outside_band", labels, broker.outside_band
        leader_skew = None if broker.demoted else broker.leader_skew
        for of, skew in (("replicas", broker.skew), ("leaders", leader_skew), ("bytes", broker.bytes_skew)):
            if skew is not None and not broker.retired:
                yield "broker_skew_ratio", labels | {"of": of}, round(skew / 100, 3)
