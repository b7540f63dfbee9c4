"""`connect`: from a program's arguments to a cluster."""

import os
from collections.abc import Iterable, Mapping

from msgspec import structs

from rackwise.api.cluster import Cluster
from rackwise.api.offline import given_policy, given_snapshot, read_snapshot
from rackwise.api.sessions import Sessions
from rackwise.formats import arguments
from rackwise.formats.files import FilePath
from rackwise.model.errors import BadInput
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.operations.source import Source, source_named


def connect(
    bootstrap_server: str | Iterable[str] | None = None,
    *,
    command_config: FilePath | None = None,
    properties: Mapping[str, object] | None = None,
    context: str | None = None,
    snapshot: Snapshot | FilePath | Iterable[FilePath] | None = None,
    racks: Mapping[int, str] | str | None = None,
    min_isr: int | None = None,
    policy: Policy | FilePath | None = None,
    no_policy: bool = False,
    cluster: str | None = None,
    journal: str = "cluster",
) -> Cluster:
    """Reach a cluster by its address or a context's name, or rehearse on a snapshot. Connecting changes nothing.

    Each argument is the flag of that name, and `properties` is `-X`. Close the cluster, or use it in a `with`.
    """
    if snapshot is not None and bootstrap_server is not None:
        raise BadInput("Name one source: bootstrap_server or snapshot, not both.")
    if (snapshot is None or isinstance(snapshot, Snapshot)) and (racks is not None or min_isr is not None):
        raise BadInput("racks and min_isr supply what a snapshot's files lack, so they go only with those.")
    no_policy = arguments.truth("no_policy", no_policy)
    if no_policy and policy is not None:
        raise BadInput("Give policy or no_policy, not both.")
    given, files = _snapshot(snapshot, racks, min_isr)
    source = source_named(
        None if context is None else arguments.text("context", context),
        bootstrap_server=None if bootstrap_server is None else _addresses(bootstrap_server),
        command_config=None if command_config is None else arguments.path("command_config", command_config),
        settings=() if properties is None else tuple(arguments.properties("properties", properties).items()),
        snapshot=files,
        journal=arguments.choice("journal", journal, "cluster", "local"),
        policy=arguments.path("policy", policy) if isinstance(policy, str | bytes | os.PathLike) else None,
        no_policy=no_policy,
        cluster=None if cluster is None else arguments.text("cluster", cluster),
    )
    sessions = Sessions(source, _policy(source, policy, renamed=cluster is not None), given, list(source.warnings))
    if given is None:
        try:
            with sessions.open():  # so that a wrong address or password is found here
                pass
        except BaseException:
            sessions.close()
            raise
    return Cluster(sessions)


def _addresses(value: object) -> str:
    """An empty one must not fall back on a context's address, or on that in the client properties."""
    addresses = [arguments.text("bootstrap_server", each) for each in arguments.items(value)]
    if not addresses:
        raise BadInput("bootstrap_server is empty. Give HOST:PORT.")
    return ",".join(addresses)


def _snapshot(
    value: object, racks: Mapping[int, str] | str | None, min_isr: int | None
) -> tuple[Snapshot | None, tuple[str, ...]]:
    """With the files by which a suggested command would name it."""
    if value is None:
        return None, ()
    if isinstance(value, Snapshot):
        return given_snapshot(value), ("FILE",)
    if not (files := arguments.paths("snapshot", [value])):
        raise BadInput("snapshot is empty. Give a Snapshot, or the paths of its files.")
    return read_snapshot(files, racks=racks, min_isr=min_isr), tuple(files)


def _policy(source: Source, value: object, renamed: bool) -> Policy | None:
    """A Policy keeps the name that `read_policy` gave its cluster, unless `connect` is given another."""
    if isinstance(value, str | bytes | os.PathLike) or (policy := given_policy(value)) is None:
        return source.policy()
    return structs.replace(policy, cluster=source.name) if renamed or policy.cluster is None else policy
