"""`watch`'s metrics of each log dir."""

import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rackwise.control.outlook import outlook
from rackwise.control.watch.deciding import Looked
from rackwise.model.snapshot import LogDir
from rackwise.serve.board import Board
from rackwise.serve.metrics import exposition
from tests.support.disks import GIB, on_disks, with_broker, with_dir

ODD = '/a "b"\\\n} 1'


def exposed(cluster):
    board = Board("default", 30, lambda: None, lambda _: None)
    board.tell(Looked(0, outlook(cluster, None)))
    return exposition([board])


def metrics(cluster, broker, path=None):
    return {
        sample.name.removeprefix("rackwise_").removeprefix("log_dir_"): sample.value
        for family in text_string_to_metric_families(exposed(cluster).decode())
        for sample in family.samples
        if "log_dir" in sample.name and (sample.labels["broker"], sample.labels.get("path")) == (str(broker), path)
    }


def test_each_dir_has_its_figures_under_its_path_as_it_is():
    cluster = on_disks([{1: ODD}] * 97, (ODD, "/d2"))
    assert metrics(cluster, 1, ODD) == {
        "size_bytes": 100 * GIB,
        "free_bytes": 3 * GIB,
        "fill_ratio": 0.97,
        "replicas": 97,
        "logs_bytes": 97 * GIB,
        "future_replicas": 0,
        "failed": 0,
        "cordoned": 0,
    }
    assert [metrics(cluster, b)["broker_log_dirs_uneven"] for b in (1, 2)] == [1, 0]


def test_what_is_unknown_is_absent():
    cluster = with_dir(on_disks([{1: "any"}], down=[3]), 2, "/d2", failed=True)
    assert metrics(cluster, 1, "/d1").keys().isdisjoint({"replicas", "logs_bytes"})
    assert metrics(cluster, 2, "/d2") == {"replicas": 0, "future_replicas": 0, "failed": 1, "cordoned": 0}
    assert metrics(cluster, 3) == {}


def test_a_shared_file_system_is_counted_once():
    cluster = with_broker(on_disks([{1: "/d2"}]), 1, log_dirs=(LogDir("/d1", 100, 5), LogDir("/d2", 100, 5)))
    assert [metrics(cluster, 1, path).get("size_bytes") for path in ("/d1", "/d2")] == [100, None]
    assert metrics(cluster, 1, "/d2")["replicas"] == 1


@pytest.mark.needs("promtool")
def test_prometheus_takes_them():
    text = exposed(on_disks([{1: ODD}], (ODD, "/d2")))
    ran = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
