"""Which version of Kafka each node of a sandbox runs. None is started here."""

import json

import pytest

from rackwise.model.errors import BadInput
from rackwise.model.release import Release
from rackwise.sandbox import Sandbox, full_version


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """As release 0.1.0 left it, with the jars of 4.4.0 in KAFKA_HOME."""
    (libs := tmp_path / "kafka" / "libs").mkdir(parents=True)
    (libs / "kafka_2.13-4.4.0.jar").touch()
    monkeypatch.setenv("KAFKA_HOME", str(libs.parent))
    monkeypatch.setattr("rackwise.sandbox.distribution._find_java", lambda: "java")
    record = {
        "layout": {"racks": ["a", "b"]},
        "distribution": {"java": "java", "libs": "libs", "version": "3.9.2"},
        "cluster_id": "x",
        "ports": {"1": {"CLIENT": 1}, "2": {"CLIENT": 2}, "101": {"CONTROLLER": 3}},
    }
    (tmp_path / "sandbox.json").write_text(json.dumps(record))
    return tmp_path


def test_an_installed_version_waits_for_the_next_start(rackwise, folder):
    assert "3.9.2 -> 4.4.0" in rackwise("sandbox", "install", "4.4", "rack=b", "--dir", folder).out
    nodes = rackwise("sandbox", "status", "--dir", folder, "--json").json["nodes"]
    assert [node["installed"] for node in nodes] == ["3.9.2", "4.4.0", "3.9.2"]
    assert {node["version"] for node in nodes} == {"3.9.2"}


@pytest.mark.parametrize("arguments", [("4.4.0", "1,7"), ("latest",), ("../4.4.0",), ("3.4",)])
def test_bad_input_installs_nothing(rackwise, folder, arguments):
    assert rackwise("sandbox", "install", *arguments, "--dir", folder, expect=2).err.count("\n") == 1
    assert Sandbox(folder).installed_on(1) == "3.9.2"


def test_a_release_has_a_full_version_and_kafka_homes_comes_first(folder):
    (folder / "kafka" / "libs" / "kafka_2.13-4.4.0.jar").rename(folder / "kafka" / "libs" / "kafka_2.13-4.4.7.jar")
    assert [full_version(Release(*each)) for each in ((3, 9), (4, 4))] == ["3.9.2", "4.4.7"]
    with pytest.raises(BadInput, match=r"from 3\.7 to 4\.4"):
        full_version(Release(3, 3))
