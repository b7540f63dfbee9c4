"""Tests that need a program which is not installed are left out and named at the end. CI leaves out nothing."""

import os
import shutil
from collections import Counter

import pytest

LEFT_OUT = pytest.StashKey[Counter]()


def missing(item):
    programs = [program for mark in item.iter_markers("needs") for program in mark.args]
    if item.get_closest_marker("live"):
        programs += ["java"] if os.environ.get("KAFKA_HOME") else ["java", "mvn"]
    return sorted({program for program in programs if not shutil.which(program)})


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    lacking = {item: programs for item in items if (programs := missing(item))}
    if lacking and os.environ.get("CI"):
        programs = sorted({program for programs in lacking.values() for program in programs})
        raise pytest.UsageError(f"CI runs every test, but these programs are missing: {', '.join(programs)}")
    config.stash[LEFT_OUT] = Counter((item.nodeid.split("::")[0], ", ".join(need)) for item, need in lacking.items())
    config.hook.pytest_deselected(items=list(lacking))
    items[:] = [item for item in items if item not in lacking]


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """Under pytest-xdist only the workers collect tests, and each leaves out the same."""
    if left_out := getattr(node, "workeroutput", {}).get("left_out"):
        node.config.stash[LEFT_OUT] = Counter(left_out)


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["left_out"] = dict(session.config.stash.get(LEFT_OUT, {}))
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure(config):
    if left_out := config.stash.get(LEFT_OUT, None):
        print("Left out, because a program is not installed:")
        for (file, programs), count in sorted(left_out.items()):
            print(f"  {file}: {count} (needs {programs})")
