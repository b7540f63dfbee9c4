"""Watching one cluster and repairing it: `deciding` says when, and `repair` says how."""
