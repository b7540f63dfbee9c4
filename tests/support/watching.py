"""`watch` on the simulated cluster, with its log and its metrics."""

import signal
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from rackwise import read_policy
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.watch.deciding import WatchOptions
from rackwise.model.connection import Connection
from rackwise.operations.source import Source
from rackwise.operations.watch import watch
from rackwise.serve.board import Board
from rackwise.serve.metrics import exposition
from tests.support.clusters import snapshot

POLICY = 'version: 1\nrules:\n  - {name: "poc \\"1\\"", topics: ["poc_*"], only: [1, 2, 3], factor: {min: 2}}\n'
VIOLATIONS = "rackwise_violations", 'poc "1"'


class Watched:
    def __init__(self, tmp_path, topics, cluster=None):
        self.file, self.log = tmp_path / "policy.yaml", []
        self.file.write_text(POLICY)
        self.cluster = cluster or SimulatedCluster(snapshot("abcabc", topics, size=10**8))
        self.board = Board("default", 30, partial(read_policy, self.file), self.note, self.cluster.clock.now)
        self.at = self.cluster.clock.after

    def note(self, line):
        self.log.append((round(self.cluster.clock.now()), line.removeprefix("default: ")))

    def run(self, seconds, **options):
        signals = []
        self.at(seconds, lambda: signals.append(signal.SIGTERM))
        source = Source(Connection(("any:9092",)))
        watch(source, self.cluster, WatchOptions(**options), self.board.reload, self.board.tell, signals)

    def times(self, text):
        return [at for at, line in self.log if text in line]

    def metric(self, name, *labels):
        """The first sample that has all these values among its labels."""
        families = text_string_to_metric_families(exposition([self.board]).decode())
        samples = (sample for family in families for sample in family.samples)
        return next((s.value for s in samples if s.name == name and set(labels) <= set(s.labels.values())), None)
