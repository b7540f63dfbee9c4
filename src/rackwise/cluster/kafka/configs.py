"""Reading and changing the configs of topics, brokers and loggers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from kafka.protocol.admin import DescribeConfigsRequest, IncrementalAlterConfigsRequest

from rackwise.cluster.acls import lacking
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.controllers import Controllers
from rackwise.model.admin import (
    LONGEST_CONFIG,
    MIN_ISR,
    Cause,
    ConfigChanges,
    Origin,
    Rejection,
    Resource,
    Setting,
    Synonym,
)
from rackwise.model.errors import Denied, RackwiseError, Unreachable

_KINDS = {"topic": 2, "broker": 4, "broker_logger": 8}
_ORIGINS = {
    1: Origin.TOPIC,
    2: Origin.DYNAMIC_BROKER,
    3: Origin.DYNAMIC_DEFAULT,
    4: Origin.STATIC,
    6: Origin.LOGGER,
}
_TYPES = dict(enumerate(["boolean", "string", "int", "short", "long", "double", "list", "class", "password"], 1))
_SET, _DELETE = 0, 1
_AT_ONCE = 1000  # resources in a request


class Inherited(NamedTuple):
    values: list[str]
    silent: dict[int, Unreachable]  # the brokers that did not answer


def read_configs(
    brokers: Brokers,
    resources: Collection[Resource],
    keys: Collection[str] | None,
    synonyms: bool = True,
    optional: Collection[str] = (),
    helpers: Sequence[int] = (),
) -> dict[Resource, dict[str, Setting]]:
    """An `optional` topic whose configs are denied is given with none.

    Topics that are too many for one request are shared out among the `helpers`. One of those may not yet know of a new
    topic, so only the usual broker is believed when it says that there is none.
    """

    def request(batch: list[Resource]) -> Any:
        wanted = [(_KINDS[r.kind], r.name, None if keys is None else sorted(keys)) for r in batch]
        return DescribeConfigsRequest(resources=wanted, include_synonyms=synonyms, include_documentation=False)

    shared, own = _by_destination(resources)
    answered: list[tuple[list[Resource], Any]] = []
    if helpers and len(shared) > _AT_ONCE:
        batches = list(_batches(shared))
        answered += zip(batches, brokers.ask_spread([partial(request, each) for each in batches], helpers), strict=True)
        results = (result for _, response in answered for result in response.results)
        shared = [Resource("topic", r.resource_name) for r in results if r.error_code == codes.UNKNOWN_TOPIC]
    answered += [(batch, brokers.ask_any(partial(request, batch))) for batch in _batches(shared)]
    for b, response in brokers.ask_each({b: request(batch) for b, batch in own.items()}).items():
        if not isinstance(response, RackwiseError):
            answered.append((own[b], response))
        elif not isinstance(response, Unreachable):
            raise response
    found: dict[Resource, dict[str, Setting]] = {}
    hidden = []
    for batch, response in answered:
        for resource, result in _matched(batch, response.results):
            if result.error_code == codes.TOPIC_DENIED and resource.name in optional:
                found[resource] = {}
            elif result.error_code == codes.TOPIC_DENIED:
                hidden.append(resource.name)
            elif result.error_code not in (codes.UNKNOWN_TOPIC, codes.INVALID_TOPIC):
                codes.require_success(result.error_code, "DescribeConfigs", f"read the configs of a {resource.kind}")
                found[resource] = {c.name: _setting(c) for c in result.configs if keys is None or c.name in keys}
    if hidden:
        raise Denied(f"Cannot read topic configs: {lacking('DescribeConfigs', hidden)}.")
    return found


def inherited_by_each(brokers: Brokers, asked: Collection[int], topics: Collection[str], key: str) -> Inherited:
    """What these topics inherit for `key` on each broker. Unlike a broker's own configs, it needs no cluster ACL."""
    wanted = [(_KINDS["topic"], name, [key]) for name in topics]
    requests = {
        b: DescribeConfigsRequest(resources=wanted, include_synonyms=False, include_documentation=False) for b in asked
    }
    found = Inherited([], {})
    for b, response in brokers.ask_each(requests).items():
        if isinstance(response, Unreachable):
            found.silent[b] = response
        elif isinstance(response, RackwiseError):
            raise response
        else:
            settings = (_setting(c) for result in response.results for c in result.configs if c.name == key)
            found.values.extend(s.value for s in settings if s.value and s.origin is not Origin.TOPIC)
    return found


def alter_configs(brokers: Brokers, changes: ConfigChanges, validate_only: bool) -> dict[Resource, Rejection]:
    def request(batch: list[Resource]) -> Any:
        return _alter_request({resource: changes[resource] for resource in batch}, validate_only)

    rejected = {
        resource: Rejection(Cause.INVALID, f"the value of {key} is longer than {LONGEST_CONFIG:,} bytes")
        for resource, values in changes.items()
        for key, value in values.items()
        if value and len(value.encode()) > LONGEST_CONFIG
    }
    shared, own = _by_destination([resource for resource in changes if resource not in rejected])
    # A min ISR may be written only on a fresh look, so whether to send one again is for the caller to decide.
    again = validate_only or not any(MIN_ISR in changes[resource] for resource in shared)
    answered = [(batch, brokers.ask_controller(partial(request, batch), again=again)) for batch in _batches(shared)]
    for b, response in brokers.ask_each({b: request(batch) for b, batch in own.items()}).items():
        if not isinstance(response, RackwiseError):
            answered.append((own[b], response))
        elif isinstance(response, Unreachable):
            cause = Cause.RETRY if b in brokers.addresses else Cause.UNAVAILABLE
            rejected |= dict.fromkeys(own[b], Rejection(cause, str(response)))
        else:
            raise response
    for batch, response in answered:
        for resource, result in _matched(batch, response.responses):
            if result.error_code:
                topic = resource.name if resource.kind == "topic" else None
                rejected[resource] = codes.rejection(result.error_code, result.error_message, "AlterConfigs", topic)
    return rejected


def read_loggers(
    controllers: Controllers, resources: Collection[Resource], keys: Collection[str] | None
) -> dict[Resource, dict[str, Setting]]:
    """Of dedicated controllers. One that cannot be asked, or denies it, is left out."""
    requests = {
        int(r.name): DescribeConfigsRequest(
            resources=[(_KINDS[r.kind], r.name, None if keys is None else sorted(keys))],
            include_synonyms=False,
            include_documentation=False,
        )
        for r in resources
    }
    results = {node: response.results[0] for node, response in controllers.ask_each(requests).items()}
    return {
        Resource("broker_logger", str(node)): {
            c.name: _setting(c) for c in result.configs if keys is None or c.name in keys
        }
        for node, result in results.items()
        if not result.error_code
    }


def alter_at_controller(
    controllers: Controllers, node: int, resource: Resource, values: Mapping[str, str | None], validate_only: bool
) -> Rejection | None:
    answers = controllers.ask_each({node: _alter_request({resource: values}, validate_only)})
    if node not in answers:
        return Rejection(Cause.UNAVAILABLE, f"controller {node} cannot be asked: {controllers.trouble(node)}")
    result = answers[node].responses[0]
    needed = "ClusterAction" if resource.kind == "broker_logger" else "AlterConfigs"
    return codes.rejection(result.error_code, result.error_message, needed) if result.error_code else None


def _alter_request(changes: ConfigChanges, validate_only: bool) -> Any:
    wanted = [
        (_KINDS[r.kind], r.name, [(key, _DELETE if v is None else _SET, v) for key, v in values.items()])
        for r, values in changes.items()
    ]
    return IncrementalAlterConfigsRequest(resources=wanted, validate_only=validate_only)


def _by_destination(resources: Collection[Resource]) -> tuple[list[Resource], dict[int, list[Resource]]]:
    """Only a broker itself reads or changes its own configs."""
    shared: list[Resource] = []
    own: dict[int, list[Resource]] = {}
    for resource in resources:
        is_shared = resource.kind == "topic" or not resource.name
        (shared if is_shared else own.setdefault(int(resource.name), [])).append(resource)
    return shared, own


def _batches(resources: list[Resource]) -> Iterator[list[Resource]]:
    return (resources[n : n + _AT_ONCE] for n in range(0, len(resources), _AT_ONCE))


def _matched(batch: list[Resource], results: list[Any]) -> Iterator[tuple[Resource, Any]]:
    asked = {(_KINDS[resource.kind], resource.name): resource for resource in batch}
    return ((asked[result.resource_type, result.resource_name], result) for result in results)


def _setting(config: Any) -> Setting:
    return Setting(
        config.value,
        _ORIGINS.get(config.config_source, Origin.DEFAULT),
        bool(config.read_only),
        bool(config.is_sensitive),
        _TYPES.get(config.config_type),
        tuple(Synonym(s.name, s.value, _ORIGINS.get(s.source, Origin.DEFAULT)) for s in config.synonyms or ()),
    )
