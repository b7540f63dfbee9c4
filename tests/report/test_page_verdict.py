"""What the page says first: what is wrong, what a plan makes of it, and what that costs."""

import html
import json
import re

import pytest

from rackwise.model.words import duration, size
from rackwise.report.page_prose import Prose
from tests.support.clusters import busy, ring, saved, snapshot
from tests.support.disks import GIB, on_disks, with_broker, with_dir
from tests.support.servers import ROOT

EXAMPLE = ROOT / "examples" / "cluster.json"
HEALTHY = snapshot("abcabc", {"t": busy(ring(range(1, 7), 12), 1000)})
HURT = snapshot(
    "abcabc",
    {"audit": [(4,)], "orders": ring(range(1, 7), 6), "pii": [(1, 2, 6)], "sessions": [(4, 2)]},
    size=GIB,
    down=[4],
)


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"</?(code|span)>", "", markup))).split())


class Page:
    def __init__(self, markup):
        self.markup = markup
        self.headline = text(re.search(r"<h1>(.*?)</h1>", markup)[1])
        self.verdict, self.cost = self.section("verdict"), self.section("cost")
        rows = markup.split('<div class="finding">')[1:]
        self.findings = {  # by title: its grade, and what the plan makes of it
            text(re.search(r"<strong>(.*?)</strong>", row)[1]): tuple(re.findall(r'class="tag (\w+)"', row))
            for row in rows
        }
        self.code = [text(each) for each in re.findall(r"<code>(.*?)</code>", markup)]

    def section(self, name):
        found = re.search(rf'<section id="{name}"[^>]*>(.*?)</section>', self.markup, re.DOTALL)
        return text(found[1]) if found else None


@pytest.fixture
def report(rackwise, tmp_path):
    def write(cluster, *flags, planned=None, changes=None):
        """`planned` are the flags of `plan`, and `changes` are another tool's plan."""
        at = "--snapshot", cluster if isinstance(cluster, type(tmp_path)) else saved(tmp_path / "s.json", cluster)
        if planned is not None:
            rackwise("plan", *at, *flags, *planned, "--out", "p.json")
        elif changes:
            rows = [{"topic": t, "partition": n, "replicas": replicas} for t, n, replicas in changes]
            (tmp_path / "p.json").write_text(json.dumps({"version": 1, "partitions": rows}))
        plan = ("--plan", "p.json") if planned is not None or changes else ()
        return Page(rackwise("report", *at, *flags, *plan, "--out", "-").out)

    return write


def test_a_healthy_cluster_is_plainly_said_to_be(report):
    page = report(HEALTHY)
    assert page.verdict == "Nothing is wrong Every partition has a leader, and every replica is in sync."
    assert page.findings == {} and page.cost is None
    assert report(HEALTHY, planned=()).verdict.endswith("in sync. The plan changes nothing.")


def test_the_gravest_comes_first_and_a_plan_is_credited_only_with_what_it_mends(report, tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nrules: [{name: not-on-six, topics: [pii], never: [6]}]\n")
    page = report(HURT, "--policy", "p.yaml", planned=("--remove", 4))
    assert page.headline == "1 partition is offline"
    assert list(page.findings.items())[:5] == [
        ("1 partition is offline", ("critical", "left")),
        ("1 partition is under min ISR", ("critical", "mended")),
        ("Broker 4 is down", ("critical", "eased")),
        ("5 partitions are under-replicated", ("serious", "eased")),
        ("1 partition breaks rule not-on-six", ("serious", "mended")),
    ]
    assert "After the plan, 1 partition is offline and broker 4 is down." in page.verdict
    assert "No leader, so no reads or writes: audit-0. Left Bring back broker 4." in page.section("findings")


def test_nobody_is_told_to_even_a_cluster_while_a_broker_is_down(report):
    said = report(HURT).section("findings")
    assert "rackwise plan --remove 4" in said and "This can wait" in said and "evens them" not in said


def test_moving_a_partition_neither_revives_it_nor_brings_a_follower_into_sync(report):
    cluster = snapshot("abca", {"dead": [(4,)], "t": [{"replicas": (1, 2, 3), "isr": (1, 2)}]}, down=[4], min_isr=1)
    page = report(cluster, changes=[("dead", 0, [1]), ("t", 0, [2, 1, 3])])
    assert page.findings["1 partition is offline"] == ("critical", "left")
    assert page.findings["2 partitions are under-replicated"] == ("serious", "left")
    assert "rackwise apply would hold 1 partition" in page.verdict and "no live in-sync replica" in page.verdict


def test_after_a_plan_for_the_disks_nobody_is_told_to_undo_it(report):
    page = report(EXAMPLE, planned=("--balance", "storage"))
    assert "rackwise plan --balance count,storage" in page.code and "rackwise plan evens them" not in text(
        page.markup.partition("Health now")[0]
    )


@pytest.mark.parametrize(
    ("replicas", "remedy"),
    [((1,), "--topics t --replication-factor 3."), ((1, 2), "--replication-factor 3, or lower min.insync.replicas.")],
)
def test_the_advice_for_too_few_replicas_can_be_followed(report, replicas, remedy):
    assert remedy in text(report(snapshot("abc", {"t": [replicas]})).markup)


def test_reordering_is_not_advised_for_a_broker_that_holds_nothing_to_lead(report):
    empty = report(snapshot("abca", {"t": ring([1, 2, 3], 12)}))
    ill_led = report(snapshot("abc", {"t": [(1, 2, 3)] * 12}))
    assert [("rackwise plan --balance leaders" in page.code) for page in (empty, ill_led)] == [False, True]


def test_what_a_plan_breaks_is_new(report):
    page = report(HEALTHY, changes=[("t", 0, [1, 4, 3])])
    assert page.headline == "Nothing is wrong" and "The plan has nothing to mend. It brings about" in page.verdict
    assert page.findings["1 partition breaks the rack rule"] == ("serious", "new")


def test_failed_and_full_disks_are_judged_as_the_plan_leaves_them(report):
    full = on_disks([{1: "/d1"}] * 95, racks="a")
    page = report(full, planned=("--balance", "log-dirs"))
    assert page.findings["1 disk is more than 90% full"] == ("serious", "mended")
    assert page.findings["Log dirs are uneven on 1 broker"] == ("uneven", "mended")
    lost = {"replicas": (1, 2), "log_dirs": ("/d1", "/d2"), "offline": (2,)}
    assert report(with_dir(on_disks([lost]), 2, "/d2", failed=True)).headline == "1 log dir has failed"


def test_a_full_disk_is_not_mended_by_a_move_of_unknown_size(report):
    cluster = with_broker(snapshot("aa", {"t": [(1,)] * 2}, size=None, min_isr=1), 1, free_bytes=10**10)
    page = report(cluster, changes=[("t", 0, [2])])
    assert page.findings["1 disk is more than 90% full"] == ("serious", "left")


def test_a_hot_broker_is_relieved_at_no_cost(report):
    page = report(ROOT / "examples" / "hot-broker.json", planned=("--balance", "traffic"))
    assert page.findings == {"Broker 1 is hot": ("uneven", "mended")}
    assert page.verdict.endswith("The plan mends this. It copies nothing.")


@pytest.mark.parametrize(
    ("example", "flags"),
    [
        ("cluster", ()),
        ("cluster", ("--balance", "storage", "--throttle", "200MB")),
        ("disks", ("--balance", "log-dirs")),
    ],
)
def test_the_cost_is_the_one_that_plan_gives(rackwise, example, flags):
    at = "--snapshot", ROOT / "examples" / f"{example}.json"
    printed = " ".join(rackwise("plan", *at, *flags, "--out", "p.json").out.split())
    document = rackwise("plan", *at, *flags, "--json").json["summary"]
    page = Page(rackwise("report", *at, *flags[2:], "--plan", "p.json", "--out", "-").out)
    crossing = re.search(r"Across racks: (.+?) of", printed)
    time = duration(document["forecast"]["seconds"])
    across = crossing[1] if crossing else "none"
    assert f"It copies {size(document['bytes'])} in about {time}, {across} of it across racks." in page.verdict
    assert re.search(r"a throttle of \d+ MB/s", printed)[0] in page.cost


@pytest.mark.parametrize("demoted", [False, True])
def test_copies_in_the_rack_are_suggested_only_from_a_replica_that_may_lead(report, demoted):
    cluster = with_broker(snapshot("abcb", {"t": [(1, 2, 3)]}, size=GIB), 2, demoted=demoted)
    page = report(cluster, changes=[("t", 0, [1, 4, 3])])
    assert "all of it across racks" in page.verdict and ("apply --copy-in-rack" in page.code) != demoted


def test_a_plan_is_headlined_by_the_bound_on_what_it_saves(report):
    assert report(EXAMPLE, planned=()).verdict.endswith("has fewer than 36 moves; this one has 36.")
    for_bytes = report(EXAMPLE, planned=("--balance", "storage")).verdict
    assert re.search(r"copies less than [\d.]+ GiB; this one copies under 0\.1% more\.$", for_bytes)
    assert "moves" not in for_bytes


def test_a_throttle_that_the_writes_use_up_is_said_to_be_too_low(report):
    cluster = snapshot("abca", {"t": busy([(1, 2, 3)] * 2, 30 * 10**6)}, size=GIB)
    page = report(cluster, changes=[("t", 0, [4, 2, 3])])
    assert "its throttle is too low" in page.verdict and "May never finish" in page.cost
    assert "--throttle 113MB" in page.code
    assert "Time Unknown With no throttle" in report(cluster, "--throttle", "none", changes=[("t", 0, [4, 2, 3])]).cost


def test_what_is_absent_is_unknown_and_not_well(report, tmp_path):
    rows = [{"topic": "t", "partition": n, "replicas": replicas} for n, replicas in enumerate([[1, 2]] * 5 + [[3, 1]])]
    (tmp_path / "bare.json").write_text(json.dumps({"version": 1, "partitions": rows}))
    page = report(tmp_path / "bare.json", planned=())
    assert "Not known, and so not judged: in-sync replicas, racks, sizes, disks and traffic." in page.verdict
    assert "It makes 3 moves, of unknown size." in page.verdict and "has a leader" not in page.verdict
    assert page.cost.count("Unknown") == 3 and "0 B" not in page.cost
    (tmp_path / "bare.json").write_text(json.dumps({"version": 1, "partitions": rows[:1]}))
    assert report(tmp_path / "bare.json").headline == "Nothing is known to be wrong"


def test_a_plan_that_apply_would_refuse_says_so_and_one_that_is_done_costs_nothing(report, rackwise, tmp_path):
    def after_it_became(replicas):
        at = saved(tmp_path / "later.json", snapshot("abcaa", {"t": [replicas]}))
        return Page(rackwise("report", "--snapshot", at, "--plan", "p.json", "--out", "-").out)

    report(snapshot("abcaa", {"t": [(1, 2, 3)]}), planned=("--replace", "1:4"))
    stale = after_it_became((5, 2, 3)).verdict
    assert "rackwise apply would refuse this plan. The plan is stale: t-0 is on [5, 2, 3]" in stale
    assert after_it_became((4, 2, 3)).verdict.endswith("The plan changes nothing.")


def test_a_broker_that_is_only_imagined_is_not_reported_as_down(report):
    page = report(EXAMPLE, planned=("--add-broker", "7:a"))
    assert "would refuse this plan" in page.verdict and "no broker 7" in page.verdict
    assert "As written, the plan has an unknown effect on all 3 findings." in page.verdict
    assert "is down" not in page.verdict and not any(grade == "critical" for grade, _ in page.findings.values())


def test_a_plan_for_a_partition_that_is_not_there_is_bad_input(rackwise, tmp_path):
    (tmp_path / "p.json").write_text('{"version":1,"partitions":[{"topic":"gone","partition":0,"replicas":[1]}]}')
    ran = rackwise("report", "--snapshot", EXAMPLE, "--plan", "p.json", "--out", "-", expect=2)
    assert "gone-0, which the cluster does not have" in ran.err


def test_commands_and_flags_are_code_and_no_backtick_is_left(report):
    page = report(HURT)
    assert "`" not in page.markup
    assert {"rackwise plan --remove 4", "--sample 30s"} <= set(page.code)
    assert not re.search(r"\s--[a-z]", text(re.sub(r"<(code|style)>.*?</\1>", "", page.markup, flags=re.DOTALL)))


@pytest.mark.parametrize("name", ["`rm x`", "a`b", "`", "<b>--force</b>", "use --force", "kafka-topics"])
def test_a_users_text_stays_text_whatever_it_holds(report, tmp_path, name):
    rules = [{"name": name, "topics": ["t"], "never": [1]}, {"name": f"{name} too", "topics": ["none"], "factor": 3}]
    (tmp_path / "p.yaml").write_text(json.dumps({"version": 1, "rules": rules}))
    cluster = on_disks([{1: f"/{name}", 2: "/d"}], (f"/{name}", "/d"), {1: name, 2: "b", 3: "b"})
    page = report(with_dir(cluster, 3, f"/{name}", failed=True), "--policy", "p.yaml")
    said = text(page.markup)
    assert f"breaks rule {name}" in said and f"Rack {name}" in said and f"Rule '{name} too' matches no topic" in said
    assert f"Failed log dirs: /{name} of broker 3." in said and "<b>" not in page.markup
    assert "rackwise plan --balance none" in page.code
    assert [code for code in page.code if not code.startswith(("rackwise ", "--sample", "--accept"))] == []


def test_a_name_inside_a_command_does_not_end_it():
    marked = Prose(("a`b",))("Run `rackwise plan --topics 'a`b'` for a`b-0, or pass --min-isr N.")
    assert list(map(text, re.findall("<code>(.*?)</code>", marked))) == ["rackwise plan --topics 'a`b'", "--min-isr N"]
