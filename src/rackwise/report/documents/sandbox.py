"""What `rackwise sandbox up`, `add`, `install` and `status` print with `--json`."""

from msgspec import Struct

from rackwise.sandbox import Sandbox


class Node(Struct, frozen=True, kw_only=True):
    id: int
    role: str  # "broker", "controller" or "broker+controller"
    rack: str | None
    address: str
    state: str  # "stopped", "starting" or "running"
    version: str  # of Kafka, that it runs or last ran
    installed: str  # that it will run from its next start


class SandboxStatus(Struct, frozen=True, kw_only=True):
    version: str  # of Kafka, that it was made with
    dir: str
    bootstrap: str
    zookeeper: str | None
    nodes: list[Node]


def sandbox_document(sandbox: Sandbox) -> SandboxStatus:
    racks = dict(zip(sandbox.brokers, sandbox.layout.racks, strict=True))
    nodes = [
        Node(
            id=node,
            role="+".join(sandbox.layout.roles_of(node)),
            rack=racks.get(node) or None,
            address=sandbox.address(node),
            state=_state(sandbox, node),
            version=sandbox.version_of(node),
            installed=sandbox.installed_on(node),
        )
        for node in sandbox.nodes
    ]
    return SandboxStatus(
        version=sandbox.version,
        dir=str(sandbox.folder),
        bootstrap=sandbox.bootstrap,
        zookeeper=sandbox.zookeeper,
        nodes=nodes,
    )


def _state(sandbox: Sandbox, node: int) -> str:
    if not sandbox.pid(node):
        return "stopped"
    return "running" if sandbox.serves(node) else "starting"
