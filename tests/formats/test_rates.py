"""Rates in a snapshot, and rates from elsewhere beside one."""

import json

import pytest
from msgspec.structs import replace

from rackwise import BadInput, read_snapshot
from rackwise.model.measured import Measured
from tests.support.clusters import saved, snapshot

ACCOUNT = Measured(at_ms=1_700_000_000_000, sample_seconds=30, unknown=("Reads are unknown.",), notes=("A note.",))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"replicas": (1, 2), "bytes_in": 10}, {"replicas": (2, 1), "bytes_in": 20}]
    saved(tmp_path / "measured.json", snapshot("ab", {"t": rows}, measured=ACCOUNT))
    saved(tmp_path / "plain.json", snapshot("ab", {"t": [(1, 2), (2, 1)]}))


@pytest.fixture
def file(tmp_path):
    def write(*rows, name="rates.json"):
        (tmp_path / name).write_text(json.dumps({"partitions": [{"topic": "t", **row} for row in rows]}))
        return name

    return write


def rates(read):
    return [(p.bytes_in, p.bytes_out) for p in read.partitions]


def test_the_account_is_kept_alone_and_through_a_merge():
    for read in (read_snapshot("measured.json"), read_snapshot("measured.json", "plain.json", min_isr=2)):
        assert (read.measured, rates(read)) == (ACCOUNT, [(10, None), (20, None)])
    assert read_snapshot("plain.json", min_isr=2).measured is None


def test_rates_alone_fill_a_snapshot_in_either_order(file):
    given = file({"partition": 1, "bytes_in": 1.5, "bytes_out": "3"}, {"partition": 0, "bytes_out": 0})
    for read in (read_snapshot("plain.json", given), read_snapshot(given, "plain.json")):
        assert rates(read) == [(None, 0), (1.5, 3)]
        assert read.measured.sentences == ("Traffic is from rates.json.",) and not (read.missing or read.unknown)


def test_the_later_file_wins_rate_by_rate(file):
    given = file({"partition": 0, "bytes_in": 7, "bytes_out": 8}, {"partition": 1, "bytes_in": None, "bytes_out": 9})
    read = read_snapshot("measured.json", given)
    assert rates(read) == [(7, 8), (20, 9)]
    assert read.measured == replace(ACCOUNT, files=("rates.json",), unknown=())
    assert read.measured.method == "Traffic is from a sample of 30s, but for the figures in rates.json."
    earlier = read_snapshot(given, "measured.json")
    assert rates(earlier) == [(10, 8), (20, 9)] and earlier.measured.files == ("rates.json",)


def test_a_file_that_is_wholly_overruled_is_not_credited(file):
    assert read_snapshot(file({"partition": 0, "bytes_in": 7}), "measured.json").measured == ACCOUNT
    whole = file(*({"partition": n, "bytes_in": 7, "bytes_out": 8} for n in (0, 1)))
    assert read_snapshot("measured.json", whole).measured == Measured(files=("rates.json",))


def test_a_whole_snapshot_can_give_the_rates_too(file):
    given = file({"partition": 0, "replicas": [1, 2], "bytes_in": 7})
    read = read_snapshot("measured.json", given)
    assert rates(read) == [(7, None), (20, None)] and read.measured == replace(ACCOUNT, files=("rates.json",))


def test_what_is_not_used_is_named(file):
    read = read_snapshot("plain.json", file({"partition": 0, "bytes_in": 1, "bytesOut": 2}, {"partition": 9}))
    assert read.unknown == (
        "rates.json gives rates, and its other keys are not read: bytesOut.",
        "rates.json gives rates for what no other file shows: t-9.",
    )


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        ([{"partition": 0, "bytes_in": -1}], r"rates.json, at partitions\[0\].bytes_in: expected int >= 0"),
        ([{"partition": 0, "bytes_in": "1 MB"}], r"at partitions\[0\].bytes_in: expected"),
        ([{"partition": 0, "bytes_in": float("nan")}], r"at partitions\[0\].bytes_in: expected"),
        ([{"bytes_in": 1}], "missing required field partition"),
        ([{"partition": 0, "bytes_in": 1}] * 2, "partition t-0 is listed twice"),
    ],
)
def test_bad_rates_are_refused(file, rows, sentence):
    with pytest.raises(BadInput, match=sentence):
        read_snapshot("plain.json", file(*rows))


def test_rates_alone_are_no_cluster(file):
    with pytest.raises(BadInput, match=r"rates\.json does not say where replicas are"):
        read_snapshot(file({"partition": 0, "bytes_in": 1}))


def test_rates_under_other_names_are_refused_with_the_right_ones(tmp_path):
    (tmp_path / "r.json").write_text('{"partitions": [{"topic": "t", "partition": 0, "bytesIn": 5}]}')
    with pytest.raises(BadInput, match="Rename bytesIn"):
        read_snapshot(tmp_path / "r.json")
