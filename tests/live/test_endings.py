"""Runs of moves that meet a stopped broker, lose their terminal or are cancelled, on real Kafka."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from rackwise.model.snapshot import PartitionId
from tests.support.command import PROGRAM
from tests.support.operating import (
    SAFE,
    min_isr,
    moving,
    producing,
    reassignment,
    replicas,
    running,
    settled,
    unthrottled,
)

pytestmark = pytest.mark.live


def test_a_partition_on_a_stopped_broker_keeps_its_way_back_to_a_leader(kafka, rackwise, tmp_path):
    topic, at = kafka.create_topic([(1,), (4,)], SAFE), ("-b", kafka.address(1))
    kafka.fill(topic, 12_000_000, [0])
    plan = reassignment(tmp_path / "p.json", topic, (1, 2, 3))

    def stop_4():
        kafka.stop(4)
        kafka.wait_gone(4)

    def start_4():
        kafka.start(4)
        kafka.wait_until(lambda: kafka.partitions(topic)[1]["leader_id"] == 4, "a leader", 30)

    stop_4()
    assert f"{topic}-1 has no live leader" in rackwise("apply", plan, *at, "--yes", expect=1).prose
    assert f"{topic}-1 (broker 4)" in rackwise("status", *at).prose
    assert (replicas(kafka, topic), min_isr(kafka, topic)) == ([(1,), (4,)], 2)
    start_4()

    # The broker stops once the min ISR is lowered, so it is the restore that has to wait.
    with running("apply", plan, *at, "--yes", "--throttle", "10kB") as process:
        kafka.wait_until(lambda: moving(kafka))
    assert process.returncode == -signal.SIGKILL
    kafka.free_lease()
    stop_4()
    said = rackwise("apply", plan, *at, "--yes", "--timeout", 10, expect=3).prose
    assert f"The min ISR of topic {topic} is still lowered to 1; it was 2." in said
    assert (replicas(kafka, topic), min_isr(kafka, topic)) == ([(1, 2, 3), (4,)], 1)
    start_4()
    rackwise("cancel", *at, "--yes")
    assert kafka.wait_until(lambda: min_isr(kafka, topic) == 2) and unthrottled(kafka, topic)


def test_a_hangup_in_mid_move_finishes_that_move_and_puts_everything_back(kafka, tmp_path):
    topic = kafka.create_topic([(1,), (2,)], SAFE)
    kafka.fill(topic, 12_000_000)
    plan = reassignment(tmp_path / "p.json", topic, (1, 2, 3), (2, 3, 4))
    flags = "-b", kafka.bootstrap, "--yes", "--throttle", "3MB", "--moves-at-once", "1"
    master, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with producing(kafka, topic):
        process = subprocess.Popen(["setsid", "--ctty", *PROGRAM, "apply", plan, *flags], **streams)
        try:
            os.close(terminal)
            (first,) = kafka.wait_until(lambda: moving(kafka))
            os.close(master)  # the kernel sends SIGHUP, and every later write to the terminal fails
            process.send_signal(signal.SIGHUP)  # as does the shell
            assert process.wait(120) == 129
        finally:
            process.kill()
    assert settled(kafka, topic, [(1, 2, 3), (2,)] if first.partition == 0 else [(1,), (2, 3, 4)])
    assert kafka.wait_until(lambda: min_isr(kafka, topic) == 2) and unthrottled(kafka, topic)


def test_a_copy_never_speeds_up_while_it_is_cancelled(kafka, tmp_path):
    topic, at = kafka.create_topic([(1, 2, 3)], SAFE), ("-b", kafka.bootstrap)
    kafka.fill(topic, 60_000_000)
    plan, most = reassignment(tmp_path / "p.json", topic, (4, 2, 3)), 0

    def copied():
        """The most that broker 4 has held on disk. Kafka renames a dropped log, and deletes it later."""
        nonlocal most
        logs = [log for folder in kafka.log_dirs(4) for log in folder.glob(f"{PartitionId(topic, 0)}*/*.log")]
        with suppress(FileNotFoundError):
            most = max(most, sum(log.stat().st_size for log in logs))
        return most

    with running("apply", plan, *at, "--yes", "--throttle", "10kB"):
        before = kafka.wait_until(copied, "the first burst")
    with running("cancel", *at, "--yes") as process:
        kafka.wait_until(lambda: copied() and process.poll() is not None)
        assert process.returncode == 0
    assert copied() <= before + 2 * 2**20  # the throttle lets a fetch or two through, of a mebibyte each
    assert settled(kafka, topic, [(1, 2, 3)]) and unthrottled(kafka, topic)


def test_cancel_stops_a_copy_between_log_dirs(kafka, rackwise, tmp_path):
    topic, at = kafka.create_topic([(1,)]), ("-b", kafka.bootstrap)
    kafka.fill(topic, 20_000_000)
    home, other = sorted(kafka.log_dirs(1), key=lambda folder: not (folder / f"{topic}-0").exists())
    plan = reassignment(tmp_path / "p.json", topic, (1,), log_dirs=[str(other)])

    def copying():
        return list(other.glob(f"{topic}-0.*-future"))

    with running("apply", plan, *at, "--yes", "--throttle", "10kB"):
        kafka.wait_until(copying, "the future replica")
    rackwise("cancel", *at, "--yes")
    kafka.wait_until(lambda: not copying(), "the future replica to go", 20)
    assert (home / f"{topic}-0").exists() and not (other / f"{topic}-0").exists()
