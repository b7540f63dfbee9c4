"""What does a retrying producer notice of a roll, with and without --drain-leaders? This one needs Java."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

import rackwise
from rackwise.sandbox import Layout, Sandbox
from rackwise.sandbox.distribution import find_distribution

PARTITIONS, PER_SECOND = 90, 200


@contextmanager
def sending(sandbox):
    """Gives the list of each send's seconds until it was acknowledged, which is filled as the block ends."""
    jars, source = find_distribution(sandbox.version, False, print).libs, Path(__file__).with_name("Send.java")
    java = ["java", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", f"{jars}/*"]
    command, seconds = [*java, source, sandbox.bootstrap, "orders", str(PARTITIONS), str(PER_SECOND)], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as producer:
        assert producer.stdout.readline() == "ready\n"
        try:
            yield seconds
        finally:
            seconds += map(float, producer.communicate("stop\n")[0].split())


def rows(_):
    if not shutil.which("java"):
        yield ("Java is not installed, so this part was left out.",)
        return
    yield (
        "each broker is",
        "--drain-leaders",
        "sends",
        "over 1 s",
        "99.9th percentile, s",
        "slowest, s",
        "over that without",
    )
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox.up(Path(folder) / "cluster", Layout(racks=("a", "b", "c")))
        try:
            with patch.dict(os.environ, RACKWISE_STATE_DIR=folder), rackwise.connect(sandbox.bootstrap) as cluster:
                cluster.create_topic("orders", partitions=PARTITIONS, replication_factor=3).run()
                for how, stop in {"shut down": sandbox.stop, "killed": sandbox.kill}.items():
                    yield from compared(cluster, sandbox, how, stop)
        finally:
            sandbox.down()


def compared(cluster, sandbox, how, stop):
    def restart(node):
        stop(node)
        sandbox.start(node)

    without = None
    for drain in (False, True):
        roll = cluster.roll(nodes=sandbox.brokers, restart=restart, drain_leaders=drain, warm_up=5 if drain else None)
        with sending(sandbox) as seconds:
            roll.run()
        slowest, slow = max(seconds), sum(each > 1 for each in seconds)
        without = without or slowest
        figures = (f"{each:.2f}" for each in (np.quantile(seconds, 0.999), slowest, slowest / without))
        yield how, "yes" if drain else "no", f"{len(seconds):,}", f"{slow:,}", *figures
