"""The record's topic as a store: claims, epochs, chunks and compaction."""

from itertools import count
from random import Random

import msgspec
import pytest

from rackwise.cluster.simulated import Faults, SimulatedCluster
from rackwise.journal.log import Claimant
from rackwise.journal.record import PART_BYTES, ClusterRecord
from rackwise.journal.store import Entry
from rackwise.model.errors import TakenOver, Unreachable
from rackwise.model.record import RECORD_CONFIGS, RECORD_TOPIC
from rackwise.model.run import Claim
from tests.support.clusters import snapshot

APPLY, CANCEL, ROLL = Claim(("moves",), True), Claim(("moves",)), Claim(("roll",), True)
RUNS = count()


def with_topic(faults=None):
    cluster = SimulatedCluster(snapshot("abc", {}), faults=faults)
    cluster.admin.create_topic(RECORD_TOPIC, [(1, 2, 3)], RECORD_CONFIGS)
    return cluster


@pytest.fixture
def cluster():
    return with_topic()


def claimed(cluster, claim=APPLY, cluster_id="test"):
    record = ClusterRecord(cluster, cluster_id)
    record.read_on()
    record.claim(Claimant(f"run{next(RUNS)}", "apply", "ana on a1", claim))
    return record


def put(record, text, name="moves"):
    record.put(name, Entry(text.encode(), 0))


def found(cluster, name="moves", cluster_id="test"):
    reader = ClusterRecord(cluster, cluster_id)
    reader.read_on()
    return (entry := reader.get(name)) and entry.document.decode()


@pytest.mark.parametrize("drop_tombstones", [False, True])
def test_a_displaced_runs_late_write_is_ignored_even_after_compaction(cluster, drop_tombstones):
    first = claimed(cluster)
    put(first, "in time")
    second = claimed(cluster)
    with pytest.raises(TakenOver, match="`rackwise apply` by ana on a1 has taken over"):
        put(first, "too late")
    cluster.record.compact(drop_tombstones)
    assert found(cluster) == "in time"
    put(second, "next")
    put(second, "other", "roll")
    cluster.record.compact(drop_tombstones)
    assert found(cluster) == "next"


@pytest.mark.parametrize(
    ("first", "second", "displaced"),
    [(APPLY, ROLL, True), (APPLY, CANCEL, True), (ROLL, CANCEL, False), (CANCEL, ROLL, False), (APPLY, Claim(), False)],
)
def test_who_displaces_whom(cluster, first, second, displaced):
    record = claimed(cluster, first)
    claimed(cluster, second)
    try:
        record.read_on()
    except TakenOver:
        assert displaced
    else:
        assert not displaced


def test_a_document_of_many_parts_counts_only_once_it_is_whole(cluster, monkeypatch):
    record, large, real = claimed(cluster), "x" * (2 * PART_BYTES) + "end", cluster.append_record
    put(record, "small")
    allowed = iter([real, real])
    monkeypatch.setattr(cluster, "append_record", lambda messages: next(allowed, cut_off)(messages))
    with pytest.raises(Unreachable):
        put(record, large)
    assert found(cluster) == "small"
    monkeypatch.undo()
    put(record, large)
    assert found(cluster) == large


def cut_off(_):
    raise Unreachable("No answer.")


def test_a_write_that_arrives_late_does_not_undo_a_later_one(cluster, monkeypatch):
    record, delayed = claimed(cluster), []
    monkeypatch.setattr(cluster, "append_record", lambda messages: cut_off(delayed.append(messages)))
    with pytest.raises(Unreachable):
        put(record, "first")
    monkeypatch.undo()
    put(record, "second")
    cluster.append_record(delayed[0])
    assert found(cluster) == "second"


def test_another_clusters_entries_and_strangers_messages_are_passed_over(cluster):
    ours = claimed(cluster)
    put(ours, "ours")
    put(claimed(cluster, cluster_id="mirrored"), "theirs")
    cluster.append_record([(b"hello", b"world"), (b"\xff", None), (b"[" * 10**5, b"1")])
    ours.read_on()
    assert (found(cluster), found(cluster, cluster_id="mirrored")) == ("ours", "theirs")


def test_a_topic_that_is_made_anew_holds_no_claim(cluster):
    record = claimed(cluster)
    put(record, "lost")
    cluster.admin.delete_topic(RECORD_TOPIC)
    cluster.admin.create_topic(RECORD_TOPIC, [(1, 2, 3)], RECORD_CONFIGS)
    record.read_on()
    assert (record.epoch, record.get("moves")) == (None, None)


def test_the_compacted_log_does_not_grow_with_the_runs(cluster):
    sizes = []
    for _ in range(3):
        for _ in range(40):
            record = claimed(cluster)
            for n in range(5):
                put(record, str(n))
        cluster.record.compact(drop_tombstones=True)
        sizes.append(len(cluster.read_record(0).messages))
    assert sizes == [22] * 3  # 20 claims, the document, and the version before it, whose tombstone is still to come


@pytest.mark.parametrize("seed", range(30))
def test_readers_agree_with_a_model_whatever_is_compacted(seed):
    """In the model, the last write by a run that no later claim has displaced is the one that holds."""
    rng, cluster = Random(seed), with_topic(Faults(seed, unanswered=0.1))
    runs, model = [], {}
    for n in range(120):
        if not runs or rng.random() < 0.3:
            claim, record = rng.choice([APPLY, CANCEL, ROLL]), ClusterRecord(cluster, "test")
            record.read_on()
            for run in runs:
                run["displaced"] |= claim.displaces(run["claim"])
            try:
                record.claim(Claimant(str(n), "any", "ana", claim))
                runs.append({"record": record, "claim": claim, "displaced": False})
            except Unreachable:  # it was appended all the same
                pass
        elif (run := rng.choice(runs[-4:]))["record"].epoch is not None:
            name = run["claim"].documents[0]
            try:
                put(run["record"], str(n), name)
                assert not run["displaced"]
            except TakenOver:
                assert run["displaced"]
            except Unreachable:
                pass
            model |= {} if run["displaced"] else {name: str(n)}
        if rng.random() < 0.2:
            cluster.record.compact(drop_tombstones=rng.random() < 0.5)
        assert {name: found(cluster, name) for name in model} == model


def test_a_key_is_json_that_names_its_cluster_and_epoch(cluster):
    put(claimed(cluster), "{}")
    claim, document = (msgspec.json.decode(message.key) for message in cluster.read_record(0).messages)
    common = {"format": 1, "cluster": "test", "part": 0, "parts": 1, "at": 0}
    assert claim == common | {"epoch": None, "name": claim["name"], "serial": 0}
    assert document == common | {"epoch": 0, "name": "moves", "serial": 1}
