"""Other programs read rackwise's JSON, so a key may be added, and never renamed or removed."""

import importlib
import pkgutil
import typing
from types import NoneType, UnionType

import msgspec
import pytest

from rackwise.model.snapshot import Partition, Quorum, Voter
from rackwise.report import documents
from tests.support.clusters import ring, saved, snapshot

LOAD = "replicas leaders bytes skew leader_skew bytes_skew"
KEYS = {
    "admission.AdmissionReview": "apiVersion kind response",
    "admission.Denial": "code message",
    "admission.ReviewResponse": "uid allowed status",
    "admission.TopicVerdict": "allowed reasons assignment",
    "broker.Step": "step brokers done",
    "broker.Workflow": (
        "command brokers dry_run rehearsal changed seconds bytes steps partitions left_set forecast cross_rack"
    ),
    "what_if.Change": "before after",
    "what_if.Limit": "name allowed reached broker lost_rack",
    "what_if.Loss": "ok rack nodes offline read_only unclean quorum survivors leaders_changed new_leaders",
    "what_if.NewBroker": "id rack",
    "what_if.Quorum": "state lost left need unknown_racks",
    "what_if.RackSize": "rack now needed binds",
    "what_if.Size": (
        "now needed at_fair_shares binds growth racks limits add remove balance tolerance moves bytes command notes"
    ),
    "what_if.Survivor": "id leaders bytes_in bytes_out",
    "what_if.WhatIf": "ok losses already_offline already_read_only warnings",
    "check.Check": "ok time cluster_id policy_sha256 plan errors warnings violations unlisted rules topics notes empty",
    "check.Violation": "rule severity kind topic partition brokers reason remedy log_dir",
    "failure.Failure": "error",
    "ok_to_stop.OkToStop": "ok nodes obstacles warnings down unavailable",
    "ok_to_stop.PartitionObstacle": (
        "kind nodes left need factor min_isr out_of_sync down failed leaderless maybe_live topic partition reason"
    ),
    "ok_to_stop.QuorumObstacle": "kind nodes left need behind down reason",
    "ok_to_stop.UnknownObstacle": "kind nodes topic partition reason",
    "crossing.CrossRack": "from_leader in_rack",
    "crossing.Moved": "moves bytes",
    "plan.BrokerOutcome": "id rack role replicas leaders bytes disk_percent peers traffic_in traffic_out",
    "plan.Change": "topic partition replicas from log_dirs from_log_dirs",
    "plan.Claims": "format cluster_id moves lower_bound bytes bytes_lower_bound remove remove_log_dirs",
    "plan.Figure": "before after band",
    "plan.Forecast": "throttle bytes_in needed_throttle seconds",
    "plan.Held": "reason count partitions brokers",
    "plan.LogDirId": "broker path",
    "plan.LogDirOutcome": "broker path role replicas bytes disk_percent shares_disk_with",
    "plan.Plan": "version partitions rackwise summary explanation",
    "plan.Remainder": "moves bytes repairs dir_copies",
    "plan.Summary": (
        "goal moves lower_bound bytes bytes_lower_bound leaders_changed causes brokers held remainder notes unmended "
        "partial dir_copies dir_bytes log_dirs elections cross_rack forecast"
    ),
    "plan.Unmended": "rule severity reason remedy count topics partitions",
    "sandbox.Node": "id role rack address state version installed",
    "sandbox.SandboxStatus": "version dir bootstrap zookeeper nodes",
    "several.Clusters": "clusters",
    "status.Brief": "state problems unknown notes cluster_id brokers partitions error",
    "status.Problem": "kind count text",
    "status.BrokerLoad": (
        f"{LOAD} id rack alive cordoned failed_log_dirs disk_percent band outside_band retired demoted leads_needlessly"
    ),
    "status.CatchUp": "broker replicas bytes total_bytes percent",
    "status.EligibleLeaders": "partition leader eligible",
    "status.FullLogDir": "broker path percent",
    "status.LeftSet": "kind name key original",
    "status.Load": LOAD,
    "status.LogDir": (
        "broker path total_bytes free_bytes percent replicas bytes future_replicas failed cordoned metadata_log "
        "file_system"
    ),
    "status.LogDirCopy": "partition broker origin target percent",
    "status.Move": "partition origin target percent",
    "status.Partitions": "count partitions",
    "status.Quorum": "leader fetch_timeout_ms voters",
    "status.RackLoad": f"{LOAD} rack brokers",
    "status.Status": (
        "cluster_id topics partitions brokers racks offline short under_replicated rack_breaking eligible_leaders "
        "max_disk full_log_dirs moving moves quorum zookeeper_controller unknown missing throttles left_set runs "
        "traffic log_dirs unknown_log_dirs uneven_log_dirs copying copies not_on_preferred_leader electable "
        "catching_up versions"
    ),
    "status.Voter": "id last_caught_up_ms host port unreachable",
    "apply.Applied": "rehearsal seconds bytes peak_disk_bytes partitions left_set drained",
    "apply.DrainedLogDir": "broker path replicas cordoned",
    "apply.Cancelled": "dry_run partitions left_set throttles",
    "apply.ClearedThrottle": "kind name key value",
    "apply.Forecast": "bytes_in needed_throttle seconds seconds_from_leader seconds_in_rack",
    "apply.NotApplied": "dry_run partitions forecast cross_rack",
    "apply.PartitionOutcome": "topic partition outcome reason not_in_rack",
    "features.Features": "nodes finalized mixed unfinalized",
    "features.Finalized": "release raises left default_min_isr unasked obstacles dry_run rehearsal finalized",
    "features.Node": "id role release unknown features",
    "features.Raised": "feature now wanted",
    "features.Supported": "min max",
    "history.History": "runs unknown",
    "history.Run": (
        "id command summary user host pid began updated state unit done total copied bytes bytes_per_second "
        "seconds_left throttle"
    ),
    "history.Throttle": "least most",
    "reconfigure.Change": "node key effect now wanted writes restart override hidden_by",
    "reconfigure.Reconfigured": (
        "changes batches dry_run lower_bound blocked strain strays down unavailable warnings relocation drain away"
    ),
    "roll.Blocked": "node reason",
    "roll.Rolled": (
        "batches lower_bound blocked strain strays down unavailable warnings relocation drain away restarted seconds "
        "rehearsal halted"
    ),
    "roll.Drain": "leaders by_traffic skipped",
    "roll.Relocation": "partitions copies bytes bytes_across_racks seconds",
    "roll.Schedule": "batches lower_bound blocked strain strays down unavailable warnings relocation drain away",
    "roll.Strain": "broker gained leaders",
    "throttle.Throttled": "dry_run changed run",
    "top.BrokerTraffic": "id rack alive bytes_in bytes_out",
    "top.HotSpot": "broker measure cause mendable topics partitions",
    "top.Measured": "at_ms sample_seconds look_back_seconds unknown notes",
    "top.Part": "topic partition rate",
    "top.PartitionTraffic": "topic partition leader bytes_in bytes_out",
    "top.Throughput": "rate partial share band skew hot",
    "top.Top": "cluster_id brokers hot topics partitions unknown_writes unknown_reads measured missing",
    "top.TopicTraffic": "topic partitions bytes_in bytes_out",
    "topic.Placed": "topic replicas replica_assignment changed",
}


def document_types():
    found = {}
    for file in pkgutil.iter_modules(documents.__path__):
        module = importlib.import_module(f"{documents.__name__}.{file.name}")
        for name, kind in vars(module).items():
            if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and kind.__module__ == module.__name__:
                found[f"{file.name}.{name}"] = kind
    return found


TYPES = document_types()


def outside_types(annotation):
    """The types in an annotation that are neither plain values nor documents."""
    origin = typing.get_origin(annotation)
    if origin is typing.Literal or isinstance(annotation, typing.TypeVar):
        return []
    if origin in (list, tuple, dict, typing.Union, UnionType):
        return [kind for argument in typing.get_args(annotation) for kind in outside_types(argument)]
    plain = (str, int, float, bool, NoneType, Ellipsis, msgspec.UnsetType)
    return [] if annotation in plain or annotation in TYPES.values() else [annotation]


def test_every_document_has_its_keys_pinned():
    assert {name: " ".join(kind.__struct_encode_fields__) for name, kind in TYPES.items()} == KEYS


@pytest.mark.parametrize("name", TYPES)
def test_a_document_holds_only_plain_values_and_other_documents(name):
    fields = typing.get_type_hints(TYPES[name])
    assert [kind for annotation in fields.values() for kind in outside_types(annotation)] == []


def test_an_inner_type_is_found_however_deep_it_lies():
    assert outside_types(dict[str, list[tuple[int, Partition | None]]]) == [Partition]
    assert outside_types(list[typing.Any]) == [typing.Any]


@pytest.fixture
def cluster(tmp_path):
    quorum = Quorum(101, 2000, (Voter(101, 5000), Voter(102)))
    return saved(tmp_path / "s.json", snapshot("abca", {"orders": ring([1, 2, 3], 3)}, quorum=quorum))


def test_what_is_unknown_of_the_quorum_is_left_out(rackwise, cluster):
    assert rackwise("status", "--snapshot", cluster, "--json").json["quorum"] == {
        "leader": 101,
        "fetch_timeout_ms": 2000,
        "voters": [{"id": 101, "last_caught_up_ms": 5000}, {"id": 102}],
    }


def test_the_json_of_a_plan_is_its_file_with_a_summary_and_an_explanation_if_asked(rackwise, cluster):
    plan = ("plan", "--snapshot", cluster, "--remove", 1)
    document = rackwise(*plan, "--json").json
    assert document.pop("summary")["moves"] == 3
    assert document == rackwise(*plan, "--out", "-").json
    explanation = rackwise(*plan, "--json", "--explain", "orders-0").json["explanation"]
    assert explanation[0] == "orders-0 goes from [1, 2, 3] to [4, 2, 3]."
