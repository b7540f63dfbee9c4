"""A real Kafka cluster on this machine's loopback interface, for trying things and for tests."""

from rackwise.sandbox.layout import Layout
from rackwise.sandbox.lifecycle import Sandbox

__all__ = ["Layout", "Sandbox"]
