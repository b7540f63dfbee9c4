"""Bytes in and out for each partition, from successive looks at offsets, sizes and commits."""

from rackwise.metering.meter import Meter

__all__ = ["Meter"]
