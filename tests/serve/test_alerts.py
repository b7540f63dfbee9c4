"""The rules in deploy/alerts.yaml, run by promtool."""

import json
import re
import subprocess

import pytest
import yaml

from rackwise.serve.metrics import METRICS
from tests.support.servers import ROOT

FILE = ROOT / "deploy" / "alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(FILE.read_text())["groups"][0]["rules"]}
CLUSTER, APPLY = {"cluster": "c"}, {"cluster": "c", "command": "apply"}
LOG_DIR = {"cluster": "c", "broker": "2", "path": "/data/1"}
LOG_DIR_SERIES = '{cluster="c",broker="2",rack="a",path="/data/1"}'
FREE, FILL = (f"rackwise_log_dir_{name}{LOG_DIR_SERIES}" for name in ("free_bytes", "fill_ratio"))
SPARE, VOTERS = 'rackwise_quorum_spare_voters{cluster="c"}', 'rackwise_quorum_voters{cluster="c"}'
LEFT = 'rackwise_throttles_left_behind{cluster="c",kind="%s",by="%s"}'
LOWERED, RUNS = 'rackwise_topics_min_isr_lowered{cluster="c"}', 'rackwise_runs_in_progress{cluster="c"}'
PROGRESS, SILENT = (
    f'rackwise_run_{name}{{cluster="c",command="apply"}}' for name in ("progress_ratio", "silent_seconds")
)

FIRING = [
    ("RackwiseAbsent", {"other": 1}, {}),
    ("RackwiseStale", {'rackwise_up{cluster="c"}': 0}, CLUSTER),
    ("RackwisePolicyBroken", {'rackwise_policy_load_ok{cluster="c"}': 0}, CLUSTER),
    (
        "KafkaPlacementViolated",
        {'rackwise_violations{cluster="c",rule="r",severity="error"}': 2},
        {"cluster": "c", "rule": "r"},
    ),
    (
        "KafkaPartitionsUnwritable",
        {'rackwise_partitions_short{cluster="c"}': 1, 'rackwise_partitions_offline{cluster="c"}': 0},
        CLUSTER,
    ),
    ("KafkaLeadersNotPreferred", {'rackwise_partitions_electable{cluster="c"}': 4}, CLUSTER),
    ("KafkaLogDirNearlyFull", {f"rackwise_log_dir_fill_ratio{LOG_DIR_SERIES}": 0.91}, LOG_DIR),
    ("KafkaLogDirFailed", {f"rackwise_log_dir_failed{LOG_DIR_SERIES}": 1}, LOG_DIR),
    ("KafkaNodeCannotStop", {'rackwise_node_ok_to_stop{cluster="c",node="1"}': 0}, CLUSTER),
    (
        "RackwiseRepairUnfinished",
        {'rackwise_repairs_total{cluster="c",outcome="unfinished"}': "0+1"},
        CLUSTER,
    ),
    ("KafkaLogDirFillingUp", {FREE: "200-1", FILL: 0.7}, LOG_DIR),
    ("KafkaLogDirsUneven", {'rackwise_broker_log_dirs_uneven{cluster="c",broker="2"}': 1}, CLUSTER | {"broker": "2"}),
    ("KafkaQuorumVoterBehind", {'rackwise_quorum_voter_caught_up{cluster="c",node="1"}': 0}, CLUSTER | {"node": "1"}),
    ("KafkaQuorumAtRisk", {SPARE: 0, VOTERS: 3}, CLUSTER),
    ("RackwiseThrottlesLeftBehind", {LEFT % ("broker", "rackwise"): 1}, CLUSTER),
    ("KafkaThrottlesLeftBehind", {LEFT % ("topic", "other"): 1}, CLUSTER),
    ("RackwiseMinIsrLeftLowered", {LOWERED: 1, RUNS: 0}, CLUSTER),
    ("RackwiseRunStalled", {PROGRESS: 0.5}, APPLY),
    ("RackwiseRunAbandoned", {SILENT: "60+60"}, APPLY),
]
QUIET = [
    ("KafkaLogDirFillingUp", {FREE: "2000-1", FILL: 0.7}),
    ("KafkaLogDirFillingUp", {FREE: "200-1", FILL: 0.2}),
    ("KafkaQuorumAtRisk", {SPARE: 0, VOTERS: 1}),
    ("KafkaQuorumAtRisk", {SPARE: 1, VOTERS: 3}),
    ("KafkaThrottlesLeftBehind", {LEFT % ("broker", "other"): 6}),
    ("RackwiseMinIsrLeftLowered", {LOWERED: 1, RUNS: 1}),
    ("RackwiseRunStalled", {PROGRESS: "0+0.001"}),
    ("RackwiseRunAbandoned", {SILENT: "90000+60"}),
]


def promtool_test(alert, series, in_the_end):
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x70"} for name, value in series.items()],
        "alert_rule_test": [
            {"eval_time": at, "alertname": alert, "exp_alerts": alerts}
            for at, alerts in (("0m", []), ("65m", in_the_end))
        ],
    }


def fired(alert, labels):
    rule = RULES[alert]
    summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda found: labels[found[1]], rule["annotations"]["summary"])
    return [{"exp_labels": labels | rule["labels"], "exp_annotations": {"summary": summary}}]


@pytest.mark.slow
@pytest.mark.needs("promtool")
def test_each_alert_fires_in_time_and_not_at_once_nor_without_cause(tmp_path):
    tests = [promtool_test(alert, series, fired(alert, labels)) for alert, series, labels in FIRING]
    tests += [promtool_test(alert, series, []) for alert, series in QUIET]
    (tmp_path / "t.yaml").write_text(json.dumps({"rule_files": [str(FILE)], "tests": tests}))
    ran = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "t.yaml"], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_every_alert_is_tested_and_in_the_manual():
    manual = (ROOT / "docs" / "watch.md").read_text()
    assert {alert for alert, *_ in FIRING} == RULES.keys() == {alert for alert in RULES if f"`{alert}`" in manual}


def test_the_dashboard_and_alerts_use_only_metrics_that_exist():
    text = (ROOT / "deploy" / "dashboard.json").read_text() + (ROOT / "deploy" / "alerts.yaml").read_text()
    assert {name.removesuffix("_total") for name in re.findall(r"rackwise_(\w+)", text)} <= METRICS.keys()
