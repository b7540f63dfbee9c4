"""What `apply` makes of the writes to the partitions that it moves."""

import pytest

from rackwise import write_plan
from rackwise.control.apply.flight import Flight, measured, needed_rate
from rackwise.model.moves import Move
from rackwise.model.snapshot import Partition, PartitionId
from tests.support.clusters import busy, saved, snapshot
from tests.support.runs import plan_of

MB = 10**6


@pytest.fixture
def apply(rackwise, tmp_path):
    """Rehearse moving a replica of each of so many partitions of 1 GB, whose logs retention keeps at that size."""

    def run(partitions, bytes_in, *flags, **expect):
        cluster = snapshot("abcc", {"t": busy([(1, 2, 3)] * partitions, bytes_in)}, size=10**9)
        write_plan(plan_of({f"t-{n}": (1, 2, 4) for n in range(partitions)}), "plan.json")
        return rackwise("apply", "plan.json", "--snapshot", saved(tmp_path / "s.json", cluster), *flags, **expect)

    return run


@pytest.mark.parametrize(("partitions", "bytes_in"), [(1, 0), (1, 4 * MB), (3, MB), (12, MB)])
def test_the_forecast_is_near_the_time_that_a_rehearsal_takes(apply, partitions, bytes_in):
    forecast = apply(partitions, bytes_in, "--throttle", "20MB", "--dry-run", "--json").json["forecast"]
    assert forecast["bytes_in"] == pytest.approx(partitions * bytes_in, rel=0.01)
    took = apply(partitions, bytes_in, "--throttle", "20MB", "--yes", "--json").json["seconds"]
    assert forecast["seconds"] == pytest.approx(took, rel=0.1)


def test_a_throttle_that_the_writes_would_spend_is_named_beforehand_with_one_that_works(apply):
    said = apply(1, 4 * MB, "--throttle", "10MB", "--dry-run").prose
    assert "Producers have lately written 3.8 MiB/s" in said and "Copying takes" not in said
    assert "some moves may never finish, such as that of t-0. They need a --throttle of about 15MB." in said
    stalled = apply(1, 4 * MB, "--throttle", "10MB", "--yes", "--timeout", "2m", expect=3).prose
    assert "t-0 is not gaining on its producers, and needs a --throttle of about 15MB" in stalled
    assert "Copying takes about 5m33s. " in apply(1, 4 * MB, "--throttle", "15MB", "--yes").prose


def test_writes_that_cannot_be_measured_stop_nothing(rackwise, simulate, monkeypatch):
    cluster = simulate(snapshot("abcc", {"t": busy([(1, 2, 3)], MB)}, size=10**9))
    reached = cluster.logs
    monkeypatch.setattr(cluster, "logs", lambda seen: (cluster.cut_off(1), reached(seen))[1])
    write_plan(plan_of({"t-0": (1, 2, 4)}), "plan.json")
    said = rackwise("apply", "plan.json", "-b", "any:9092", "--yes").prose
    assert "Producers" not in said and "Changed 1 partition" in said


def test_a_burst_that_has_ended_does_not_hold_a_range_up_for_long():
    flight = Flight(Move(PartitionId("t", 0), (1, 2, 3), (1, 2, 4), 10**9, source=1, inflow=4 * MB), since=0)
    needed = []
    for now, copied in ((0, 0), (30, 10**8), (60, 10**8)):
        partition = Partition("t", 0, (1, 2, 4, 3), leader=1, adding=(4,), sizes=(10**9, 10**9, copied, 10**9))
        needed.append(needed_rate([flight := measured(flight, partition, now)]))
    assert needed == [15 * MB, 0, 15 * MB]
