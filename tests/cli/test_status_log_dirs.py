"""What `status` shows of log dirs, and of copies between them."""

import pytest
from msgspec.structs import replace

import rackwise as library
from rackwise.model.snapshot import FutureReplica, LogDir
from tests.support.clusters import saved
from tests.support.disks import GIB, on_disks, with_broker, with_dir

ADVICE = "`rackwise plan --balance log-dirs`"


def split(first, second, **options):
    """One broker, with so many replicas in each dir."""
    return on_disks([{1: "/d1"}] * first + [{1: "/d2"}] * second, racks="a", **options)


@pytest.fixture
def status(rackwise, tmp_path):
    return lambda cluster, *flags, **how: rackwise(
        "status", "--snapshot", saved(tmp_path / "s.json", cluster), *flags, **how
    )


def table(ran):
    return next(block for block in ran.out.split("\n\n") if "  log dir\n" in block).splitlines()


def test_dirs_at_97_and_3_percent_do_not_read_as_half_full(status):
    ran = status(split(97, 3))
    assert " 3-97%" in ran.out and "50%" not in ran.out
    assert f"Uneven log dirs: broker 1 (3% to 97% full). {ADVICE} evens them." in ran.prose
    assert status(split(97, 3), "--json").json["uneven_log_dirs"] == [1]


@pytest.mark.parametrize(
    ("cluster", "flags", "uneven"),
    [
        (split(52, 48), (), False),
        (split(53, 47), (), True),
        (split(53, 47), ("--tolerance", "10"), False),
        (split(9, 0, size=2**20), (), False),
        (with_dir(split(60, 30), 1, "/d2", total_bytes=50 * GIB, free_bytes=20 * GIB), (), False),
        (with_dir(split(0, 60), 1, "/d1", cordoned=True), (), False),
        (with_broker(split(9, 0), 1, log_dirs=(LogDir("/d1"), LogDir("/d2"))), (), True),
        (with_broker(split(9, 0, size=2**20), 1, log_dirs=(LogDir("/d1"), LogDir("/d2"))), (), False),
        (replace(split(60, 0), partitions=split(60, 0, size=None).partitions), (), True),
    ],
)
def test_only_a_broker_that_is_well_off_its_shares_is_uneven(status, cluster, flags, uneven):
    assert (ADVICE in status(cluster, *flags).prose) == uneven


def test_no_plan_is_advised_where_other_files_fill_a_disk(status):
    ran = status(with_dir(split(3, 3), 1, "/d1", free_bytes=3 * GIB))
    assert "cannot even: broker 1 (3% to 97% full)" in ran.prose and ADVICE not in ran.prose


def test_the_table_shows_each_dir_and_what_is_unknown(status):
    rows = [{1: "/d1", 2: "any"}, {"replicas": (1, 2), "log_dirs": ("any", "/d1"), "offline": (1,)}]
    cluster = with_dir(on_disks(rows, down=[3]), 1, "/d2", failed=True, total_bytes=None, free_bytes=None)
    ran = status(with_dir(cluster, 2, "/d2", cordoned=True), "--log-dirs")
    assert table(ran) == [
        "broker       size  fill  replicas     logs  log dir",
        "1       100.0 GiB    1%         1  1.0 GiB  /d1",
        "1               ?     ?         1        ?  /d2 (failed)",
        "2       100.0 GiB    1%         ?        ?  /d1",
        "2       100.0 GiB    0%         ?        ?  /d2 (cordoned)",
        "3               ?     ?         ?        ?  ?",
    ]
    assert "Failed log dirs: /d2 of broker 1. Cordoned log dirs: /d2 of broker 2." in ran.prose
    assert "The log dirs of broker 3 are unknown" in ran.prose and "On broker 2, some replicas are in an" in ran.prose


def test_dirs_on_one_file_system_count_once(status):
    dirs = (LogDir("/d1", 100 * GIB, 5 * GIB), LogDir("/d2", 100 * GIB, 5 * GIB - 1))
    ran = status(with_broker(split(95, 0), 1, log_dirs=dirs), "--log-dirs")
    assert table(ran)[2] == "1               -     -         0       0 B  /d2 (same file system as /d1)"
    assert "Above --max-disk 90%: log dir /d1 of broker 1 (95%)." in ran.prose
    assert "counts once" in ran.prose and "Uneven" not in ran.prose


def test_long_paths_fit_and_lose_nothing(status):
    paths = ("/var/lib/kafka/" + "volume/" * 14 + "log", "/" + "x" * 100 + "\n\x1b[2J")
    rows = [{"replicas": (1,), "log_dirs": paths[:1], "future": (FutureReplica(1, paths[1], 0),)}]
    assert status(on_disks(rows, paths, "a"), "--log-dirs").out.count(paths[0]) == 2  # whole, in a log
    ran = status(on_disks(rows, paths, "a"), "--log-dirs", terminal=True)
    assert max(map(len, ran.out.splitlines())) <= 80 and "\x1b" not in ran.out
    assert paths[0] in "".join(line[44:].strip() for line in table(ran))


def test_copies_between_dirs_are_moves_in_flight(status):
    copying = on_disks([{"replicas": (1,), "log_dirs": ("/d1",), "future": (FutureReplica(1, "/d2", GIB // 4),)}])
    ran = status(copying, "--log-dirs")
    assert "Copies between log dirs in flight: 1.\n  t-0 on broker 1: /d1 -> /d2, 25% copied\n" in ran.out
    assert "No move is in flight" not in ran.out and "/d2 (1 arriving)" in ran.out
    assert status(copying, "--json").json["copies"] == [
        {"partition": "t-0", "broker": 1, "origin": "/d1", "target": "/d2", "percent": 25.0}
    ]


def test_a_replica_that_is_being_added_counts_for_what_it_has(status):
    moving = {"replicas": (2, 3, 1), "adding": (2, 3), "log_dirs": ("/d2", "any", "/d1"), "sizes": (7, 0, GIB)}
    dirs = status(on_disks([moving]), "--json").json["log_dirs"]
    assert [(each["replicas"], each["bytes"]) for each in dirs] == [(1, GIB), (0, 0), (0, 0), (1, 7), (0, 0), (0, 0)]


def test_a_program_gets_the_same(status):
    cluster = with_broker(split(97, 3), 1, metadata_log_dir="/d1")
    with library.connect(snapshot=cluster) as connected:
        full = connected.status().log_dirs[0]
    assert (full.path, full.percent, full.replicas, full.bytes, full.metadata_log) == ("/d1", 97, 97, 97 * GIB, True)
