"""Reading and changing the configs of topics, brokers and loggers."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from kafka.protocol.admin import IncrementalAlterConfigsRequest

from rackwise.cluster.acls import lacking
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.config_listing import KINDS, Described, configs_request
from rackwise.cluster.kafka.controllers import Controllers
from rackwise.cluster.kafka.replies import Decoded
from rackwise.model.admin import (
    LONGEST_CONFIG,
    MIN_ISR,
    Cause,
    ConfigChanges,
    Origin,
    Rejection,
    Resource,
    Setting,
)
from rackwise.model.errors import Denied, RackwiseError, Unreachable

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
) -> dict[Resource, Mapping[str, Setting]]:
    """An `optional` topic whose configs are denied is given with none.

    All topics are asked of one broker, however many they are. Another may lag, and give a min ISR that is lower than
    one that we have already read.
    """

    def request(batch: list[Resource]) -> Decoded:
        return configs_request(batch, keys, synonyms)

    shared, own = _by_destination(resources)
    results: dict[Resource, Described] = {}
    for batch in _batches(shared):
        results |= brokers.ask_any(partial(request, batch)).results
    for response in brokers.ask_each({b: request(batch) for b, batch in own.items()}).values():
        if not isinstance(response, RackwiseError):
            results |= response.results
        elif not isinstance(response, Unreachable):
            raise response
    found, hidden = {}, []
    for resource, (error_code, settings) in results.items():
        if not error_code or (error_code == codes.TOPIC_DENIED and resource.name in optional):
            found[resource] = settings
        elif error_code == codes.TOPIC_DENIED:
            hidden.append(resource.name)
        elif error_code not in (codes.UNKNOWN_TOPIC, codes.INVALID_TOPIC):
            codes.require_success(error_code, "DescribeConfigs", f"read the configs of a {resource.kind}")
    if hidden:
        raise Denied(f"Cannot read topic configs: {lacking('DescribeConfigs', hidden)}.")
    return found


def inherited_by_each(brokers: Brokers, asked: Collection[int], topics: Collection[str], key: str) -> Inherited:
    """What these topics inherit for `key` on each broker. Unlike a broker's own configs, it needs no cluster ACL."""
    wanted, found = [Resource("topic", name) for name in topics], Inherited([], {})
    for b, response in brokers.ask_each({b: configs_request(wanted, [key]) for b in asked}).items():
        if isinstance(response, Unreachable):
            found.silent[b] = response
        elif isinstance(response, RackwiseError):
            raise response
        else:
            settings = (each for result in response.results.values() for each in result.settings.values())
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
) -> dict[Resource, Mapping[str, Setting]]:
    """Of dedicated controllers. One that cannot be asked, or denies it, is left out."""
    answers = controllers.ask_each({int(resource.name): configs_request([resource], keys) for resource in resources})
    results = (each for response in answers.values() for each in response.results.items())
    return {resource: result.settings for resource, result in results if not result.error_code}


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
        (KINDS[r.kind], r.name, [(key, _DELETE if v is None else _SET, v) for key, v in values.items()])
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
    asked = {(KINDS[resource.kind], resource.name): resource for resource in batch}
    return ((asked[result.resource_type, result.resource_name], result) for result in results)
