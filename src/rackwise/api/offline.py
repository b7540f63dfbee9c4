"""Files, plans, checks and batches: the functions that touch no cluster."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from msgspec import structs

from rackwise.api.labels import ids_in, resolved_in
from rackwise.batching import batches as batching
from rackwise.batching.batches import Batches, Condition
from rackwise.formats import arguments
from rackwise.formats import plan as plan_files
from rackwise.formats import policy as policy_files
from rackwise.formats import snapshot as snapshot_files
from rackwise.formats.files import FilePath, write_whole
from rackwise.formats.values import parse_size
from rackwise.model import request as requests
from rackwise.model.errors import BadInput
from rackwise.model.moves import Limits
from rackwise.model.obstacle import Obstacle
from rackwise.model.plan import Change, Plan
from rackwise.model.policy import Labelling, Policy, Rule
from rackwise.model.proposal import Proposal
from rackwise.model.snapshot import LARGEST_ID, MOST_REPLICAS, Broker, Partition, Snapshot, Topic
from rackwise.model.violation import Verdict
from rackwise.planner.proposal import propose
from rackwise.policy import checking
from rackwise.safety import stopping

Ids = int | str | Iterable[int | str]
Globs = str | Iterable[str]


def _goal(name: str, value: object) -> str | None:
    """Several goals may come as a collection, and in any order."""
    named = list(arguments.items(value))
    for item in named:
        if not isinstance(item, str):
            raise arguments.wrong(name, item, "a goal such as 'count'")
    return requests.in_usual_order(",".join(map(str, named))) or None


_READERS: dict[str, Callable[[str, object], object]] = {
    "balance": _goal,
    "tolerance": arguments.percent,
    "brokers": arguments.brokers,
    "remove": arguments.brokers,
    "replace": arguments.replacements,
    "remove_log_dirs": arguments.log_dirs,
    "demote": arguments.brokers,
    "add_brokers": arguments.new_brokers,
    "topics": arguments.globs,
    "exclude": arguments.globs,
    "replication_factor": partial(arguments.whole, least=1, most=MOST_REPLICAS),
    "ignore_racks": arguments.truth,
    "allow_fewer_racks": arguments.truth,
    "keep_racks": arguments.truth,
    "max_disk": arguments.percent,
    "smallest_first": arguments.truth,
    "max_moves": partial(arguments.limit, least=0),
    "max_bytes": partial(arguments.limit, least=0, parse=parse_size),
}


class Request(requests.Request, frozen=True, kw_only=True):
    """What to plan. Each field is the flag of `rackwise plan` with the same name, and takes what the flag takes."""

    def __post_init__(self) -> None:
        _read_fields(self)


def read_snapshot(
    *paths: FilePath | Iterable[FilePath], racks: Mapping[int, str] | str | None = None, min_isr: int | None = None
) -> Snapshot:
    """Read and merge the files, each recognised by its content. `racks` and `min_isr` supply what they lack."""
    return snapshot_files.read_snapshot(
        *arguments.paths("paths", paths),
        racks=arguments.racks("racks", racks),
        min_isr=None if min_isr is None else arguments.whole("min_isr", min_isr, 1, LARGEST_ID),
    )


def write_snapshot(snapshot: Snapshot, path: FilePath) -> None:
    content = snapshot_files.encode_snapshot(given_snapshot(snapshot))
    write_whole(arguments.path("path", path), content)


def read_policy(path: FilePath, *, cluster: str | None = None) -> Policy:
    """`cluster` is what the policy calls the cluster to which it will be applied."""
    name = None if cluster is None else arguments.text("cluster", cluster)
    return structs.replace(policy_files.read_policy(arguments.path("path", path)), cluster=name)


def read_plan(path: FilePath) -> Plan:
    """Of the whole output of `kafka-reassign-partitions --generate`, the plan is what it proposes."""
    return plan_files.read_plan(arguments.path("path", path))


def write_plan(plan: Plan, path: FilePath) -> None:
    content = plan_files.encode_plan(given_plan(plan))
    write_whole(arguments.path("path", path), content)


def plan(
    snapshot: Snapshot,
    request: Request | None = None,
    *,
    policy: Policy | None = None,
    throttle: float | str | None = None,
) -> Proposal:
    """The fewest moves that meet the request; by default, even replica counts. Raises Refused if no plan is legal.

    `throttle` is the one for the proposal's forecast, as `apply` takes it. It does not change the plan.
    """
    limits = Limits() if throttle is None else Limits(throttle=arguments.throttle("throttle", throttle))
    snapshot, asked, policy = given_snapshot(snapshot), _request(request), given_policy(policy)
    return propose(snapshot, resolved_in(snapshot, policy, asked), policy, limits)


def check(snapshot: Snapshot, policy: Policy | None = None, *, plan: Plan | None = None, empty: Ids = ()) -> Verdict:
    """The violations now, or as they would be after the plan. `empty` takes ids, and log dirs such as `2:/data/1`."""
    return checking.check(
        given_snapshot(snapshot),
        given_policy(policy),
        plan=None if plan is None else given_plan(plan),
        empty=resolved_in(snapshot, policy, arguments.brokers_and_log_dirs("empty", empty)),
    )


def ok_to_stop(
    snapshot: Snapshot,
    nodes: Ids,
    *,
    force_nodes: Ids = (),
    accept_unavailable: Globs = (),
    policy: Policy | None = None,
) -> list[Obstacle]:
    """What stands in the way of these nodes being down together, the gravest first. An empty list is a yes.

    `force_nodes` may stop though they are catching up. In topics that match a glob in `accept_unavailable`, a partition
    that could survive no restart needs one replica fewer than it has. A partial snapshot raises BadInput.
    `policy` gives labels by which to name nodes.
    """
    return stopping.ok_to_stop(
        given_snapshot(snapshot),
        resolved_in(snapshot, given_policy(policy), nodes_to_stop(nodes)),
        force_nodes=ids_in(snapshot, policy, "force_nodes", force_nodes),
        accept_unavailable=arguments.globs("accept_unavailable", accept_unavailable),
    )


def batches(
    snapshot: Snapshot,
    nodes: Ids | None = None,
    *,
    max_batch: int | str | None = None,
    condition: Condition = "disjoint",
    canary: bool = True,
    force_nodes: Ids = (),
    accept_unavailable: Globs = (),
    policy: Policy | None = None,
) -> Batches:
    """The fewest batches that restart these nodes (by default, all), with the active controller in the last.

    `max_batch` defaults to a third of the brokers. Under `disjoint`, no two nodes of a batch share a partition or both
    vote; `min-isr` asks only that each batch may stop. With `canary`, one broker goes first, alone.
    `policy` gives labels by which to name nodes.
    """
    brokers, policy = batching.broker_count(given_snapshot(snapshot)), given_policy(policy)
    if not isinstance(condition, str):
        raise arguments.wrong("condition", condition, "'disjoint' or 'min-isr'")
    return batching.batches(
        snapshot,
        None if nodes is None else ids_in(snapshot, policy, "nodes", nodes),
        max_batch=None if max_batch is None else arguments.batch_size("max_batch", max_batch, brokers),
        condition=condition,
        canary=arguments.truth("canary", canary),
        force_nodes=ids_in(snapshot, policy, "force_nodes", force_nodes),
        accept_unavailable=arguments.globs("accept_unavailable", accept_unavailable),
    )


def _read_fields(request: requests.Request) -> None:
    """In place, so that a request which was given a generator can be used twice."""
    for field in structs.fields(requests.Request):
        if (value := getattr(request, field.name)) is not field.default:
            structs.force_setattr(request, field.name, _READERS[field.name](field.name, value))


def _request(value: object) -> requests.Request:
    if value is None:
        return Request()
    request = arguments.record("request", value, requests.Request, "Make one, as in Request(remove=4)")
    _read_fields(request)  # not every version of msgspec calls __post_init__ from structs.replace
    return request


def nodes_to_stop(value: object) -> tuple[Any, ...]:
    if value is None:
        raise BadInput("nodes: name the nodes to stop, such as 4 or '1-4,7'.")
    return arguments.brokers("nodes", value)


def given_snapshot(value: object) -> Snapshot:
    advice = "Read the file with read_snapshot"
    return arguments.record("snapshot", value, Snapshot, advice, brokers=Broker, topics=Topic, partitions=Partition)


def given_policy(value: object) -> Policy | None:
    advice = "Read the file with read_policy"
    return None if value is None else arguments.record("policy", value, Policy, advice, rules=Rule, brokers=Labelling)


def given_plan(value: object) -> Plan:
    return arguments.record("plan", value, Plan, "Pass a proposal's .plan, or use read_plan", partitions=Change)
