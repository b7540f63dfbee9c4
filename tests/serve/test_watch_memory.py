"""`watch` runs for months, so it may keep nothing of a cycle or of a repair."""

import gc
import json
import subprocess
import sys
from functools import lru_cache
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.servers import ROOT
from tests.support.watching import Watched

CYCLE_SECONDS, CYCLES_A_REPAIR, WARMING_REPAIRS, COUNTED_REPAIRS = 30, 50, 5, 20
CACHE = type(lru_cache(len))


def blocks_in_use():
    """Without what is cached up to a limit, which grows for thousands of repairs. A cache with no limit is a leak."""
    for each in gc.get_objects():
        if type(each) is CACHE and each.cache_parameters()["maxsize"] is not None:
            each.cache_clear()
    gc.collect()
    sys._clear_type_cache()
    return sys.getallocatedblocks()


@patch("rackwise.operations.run_log.KEPT_RUNS", 3)
@patch("rackwise.journal.log.LATEST_CLAIMS", 3)
@patch("rackwise.control.watch.deciding.LONGEST_BACKOFF", 3 * CYCLES_A_REPAIR * CYCLE_SECONDS)
def watch_and_count(folder):
    """The repairs done, and the blocks in use before each. Histories are cut short, so that they fill up early."""
    watched, blocks = Watched(folder, {"poc_a": [(4, 2, 3)] * 3, "other": [(4, 5, 6)]}), []
    watched.board.log = lambda _: None

    def replace_the_topic():
        watched.cluster.admin.delete_topic(f"poc_{len(blocks) - 1}")
        watched.cluster.admin.create_topic(f"poc_{len(blocks)}", [(4, 5, 6)], {})
        watched.cluster.record.compact(drop_tombstones=True)
        blocks.append(blocks_in_use())
        watched.at(CYCLES_A_REPAIR * CYCLE_SECONDS, replace_the_topic)

    replace_the_topic()
    cycles = (WARMING_REPAIRS + COUNTED_REPAIRS) * CYCLES_A_REPAIR + 1
    watched.run(cycles * CYCLE_SECONDS, remediate=True, grace=0)
    return watched.board.repairs["done"], blocks


@pytest.mark.slow
def test_memory_stays_flat_over_a_thousand_cycles(tmp_path):
    """In a process of its own, since the count is of the whole process, with any thread that another test has left."""
    command = [sys.executable, "-m", "tests.serve.test_watch_memory", tmp_path]
    repairs, blocks = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    counted = blocks[WARMING_REPAIRS:]
    assert repairs >= WARMING_REPAIRS + COUNTED_REPAIRS and len(counted) == COUNTED_REPAIRS + 1
    assert counted[-1] - counted[0] < COUNTED_REPAIRS * CYCLES_A_REPAIR / 2, "an object for every other cycle, or more"


if __name__ == "__main__":
    print(json.dumps(watch_and_count(Path(sys.argv[1]))))
