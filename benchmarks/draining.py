"""What does a retrying producer notice of a roll, with and without --drain-leaders? This one needs Java."""

import os
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from kafka import KafkaProducer

import rackwise
from rackwise.sandbox import Layout, Sandbox

PARTITIONS, PER_SECOND = 90, 200


@contextmanager
def sending(bootstrap):
    """Gives the list of each send's seconds until it was acknowledged, which is whole once the block ends."""
    producer, seconds, stop = KafkaProducer(bootstrap_servers=bootstrap, acks="all"), [], threading.Event()
    for partition in range(PARTITIONS):
        producer.send("orders", b"first", partition=partition).get(60)

    def send():
        began, sent = time.monotonic(), 0
        while not stop.wait(max(began + sent / PER_SECOND - time.monotonic(), 0)):
            due = began + sent / PER_SECOND
            future = producer.send("orders", os.urandom(200), partition=sent % PARTITIONS)
            future.add_callback(lambda _, due=due: seconds.append(time.monotonic() - due))
            future.add_errback(lambda _: seconds.append(np.inf))
            sent += 1

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield seconds
    finally:
        stop.set()
        thread.join()
        producer.flush()
        producer.close()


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
        with sending(sandbox.bootstrap) as seconds:
            roll.run()
        slowest, slow = max(seconds), sum(each > 1 for each in seconds)
        without = without or slowest
        figures = (f"{each:.2f}" for each in (np.quantile(seconds, 0.999), slowest, slowest / without))
        yield how, "yes" if drain else "no", f"{len(seconds):,}", f"{slow:,}", *figures
