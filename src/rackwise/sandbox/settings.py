"""The settings file of each node."""

from collections.abc import Mapping
from pathlib import Path

from rackwise.sandbox.layout import CLIENT, CONTROLLER, HOST, ZOOKEEPER, Layout

Ports = Mapping[int, Mapping[str, int]]  # by node and listener

# Small and quick to react, but with timeouts that a busy machine does not trip.
_EVERY_NODE = {
    "inter.broker.listener.name": CLIENT,
    "replica.lag.time.max.ms": "10000",
    "replica.fetch.backoff.ms": "250",
    "num.network.threads": "2",
    "log.cleaner.dedupe.buffer.size": "2097152",
    "log.index.size.max.bytes": "262144",
    "offsets.topic.num.partitions": "3",
    "group.initial.rebalance.delay.ms": "0",
}
_KRAFT = {
    "controller.listener.names": CONTROLLER,
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "10000",
    "initial.broker.registration.timeout.ms": "600000",
    "controller.quorum.fetch.timeout.ms": "4000",
    "controller.quorum.request.timeout.ms": "4000",
    "controller.quorum.election.timeout.ms": "1500",
    "metadata.max.idle.interval.ms": "0",  # or an idle cluster writes and replicates two records a second
}
_WITH_ZOOKEEPER = {"zookeeper.session.timeout.ms": "10000", "zookeeper.connection.timeout.ms": "120000"}


def settings_of(layout: Layout, ports: Ports, node: int, folder: Path) -> dict[str, str]:
    chosen = _zookeeper(ports) if node == ZOOKEEPER else _kafka(layout, ports, node) | dict(layout.settings)
    chosen |= layout.node_settings.get(node, {})
    return {key: fill(value, node, folder) for key, value in chosen.items()}


def fill(text: str, node: int, folder: Path) -> str:
    return text.replace("{id}", str(node)).replace("{dir}", str(folder))


def as_properties(settings: Mapping[str, str]) -> str:
    return "".join(f"{_escaped(key, ' =:#!')}={_escaped(value)}\n" for key, value in settings.items())


def _escaped(text: str, special: str = "") -> str:
    """Java reads the file as Latin-1, so all but printable ASCII is written as UTF-16 escapes."""

    def escape(character: str) -> str:
        if " " <= character <= "~":
            return "\\" + character if character in "\\" + special else character
        units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2)
        return "".join(f"\\u{unit}" for unit in units.split())

    return "".join(map(escape, text))


def _kafka(layout: Layout, ports: Ports, node: int) -> dict[str, str]:
    listeners = {name: f"{name}://{HOST}:{port}" for name, port in ports[node].items()}
    protocols = {CLIENT: "PLAINTEXT", CONTROLLER: "PLAINTEXT", **layout.listeners}
    broker = node in layout.brokers
    chosen = _EVERY_NODE | {
        "listeners": ",".join(listeners.values()),
        "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
        "log.dirs": ",".join(f"{{dir}}/data{n + 1}" for n in range(layout.log_dirs if broker else 1)),
        "offsets.topic.replication.factor": str(min(3, len(layout.racks))),
    }
    if broker:
        chosen["advertised.listeners"] = ",".join(text for name, text in listeners.items() if name != CONTROLLER)
        if rack := layout.racks[node - 1]:
            chosen["broker.rack"] = rack
    if layout.zookeeper:
        address = f"{HOST}:{ports[ZOOKEEPER][CLIENT]}"
        return {"broker.id": str(node), "zookeeper.connect": address} | chosen | _WITH_ZOOKEEPER
    identity = {
        "node.id": str(node),
        "process.roles": ",".join(layout.roles_of(node)),
        "controller.quorum.voters": ",".join(f"{voter}@{HOST}:{ports[voter][CONTROLLER]}" for voter in layout.voters),
    }
    return identity | chosen | _KRAFT


def _zookeeper(ports: Ports) -> dict[str, str]:
    return {
        "dataDir": "{dir}/data1",
        "clientPortAddress": HOST,
        "clientPort": str(ports[ZOOKEEPER][CLIENT]),
        "tickTime": "1000",
        "maxClientCnxns": "0",
        "forceSync": "no",
        "preAllocSize": "1024",
        "admin.enableServer": "false",
        "4lw.commands.whitelist": "srvr,dump",
    }
