"""DescribeConfigs. Most topics of a cluster have the same few sets of configs, and each set is decoded once."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kafka.protocol.admin import DescribeConfigsRequest

from rackwise.cluster.kafka.replies import Decoded, Reply
from rackwise.model.admin import Origin, Resource, Setting, Synonym

KINDS = {"topic": 2, "broker": 4, "broker_logger": 8}
_ORIGINS = {
    1: Origin.TOPIC,
    2: Origin.DYNAMIC_BROKER,
    3: Origin.DYNAMIC_DEFAULT,
    4: Origin.STATIC,
    6: Origin.LOGGER,
}
_TYPES = dict(enumerate(["boolean", "string", "int", "short", "long", "double", "list", "class", "password"], 1))
_KEPT = 16  # sets of configs, with which the next is compared


class Described(NamedTuple):
    error_code: int
    settings: Mapping[str, Setting]


class ConfigListing(NamedTuple):
    throttle_time_ms: int
    results: dict[Resource, Described]


def configs_request(resources: Iterable[Resource], keys: Collection[str] | None, synonyms: bool = False) -> Decoded:
    """No keys but these are given, though a broker may send more."""
    named = None if keys is None else sorted(keys)
    asked = {(KINDS[resource.kind], resource.name): resource for resource in resources}
    request = DescribeConfigsRequest(
        resources=[(*each, named) for each in asked],
        include_synonyms=synonyms,
        include_documentation=False,
        min_version=1,
    )

    def decode(reply: Reply) -> ConfigListing:
        throttle_time_ms, results = reply.number(">i"), {}
        known: deque[tuple[bytes, dict[str, Setting]]] = deque(maxlen=_KEPT)
        for _ in range(reply.count()):
            error_code, _, kind, name = reply.number(">h"), reply.string(), reply.number(">b"), reply.string()
            results[asked[kind, name or ""]] = Described(error_code, _settings(reply, keys, known))
            reply.skip_tags()
        reply.skip_tags()
        return ConfigListing(throttle_time_ms, results)

    return Decoded(request, decode)


def _settings(
    reply: Reply, keys: Collection[str] | None, known: deque[tuple[bytes, dict[str, Setting]]]
) -> dict[str, Setting]:
    for data, settings in known:
        if reply.data.startswith(data, reply.at):
            reply.at += len(data)
            return settings
    start = reply.at
    every = [_setting(reply) for _ in range(reply.count())]
    settings = {key: setting for key, setting in every if keys is None or key in keys}
    known.appendleft((reply.data[start : reply.at], settings))
    return settings


def _setting(reply: Reply) -> tuple[str, Setting]:
    key, value, read_only = reply.string() or "", reply.string(), reply.number(">b")
    origin, sensitive = _origin(reply), reply.number(">b")
    synonyms = tuple([_synonym(reply) for _ in range(reply.count())])
    kind = _TYPES.get(reply.number(">b", since=3))
    if reply.version >= 3:
        reply.string()  # its documentation
    reply.skip_tags()
    return key, Setting(value, origin, bool(read_only), bool(sensitive), kind, synonyms)


def _synonym(reply: Reply) -> Synonym:
    synonym = Synonym(reply.string() or "", reply.string(), _origin(reply))
    reply.skip_tags()
    return synonym


def _origin(reply: Reply) -> Origin:
    return _ORIGINS.get(reply.number(">b"), Origin.DEFAULT)
