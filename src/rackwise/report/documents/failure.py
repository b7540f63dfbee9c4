"""What stands in for an answer that could not be given: by one of several clusters, or by a route of `watch`."""

from msgspec import Struct


class Failure(Struct, frozen=True, kw_only=True):
    error: str
