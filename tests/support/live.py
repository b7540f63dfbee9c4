"""Real Kafka clusters, shared between tests. One runs at a time, and tests are ordered so that each starts once.

    @pytest.mark.live                   the default layout
    @pytest.mark.live("zookeeper")      one of LAYOUTS
    @pytest.mark.live(Layout(...))      a file's own
    @pytest.mark.live(layout=build)     one that needs files first: `build(folder) -> Layout` is called at its start
    @pytest.mark.live("own")            none: the test starts its own cluster
    @pytest.mark.spoils                 it leaves what cannot be undone, so it runs last on its cluster

The fixture `kafka` is the running cluster, with every node up and nothing left of the test before, not even
the record of its runs.
"""

import shutil
import tempfile

import pytest

from rackwise.sandbox import Layout

LAYOUTS = {
    "default": Layout(racks=("a", "b", "c", "a", "b", "c"), version="4.4.0", log_dirs=2),
    "3.7": Layout(racks=("a", "b", "c", "a"), version="3.7.2", log_dirs=2),
    "zookeeper": Layout(racks=("a", "b", "c", "a"), version="3.9.2", log_dirs=2, zookeeper=True),
    "3.9": Layout(racks=("a", "b", "c"), version="3.9.2", log_dirs=2),
    "quorum": Layout(racks=("a", "b", "c"), version="4.4.0", controllers=3),
    "own": None,
}
SHARED = pytest.StashKey()


def layout_of(item):
    mark = item.get_closest_marker("live")
    layout = mark.kwargs.get("layout") or (mark.args[0] if mark.args else "default")
    if isinstance(layout, str) and layout not in LAYOUTS:
        raise pytest.UsageError(f"{item.nodeid}: no layout {layout!r}; there are {', '.join(LAYOUTS)}")
    return LAYOUTS[layout] if isinstance(layout, str) else layout


class Shared:
    """The one cluster that runs."""

    def __init__(self):
        self.layout = self.kafka = None
        self.would_not_start = []

    def provide(self, layout, tmp_path_factory):
        from tests.support.live_kafka import LiveKafka

        if self.kafka and self.layout == layout and self.kafka.restore():
            return self.kafka
        self.close()
        if layout in self.would_not_start:
            pytest.fail("this layout did not start for an earlier test", pytrace=False)
        folder = tmp_path_factory.mktemp("kafka")
        try:
            self.kafka = LiveKafka.up_for_tests(folder, layout(folder) if callable(layout) else layout)
        except Exception:
            self.would_not_start.append(layout)
            raise
        self.layout = layout
        return self.kafka

    def close(self):
        if self.kafka:
            self.kafka.down()
        self.layout = self.kafka = None


@pytest.fixture
def kafka(request, tmp_path_factory, own_home, monkeypatch):
    monkeypatch.setenv("RACKWISE_MAX_DISK", "100")  # the brokers share this machine's disk, however full
    if not request.node.get_closest_marker("live") or layout_of(request.node) is None:
        pytest.fail("a test that uses `kafka` is marked `live`, with a layout", pytrace=False)
    cluster = request.config.stash[SHARED].provide(layout_of(request.node), tmp_path_factory)
    if request.node.get_closest_marker("spoils"):
        cluster.spoil()
    yield cluster
    cluster.close_clients()


@pytest.fixture
def switch_machine(tmp_path, monkeypatch):
    """Call it, and the commands and processes that start from then on have a new, empty state folder."""
    return lambda: monkeypatch.setenv("RACKWISE_STATE_DIR", tempfile.mkdtemp(prefix="machine-", dir=tmp_path))


def pytest_configure(config):
    config.stash[SHARED] = Shared()


def pytest_collection_modifyitems(items):
    layouts = list(LAYOUTS.values())

    def turn(item):
        if not item.get_closest_marker("live"):
            return -1, False
        if layout_of(item) not in layouts:
            layouts.append(layout_of(item))
        return layouts.index(layout_of(item)), bool(item.get_closest_marker("spoils"))

    items.sort(key=turn)


def pytest_runtest_setup(item):
    if item.get_closest_marker("live") and hasattr(item.config, "workerinput"):
        pytest.fail("live tests share one cluster at a time, so run them without pytest-xdist", pytrace=False)
    if not item.get_closest_marker("live") or layout_of(item) is None:
        item.config.stash[SHARED].close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    kafka = item.config.stash[SHARED].kafka
    if report.failed and kafka and "tmp_path" in (item.funcargs or {}):
        kept = item.funcargs["tmp_path"] / "kafka-logs"
        kept.mkdir(exist_ok=True)
        lines = [f"The whole logs are in {kept}."]
        for node in filter(lambda node: kafka.log_file(node).exists(), kafka.layout.processes):
            shutil.copy(kafka.log_file(node), kept / f"{node}.log")
            lines += [f"node {node}: {line[:240]}" for line in kafka.errors_logged(node)[-3:]]
        report.sections.append(("Kafka", "\n".join(lines)))
    return report


def pytest_sessionfinish(session):
    session.config.stash[SHARED].close()
