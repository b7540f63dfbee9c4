"""A real Kafka cluster on this machine's loopback interface, for trying things and for tests."""

import os
from pathlib import Path

from rackwise.formats.folders import state_home
from rackwise.sandbox.distribution import full_version
from rackwise.sandbox.layout import Layout
from rackwise.sandbox.lifecycle import Sandbox

__all__ = ["Layout", "Sandbox", "default_folder", "full_version"]


def default_folder() -> Path:
    return Path(os.environ.get("RACKWISE_SANDBOX_DIR") or state_home() / "sandbox")
