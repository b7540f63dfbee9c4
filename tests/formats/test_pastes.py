"""What a paste says of who is down and of how much it shows, and what in it is refused or warned of."""

import json

import pytest

from rackwise import BadInput, ok_to_stop, read_plan, read_snapshot
from rackwise.formats.snapshot import encode_snapshot


def header(topic, count, configs="min.insync.replicas=2"):
    return f"Topic: {topic}\tPartitionCount: {count}\tReplicationFactor: 3\tConfigs: {configs}\n"


def row(topic, number, leader=1, replicas="1,2,3", isr=None, more=""):
    isr = replicas if isr is None else isr
    return f"\tTopic: {topic}\tPartition: {number}\tLeader: {leader}\tReplicas: {replicas}\tIsr: {isr}{more}\n"


def api(node, rest="(\n\tProduce(0): 0 to 9 [usable: 9]\n)"):
    return f"k{node}:9092 (id: {node} rack: r{node}) -> {rest}\n"


def kcat(asked="all topics", failing=False):
    return (
        f"Metadata for {asked} (from broker 1: k1:9092/1):\n 3 brokers:\n"
        + "".join(f"  broker {b} at k{b}:9092\n" for b in (1, 2, 3))
        + f' {1 + failing} topics:\n  topic "a" with 1 partitions:\n'
        + "    partition 0, leader 1, replicas: 1,2,3, isrs: 1,2,3\n"
        + ('  topic "b" with 0 partitions: Broker: Topic authorization failed\n' if failing else "")
    )


def kcat_json(asked="*", failing=False):
    nodes = [{"id": b, "name": f"k{b}:9092"} for b in (1, 2, 3)]
    topics = [{"topic": "a", "partitions": [{"partition": 0, "leader": 1, "replicas": nodes, "isrs": nodes}]}]
    if failing:
        topics.append({"topic": "b", "error": "Broker: Topic authorization failed", "partitions": []})
    return json.dumps({"originating_broker": nodes[0], "query": {"topic": asked}, "brokers": nodes, "topics": topics})


def log_dirs(held, failed=()):
    def dirs(broker):
        yield {"logDir": "/d1", "error": None, "partitions": [{"partition": p, "size": 9} for p in held[broker]]}
        if broker in failed:
            yield {"logDir": "/d2", "error": "KafkaStorageException", "partitions": []}

    return json.dumps({"version": 1, "brokers": [{"broker": b, "logDirs": list(dirs(b))} for b in held]})


def assignment(*numbers, replicas=(1, 2, 3), **rest):
    return json.dumps({"partitions": [{"topic": "a", "partition": n, "replicas": replicas} for n in numbers], **rest})


A, B = header("a", 1) + row("a", 0), header("b", 1) + row("b", 0)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Read texts as the files f1, f2 and so on. Whatever is read must also survive being saved."""
    monkeypatch.chdir(tmp_path)

    def reading(*texts, **options):
        names = [f"f{n}" for n in range(1, len(texts) + 1)]
        for name, text in zip(names, texts, strict=True):
            (tmp_path / name).write_text(text)
        found = read_snapshot(*names, **options)
        (tmp_path / "saved").write_bytes(encode_snapshot(found))
        for saved in (read_snapshot("saved"), read_snapshot("saved", min_isr=1)):
            assert (saved.down, saved.missing, saved.partitions) == (found.down, found.missing, found.partitions)
            assert saved.broker == found.broker
        return found

    return reading


DEAD = header("a", 2) + row("a", 0, 1, "1,2,4", "1,2") + row("a", 1, "none", "4")


@pytest.mark.parametrize(
    ("texts", "down"),
    [
        ([DEAD], {4}),
        ([DEAD, log_dirs({1: ["a-0"]})], {4}),
        ([DEAD, log_dirs({4: ["a-0"]})], set()),
        ([DEAD, api(1) + api(2) + api(4)], set()),
        ([DEAD + header("b", 1) + row("b", 0, 1, "1,4")], set()),
        ([header("a", 1) + row("a", 0, 1, "1,4,2", "1,2", "\tAdding Replicas: 4\tRemoving Replicas: 2")], set()),
        ([A, api(1) + api(2)], {3}),
        ([A, api(1) + api(2) + api(3, "ERROR: org.apache.kafka.common.errors.DisconnectException")], {3}),
        ([kcat(), api(1) + api(2, "ERROR: timed out") + api(3)], {2}),
        ([A, api(1, "(") + api(2, "(") + api(3, "(")], set()),
        ([assignment(0)], set()),
        ([assignment(0, brokers=[{"id": 1, "alive": True}, {"id": 2, "alive": True}])], {3}),
        ([assignment(0, brokers=[{"id": 4, "rack": "d"}])], set()),
    ],
)
def test_who_is_down(read, texts, down):
    assert read(*texts).down == down


@pytest.mark.parametrize("brokers", [api(2, "(") + api(3, "("), api(2), "ID HOST PORT RACK\n2 k2 9092 b broker\n"])
def test_a_list_of_brokers_without_a_leader_is_refused(read, brokers):
    with pytest.raises(BadInput, match="leaves out broker 1, which leads a-0"):
        read(A, brokers)


def test_an_in_sync_follower_that_a_list_leaves_out_may_be_live(read):
    found = read(A, api(1))
    assert found.down == found.presumed_down == {2, 3}
    assert [obstacle.maybe_live for obstacle in ok_to_stop(found, [2, 3])] == [(2, 3)]


@pytest.mark.parametrize("texts", [[DEAD], [header("a", 1) + row("a", 0, 1, "1,2,4"), api(1) + api(2)]])
def test_a_saved_presumption_stands_until_a_file_says_otherwise(read, tmp_path, texts):
    assert read(*texts).presumed_down == {4}
    saved = (tmp_path / "saved").read_text()
    assert read(saved, racks={4: "d"}).presumed_down == {4}
    assert read(saved, api(1) + api(2) + api(4)).down == read(saved, log_dirs({4: ["a-0"]})).down == set()


def test_a_list_turns_a_presumption_into_a_fact(read):
    found = read(encode_snapshot(read(DEAD)).decode(), api(1) + api(2))
    assert (found.broker[4].alive, found.presumed_down) == (False, set())


def test_a_no_break_space_within_a_name_is_kept(tmp_path):
    brokers, partition = [{"id": 1, "rack": 'zone\xa0"a"\xa0'}], {"topic": "a", "partition": 0, "replicas": [1]}
    text = json.dumps({"brokers": brokers, "partitions": [partition]}, indent="\xa0", ensure_ascii=False)
    (path := tmp_path / "paste").write_text(text, encoding="utf-8")
    assert read_snapshot(path).brokers[0].rack == 'zone\xa0"a"\xa0'


def test_an_assignment_with_no_break_spaces_from_a_wiki_is_read(tmp_path):
    current, proposed = (
        json.dumps({"version": 1, "partitions": [{"topic": "a", "partition": 0, "replicas": [b]}]}, indent=2)
        for b in (1, 2)
    )
    text = f"Current partition replica assignment\n{current}\nProposed partition reassignment configuration\n{proposed}"
    (path := tmp_path / "paste").write_text(text.replace(" ", "\xa0"))
    assert [p.replicas for p in read_snapshot(path).partitions] == [(1,)]
    assert [(change.origin, change.replicas) for change in read_plan(path).partitions] == [((1,), (2,))]


def test_racks_are_no_list_of_brokers(read):
    assert read(DEAD, racks=dict.fromkeys((1, 2, 4, 5), "a")).down == {4}


def test_an_older_snapshot_tells_of_a_silent_broker_in_a_sentence(read):
    brokers = [{"id": b, "alive": True} for b in (1, 2, 3)]
    older = assignment(0, brokers=brokers, unknown=["The disks of broker 3 are unknown: k3 did not answer in time."])
    assert [broker.answering for broker in read(older).brokers] == [None, None, False]
    assert read(older, A).down == {3}


@pytest.mark.parametrize(
    ("texts", "missing"),
    [
        ([kcat("a")], "f1 shows only topic a."),
        ([kcat_json("a")], "f1 shows only topic a."),
        ([kcat("a"), A], "f1 shows only topic a."),
        ([kcat("a"), B], "f1 shows only topic a."),
        ([kcat(failing=True)], "In f1, topic b could not be read (Broker: Topic authorization failed)."),
        ([kcat_json(failing=True)], "In f1, topic b could not be read (Broker: Topic authorization failed)."),
        ([A + "Error while executing topic command : denied\n"], "f1, line 3: kafka-topics could not read a topic."),
        *(
            ([A + error], "f1, line 3: kafka-topics reported an error, so topics may be missing.")
            for error in (
                "[2025-01-01 10:00:00,000] ERROR org.apache.kafka.common.errors.TopicAuthorizationException: No.",
                "10:00:00 ERROR java.util.concurrent.ExecutionException: timed out",
                'Exception in thread "main" java.lang.OutOfMemoryError',
                "org.apache.kafka.common.errors.TimeoutException: Timed out waiting for a node assignment.",
                "Topic b doesn't exist!",
            )
        ),
        ([assignment(0, topics=[{"name": "a"}, {"name": "b"}])], "No partition is shown of topic b."),
        (
            [kcat().rstrip() + ", Broker: Replica not available"],
            "In f1, topic a could not be read (Broker: Replica not available).",
        ),
        (
            [kcat_json().replace('"leader"', '"error": "Broker: Replica not available", "leader"')],
            "In f1, topic a could not be read (Broker: Replica not available).",
        ),
        ([assignment(0, rackwise={"format": 1, "moves": 1})], "f1 is a plan, which lists only what is to change."),
        (
            [A, f"{assignment(0)}\nSuccessfully started partition reassignment for a-0\n"],
            "f2 does not show the replicas that its moves are adding.",
        ),
        (
            ["a-0: replicas: 1,2,3. adding: 3."],
            "The output of `kafka-reassign-partitions --list` shows only the partitions that are moving.",
        ),
        ([row("a", 1) + row("a", 3)], "Topic a lacks 2 partitions (0 and 2)."),
        ([assignment(0, 2**31 - 1)], "Topic a lacks 2,147,483,646 partitions (1, 2, 3 and 2,147,483,643 more)."),
        ([header("a", 3) + row("a", 0) + B], "Topic a lacks 2 partitions (1 and 2)."),
        ([header("a", 3) + row("a", 0) + row("a", 2)], "Topic a lacks 1 partition (1)."),
        ([header("a", 1) + B], "Topic a lacks 1 partition (0)."),
        (
            [A, log_dirs({1: ["a-0", "a-1"], 4: ["a-0"]})],
            "The log dirs in f2 hold replicas that no partition explains: a-0 on broker 4 and a-1 on broker 1.",
        ),
    ],
)
def test_what_shows_that_files_are_partial(read, texts, missing):
    assert read(*texts).missing == (missing,)


@pytest.mark.parametrize(
    "texts",
    [
        [A],
        [kcat()],
        [kcat_json()],
        [kcat("a"), A + B],
        [kcat("a"), kcat_json()],
        [kcat(failing=True), B],
        [assignment(1), assignment(0, 2)],
        [header("a", 2) + row("a", 0), row("a", 1)],
        [header("a", 1), kcat()],
        [A + B, log_dirs({1: ["a-0"]})],
        [assignment(0, topics=[{"name": "b"}]), B],
        [assignment(0, partial=["f shows only topic a."]), kcat()],
        [kcat().rstrip() + ", Broker: Replica not available", A],
        [A, "a-0: replicas: 1,2,3. adding: 3."],
        [A + api(1) + api(2) + api(3, "ERROR: org.apache.kafka.common.errors.DisconnectException")],
        ["2025-01-01T10:00:00Z main ERROR Reconfiguration failed: No configuration found\n" + A],
        ["[10:00:00,1] WARN Error connecting\norg.apache.kafka.common.errors.DisconnectException\n" + A],
    ],
)
def test_files_are_whole_unless_shown_not_to_be_and_fill_each_others_gaps(read, texts):
    assert read(*texts).missing == ()


def test_eligible_leaders_are_read(read):
    rows = row("a", 0, "none", isr="", more="\tElr: 2,3\tLastKnownElr: 1")
    rows += row("a", 1, more="\tElr: N/A\tLastKnownElr: N/A\tMarkedForDeletion: true")
    found = read(header("a", 2) + rows)
    assert [(p.elr, p.last_known_elr) for p in found.partitions] == [((2, 3), (1,)), ((), ())]
    assert found.unknown == ()


def test_confluents_offline_replica_is_a_failed_log_dir_only_on_a_broker_that_is_up(read):
    first = row("a", 0, 1, "1,2,3,4", "1,2", "\tOffline: 3,4\tObservers: ")
    found = read(header("a", 2) + first + row("a", 1, more="\tOffline: "))
    assert ([p.offline for p in found.partitions], found.down, found.unknown) == ([(3,), ()], {4}, ())


def test_what_a_failed_log_dir_held_is_offline(read):
    topics = header("a", 2) + row("a", 0, isr="1,2") + row("a", 1, isr="1,2") + header("b", 1) + row("b", 0, isr="1,2")
    only_topic_a = log_dirs({1: ["a-0", "a-1"], 2: ["a-0", "a-1"], 3: ["a-1"]}, failed=[3])
    assert [p.offline for p in read(topics, only_topic_a).partitions] == [(3,), (), ()]
    assert [p.offline for p in read(topics, log_dirs({1: ["a-0"], 3: []})).partitions] == [(), (), ()]


def test_a_failed_log_dir_may_have_held_a_topics_only_copy_on_its_broker(read):
    topics = A + header("b", 1) + row("b", 0, isr="1,2")
    assert [p.offline for p in read(topics, log_dirs({3: ["a-0"]}, failed=[3])).partitions] == [(), (3,)]
    filtered = read(topics, log_dirs({1: ["a-0"], 3: ["a-0"]}, failed=[3]))
    assert [p.offline for p in filtered.partitions] == [(), ()]
    assert filtered.unknown[0].startswith("A replica of b-0 may be on a failed log dir")


def test_a_min_isr_that_is_passed_over_for_a_lower_one_is_warned_of(read):
    found = read(A + header("b", 1, "") + row("b", 0), min_isr=3)
    assert [topic.min_isr for topic in found.topics] == [2, 3]
    assert found.unknown[0].startswith("--min-isr 3 is not used for a: ")
    assert read(A, min_isr=2).unknown == ()


def test_of_two_min_isrs_the_higher_counts(read):
    higher = header("a", 1, "min.insync.replicas=3") + row("a", 0)
    for found in (read(A, higher), read(higher, A)):
        assert found.topic["a"].min_isr == 3
        assert "The highest is used" in found.unknown[0]


def test_a_brokers_room_is_that_of_its_log_dirs_whatever_the_flags(read):
    dirs = [{"path": "/1", "total_bytes": 100, "free_bytes": 10}, {"path": "/2", "total_bytes": 200, "free_bytes": 200}]
    text = assignment(0, replicas=[1], brokers=[{"id": 1, "log_dirs": dirs}])
    for found in (read(text), read(text, min_isr=1)):
        assert (found.broker[1].total_bytes, found.broker[1].free_bytes) == (300, 210)


@pytest.mark.parametrize("between", [" ", "\n"])
def test_of_an_old_execute_the_assignment_that_was_current_is_read(read, between):
    started = f"Successfully started reassignment of partitions{between}{assignment(0)}"
    found = read(f"Current partition replica assignment\n\n{assignment(0, replicas=[1])}\n\n{started}\n")
    assert found.partitions[0].replicas == (1,)
    assert found.unknown == ("f1, line 5: moves were started here, so the assignment may have changed since.",)


VOTERS = "NodeId\tLogEndOffset\tLag\tLastFetchTimestamp\tLastCaughtUpTimestamp\tStatus\n"
ENDPOINTS = "ID HOST PORT RACK STATE ENDPOINT_TYPE\n"


def test_a_log_line_amid_a_table_hides_no_row(read):
    log = "[10:00:00,1] WARN Connection to node 3 (id: 3 rack: null) was lost\n"
    voters = f"{VOTERS}1 9 0 50 50 Leader\n{log}2 9 0 50 50 Follower\n"
    brokers = f"{ENDPOINTS}1 k1 9092 a unfenced broker\n{log}2 k2 9092 b unfenced broker\n"
    found = read(A, voters, brokers)
    assert ([voter.id for voter in found.quorum.voters], found.down) == ([1, 2], {3})


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (header("b", 1) + row("b", 0, more="\tOffline: \tObservers: 3"), "line 4: topic b has Confluent's Observers"),
        (header("b", 1, 'confluent.placement.constraints={"observers":[{"count":1}]}'), "line 3: topic b has Conf"),
        (header("b", 1) + row("b", 0, more="\tElr: \tWitnesses: 3"), "line 4: rackwise does not know the column Witn"),
        (header("b", 1) + row("b", 0, more="\tElr: two"), "line 4: this line of kafka-topics"),
        (header("b", 1) + row("b", 0, more="\tAdding Replicas: 3"), "line 4: this line of kafka-topics"),
        (header("b", 1) + row("b", 0, isr="1,2\n,3"), "line 5: this line of kafka-topics"),
        (header("b", 1, "min.insync.re\nplicas=3") + row("b", 0), "line 4: this line of kafka-topics"),
        ("kafka-1 | " + B, "line 3: this line of kafka-topics"),
        (B.lower(), "line 3: this line of kafka-topics"),
        ("> " + api(1) + api(2), "line 3: this line of kafka-broker-api-versions"),
        (api(1).replace(") ->", " zone: x) ->"), "line 3: this line of kafka-broker-api-versions"),
        (api(1) + api(2).partition("\n")[2], "line 6: the line that names this broker is missing"),
        (kcat().replace("isrs: ", "isrs:\n"), "line 11: this line of kcat"),
        (api(1) + api(2, "("), "line 6: the output for this broker is cut short"),
        ("> a-0: replicas: 1,2,3. adding: 3.", "line 3: this line of kafka-reassign-partitions"),
        ("a-0: replicas: 1,2,3.\nadding: 3.", "line 4: this line of kafka-reassign-partitions"),
        (kcat().partition("\n")[2], "line 4: the line that opens this output of kcat is missing"),
        ("2 9 0 50 50 Follower", "line 3: this row of kafka-metadata-quorum"),
        ("2 k2 9092 b fenced broker", "line 3: this row of kafka-cluster"),
        ("CurrentVoters: [1,2,3]", "line 3: this line of kafka-metadata-quorum"),
        ("  min.insync.replicas=3 sensitive=false synonyms={}", "line 3: rackwise does not read the output of kafka-c"),
        ('{"version": 1, "topics": [{"topic": "a"}, {"topic": "b"}]}', "topics-to-move file"),
        (assignment(0, replicas=[3, 2, 1]), "f1 has two accounts of partition a-0"),
    ],
)
def test_what_is_not_understood_and_may_bear_on_safety_is_refused(read, text, sentence):
    with pytest.raises(BadInput) as raised:
        read(A + text)
    assert sentence in str(raised.value)


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (header("a", 1) + row("a", 0, more="\tWitnesses: "), "f1, line 2: the column Witnesses was not read."),
        (header("a", 1, "\tLinkName: east") + row("a", 0), "f1, line 1: the column LinkName was not read."),
        (row("a", 0), "f1 has no line that opens a topic"),
        (A + "Status of partition reassignment:\n", "f1, line 3: the output of --verify was not read."),
        (A + "Dynamic configs for topic a are:\n", "f1, line 3: the output of kafka-configs was not read."),
        (A + '{"brokers": [{"id": 4}]}', "f1, line 3: this JSON has no key partitions, and was not read."),
        (kcat().rstrip() + ", Broker: Replica not available", "f1, line 8: kcat says 'Broker: Replica not available'"),
    ],
)
def test_what_else_is_not_understood_is_warned_of(read, text, sentence):
    (warning,) = read(text).unknown
    assert warning.startswith(sentence)


def test_a_topics_id_is_the_same_in_hex_and_in_kafkas_base64(tmp_path):
    taken = {"topics": [{"name": "t", "id": "fbff0000-0000-4000-8000-000000000001"}], "partitions": []}
    (tmp_path / "s.json").write_text(json.dumps(taken))

    def merged(topic_id):
        described = header("t", 1).replace("\tPartitionCount", f"\tTopicId: {topic_id}\tPartitionCount") + row("t", 0)
        (tmp_path / "topics.txt").write_text(described)
        return read_snapshot(tmp_path / "s.json", tmp_path / "topics.txt")

    assert merged("-_8AAAAAQACAAAAAAAAAAQ").topic["t"].id == taken["topics"][0]["id"]
    with pytest.raises(BadInput, match="disagree on topic t"):
        merged("-_8AAAAAQACAAAAAAAAAAg")
