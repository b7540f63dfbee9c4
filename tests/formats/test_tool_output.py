"""Real output of Kafka's tools, read against the true state of the cluster that printed it."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwise import BadInput, read_plan, read_policy, read_snapshot
from rackwise.formats.hosts import read_hosts

DATA = Path(__file__).parents[1] / "data"
SAMPLES = sorted(path for path in (DATA / "tool-output").glob("*/*") if path.name != "truth.json")
PLACING = ("topics-describe.txt", "kcat-L.txt", "kcat-L.json", "reassign-generate.txt", "reassign-list.txt")
TELLS = {
    "topics-describe.txt": {"replicas", "isr", "leader", "adding", "removing", "min_isr"},
    "kcat-L.txt": {"replicas", "isr", "leader", "alive"},
    "kcat-L.json": {"replicas", "isr", "leader", "alive"},
    "reassign-generate.txt": {"replicas"},
    "reassign-list.txt": {"replicas", "adding", "removing"},
    "log-dirs-describe.txt": {"size"},
    "broker-api-versions.txt": {"rack", "alive"},
    "cluster-list-endpoints.txt": {"rack", "alive"},
    "cluster-list-endpoints-fenced.txt": {"rack", "alive"},
}
NEW = DATA / "tool-output" / "kafka-4.4.0"


def read(path, sample=None):
    sample = sample or path
    return read_snapshot(path, *[sample.with_name("topics-describe.txt")] * (sample.name not in PLACING))


def facts(document):
    rows = [((p["topic"], p["partition"]), p) for p in document["partitions"]]
    rows += [(b["id"], b) for b in document["brokers"]] + [(t["name"], t) for t in document["topics"]]
    return {(subject, key): value for subject, row in rows for key, value in row.items()}


def plain(snapshot):
    return json.loads(msgspec.json.encode(snapshot))


def named(path):
    return f"{path.parent.name}-{path.name}"


@pytest.mark.parametrize("sample", SAMPLES, ids=named)
def test_a_sample_tells_the_truth(sample):
    truth, found = facts(json.loads(sample.with_name("truth.json").read_text())), facts(plain(read(sample)))
    assert {key: value for key, value in found.items() if key in truth} == {
        key: truth[key] for key in found if key in truth
    }
    assert TELLS.get(sample.name, set()) <= {key for _, key in found}
    if sample.name in PLACING[:3]:
        assert {key for key in truth if key[1] == "replicas"} <= found.keys()
    if sample.name.startswith("quorum"):
        assert (read(sample).quorum.leader, [voter.id for voter in read(sample).quorum.voters]) == (101, [101])


@pytest.mark.parametrize("version", ["3.7.2", "4.4.0"])
def test_all_samples_together_tell_all_of_it(version):
    folder = DATA / "tool-output" / f"kafka-{version}"
    found = read_snapshot(*(path for path in SAMPLES if path.parent == folder), racks={6: "rack-c"})
    truth = facts(json.loads((folder / "truth.json").read_text()))
    unseen = {(("scratch-rf1", 1), "size"): 0}  # its only broker is down
    told = facts(plain(found))
    assert {key: value for key, value in truth.items() if told.get(key) != value and value not in (None, [])} == unseen
    assert found.cluster_id and found.quorum.voters[0].last_caught_up_ms


SAVINGS = {
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "spaces": lambda text: text.expandtabs().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "session": lambda text: f"$ tool --describe\n[10:00:00,1] WARN slow {{x}}\n{text}\n$ ".encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("sample", [*(path for path in SAMPLES if path.parent == NEW), NEW / "truth.json"], ids=named)
def test_a_file_as_people_save_it_reads_the_same(sample, saving, tmp_path):
    (tmp_path / "saved").write_bytes(SAVINGS[saving](sample.read_text()))
    assert read(tmp_path / "saved", sample) == read(sample)


def test_the_old_layout_of_kafka_topics(tmp_path):
    (tmp_path / "f").write_text(
        "Topic:old\tPartitionCount:2\tReplicationFactor:2\tConfigs:\n"
        "\tTopic: old\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1,2\n"
        "\tTopic: old\tPartition: 1\tLeader: -1\tReplicas: 2,3\tIsr: \n"
    )
    found = read_snapshot(tmp_path / "f", racks={1: "a", 4: "b"}, min_isr=2)
    assert [(p.replicas, p.isr, p.leader) for p in found.partitions] == [((1, 2), (1, 2), 1), ((2, 3), (), None)]
    assert (found.topic["old"].min_isr, [b.id for b in found.brokers], found.broker[4].rack) == (2, [1, 2, 3, 4], "b")


@pytest.mark.parametrize(
    ("name", "length", "sentence"),
    [
        ("topics-describe.txt", 336, "line 1: topic app.events.v1 has a PartitionCount of 3, but 2 follow"),
        ("topics-describe.txt", 200, "line 2: this line of kafka-topics is cut short"),
        ("kcat-L.txt", 340, "the number of topics is 4, but 1 follow"),
        ("kcat-L.json", 500, "line 1, column"),
        ("log-dirs-describe.txt", 500, "line 3, column"),
        ("broker-api-versions.txt", 100, "line 1: the output for this broker is cut short"),
        ("cluster-list-endpoints.txt", 100, "line 2: this line of kafka-cluster is cut short"),
        ("quorum-replication.txt", 150, "line 2: this line of kafka-metadata-quorum is cut short"),
        ("reassign-list.txt", 60, "line 2: this line of kafka-reassign-partitions is cut short"),
    ],
)
def test_a_file_cut_short_says_where(name, length, sentence, tmp_path):
    (tmp_path / name).write_text((NEW / name).read_text()[:length])
    with pytest.raises(BadInput) as raised:
        read(tmp_path / name, NEW / name)
    assert sentence in str(raised.value)


def test_files_that_disagree_are_both_named(tmp_path):
    (tmp_path / "later").write_text((NEW / "kcat-L.txt").read_text().replace("replicas: 3,5,1", "replicas: 3,1,5"))
    with pytest.raises(
        BadInput, match=r"describe.txt and .*later disagree on partition app.events.v1-0: replicas is \[3,5,1\]"
    ):
        read_snapshot(NEW / "topics-describe.txt", tmp_path / "later")
    with pytest.raises(BadInput, match="and --racks disagree on broker 1"):
        read_snapshot(NEW / "truth.json", racks={1: "elsewhere"})


def test_what_generate_proposes_is_a_plan_that_knows_its_start():
    changes = {change.id: change for change in read_plan(NEW / "reassign-generate.txt").partitions}
    assert changes["orders", 0].origin == (1, 4, 5, 3) != changes["orders", 0].replicas


ROW = '{"topic": "t", "partition": 0, "replicas": [1, 2]'


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("", "is empty"),
        ('{"partitions": [{"topic": "t ", "partition": 0, "replicas": [1]}]}', "'t ' has blanks around it"),
        (f'{{"partitions": [{ROW}, "size": NaN}}]}}', "at partitions[0].size"),
        ("hello", "is not a snapshot"),
        (
            '{"partitions": [{"topic": "t", "partition": 0}]}',
            "at partitions[0]: object missing required field replicas",
        ),
        ('{"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 1]}]}', "t-0 names a broker twice"),
        ('{"partitions": [{"topic": "t", "partition": 0, "replicas": [-1]}]}', "expected int >= 0"),
        ('{"partitions": [{"topic": "t", "partition": 0, "replicas": []}]}', "length >= 1"),
        (f'{{"partitions": [{ROW}}}, {ROW}}}]}}', "t-0 is listed twice"),
        (f'{{"partitions": [{ROW}, "isr": [3]}}]}}', "not among the replicas"),
        (f'{{"partitions": [{ROW}, "leader": 3}}]}}', "the leader, 3, is not among"),
        (f'{{"partitions": [{ROW}, "size": 1e30}}]}}', "at partitions[0].size"),
        (f'{{"version": 2, "partitions": [{ROW}}}]}}', "Upgrade"),
        ('{"brokers": [{"id": 1}, {"id": 1}], "partitions": []}', "broker 1 is listed twice"),
        ('{"partitions": [], "x": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_a_wrong_snapshot_is_refused_in_a_line(text, sentence, tmp_path):
    (tmp_path / "f").write_text(text)
    with pytest.raises(BadInput) as raised:
        read_snapshot(tmp_path / "f")
    assert sentence in str(raised.value) and "\n" not in str(raised.value)


READERS = [(lambda path, sample=sample: read(path, sample), sample) for sample in [*SAMPLES, NEW / "truth.json"]]
READERS += [(read_plan, NEW / "reassign-generate.txt"), (read_policy, DATA / "plugin-vectors.yaml")]
READERS += [(read_hosts, DATA / "hosts.txt")]
SPLICES = [
    b"",
    b"-1",
    b"9" * 30,
    b"null",
    b"[",
    b"{",
    b'"',
    b"\n",
    b",",
    b":",
    b"\\ud800",
    b"\xff",
    b"1e999",
    b"*a",
    b"[]",
    b"{}",
    "٣".encode(),
]


@pytest.mark.slow
@settings(max_examples=500)
@given(
    st.sampled_from(READERS),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(SPLICES)), min_size=1, max_size=3),
)
def test_a_damaged_file_is_read_or_refused_and_nothing_else(tmp_path, reader, damages):
    read_it, sample = reader
    content = sample.read_bytes()
    for place, length, splice in damages:
        at = int(place * len(content))
        content = content[:at] + splice + content[at + length :]
    (tmp_path / "f").write_bytes(content)
    try:
        assert read_it(tmp_path / "f") is not None
    except BadInput as error:
        assert "\n" not in str(error)  # noqa: PT017
