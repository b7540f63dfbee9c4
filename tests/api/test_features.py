"""Finalizing an upgrade, from Python."""

import pytest

import rackwise
from tests.cli.test_features import LEVELS, upgraded


def test_an_upgrade_is_previewed_and_finalized_once():
    with rackwise.connect(snapshot=upgraded()) as cluster:
        finalizing = cluster.finalize_features()
        assert finalizing.changes and "cannot be undone" in str(finalizing) and cluster.features().unfinalized
        assert finalizing.run().finalized and cluster.features().finalized == LEVELS
        again = cluster.finalize_features()
        assert not again.changes and again.run().finalized


def test_a_node_that_is_behind_is_a_refusal():
    with rackwise.connect(snapshot=upgraded([2])) as cluster, pytest.raises(rackwise.Refused, match="Node 2 still"):
        cluster.finalize_features()
