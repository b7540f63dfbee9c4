"""What a sandbox is made of."""

import re
from collections.abc import Mapping

from msgspec import Struct

from rackwise.model.errors import BadInput

HOST = "127.0.0.1"
CLIENT, CONTROLLER = "CLIENT", "CONTROLLER"  # the listeners that every sandbox has
ZOOKEEPER = 0  # the id under which ZooKeeper is started and stopped
FIRST_CONTROLLER = 101
MOST_BROKERS = 50
MOST_LOG_DIRS = 8
LAST_PORT = 65535


class Layout(Struct, frozen=True, kw_only=True):
    """The nodes of a sandbox and their settings.

    In a setting or a JVM flag, `{id}` is the node's id and `{dir}` its folder.
    """

    racks: tuple[str, ...] = ("a", "b", "c")  # of brokers 1, 2, ...; "" is no rack
    version: str | None = None  # None is the one in KAFKA_HOME, else the default
    controllers: int = 1
    combined: bool = False  # the first brokers are the controllers; otherwise these are nodes 101, 102, ...
    zookeeper: bool = False
    log_dirs: int = 1
    port: int | None = None  # of broker 1, which all others follow (see `port_of`); None is any free ports
    settings: Mapping[str, str] = {}
    node_settings: Mapping[int, Mapping[str, str]] = {}
    listeners: Mapping[str, str] = {}  # more listeners on each broker: name to security protocol
    classpath: tuple[str, ...] = ()
    jvm_flags: tuple[str, ...] = ()

    @property
    def brokers(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.racks) + 1))

    @property
    def voters(self) -> tuple[int, ...]:
        first = 1 if self.combined else FIRST_CONTROLLER
        return () if self.zookeeper else tuple(range(first, first + self.controllers))

    @property
    def processes(self) -> tuple[int, ...]:
        """Kafka's nodes, and ZooKeeper where there is one."""
        return tuple(sorted({*self.brokers, *(self.voters or [ZOOKEEPER])}))

    def listeners_of(self, node: int) -> list[str]:
        if node == ZOOKEEPER:
            return [CLIENT]
        listeners = [CLIENT, *self.listeners] if node in self.brokers else []
        if node in self.voters:
            listeners.append(CONTROLLER)
        return listeners

    def port_of(self, node: int, listener: str) -> int | None:
        """Brokers count up from `port`, and controllers or ZooKeeper from just past the last broker there can be.

        So adding a broker meets no controller, and sandboxes 100 ports apart do not meet. Each of `listeners` takes
        another hundred. None is any free port.
        """
        if self.port is None:
            return None
        if node == ZOOKEEPER:
            return self.port + MOST_BROKERS
        if listener == CONTROLLER:
            return self.port + MOST_BROKERS + self.voters.index(node)
        return self.port + 100 * [CLIENT, *self.listeners].index(listener) + node - 1

    def name_of(self, node: int) -> str:
        return "ZooKeeper" if node == ZOOKEEPER else f"{self.roles_of(node)[0]} {node}"

    def roles_of(self, node: int) -> list[str]:
        """As in Kafka's `process.roles`."""
        return [role for role, nodes in (("broker", self.brokers), ("controller", self.voters)) if node in nodes]

    def check(self) -> None:
        if not 1 <= len(self.racks) <= MOST_BROKERS:
            raise BadInput(f"A sandbox has 1 to {MOST_BROKERS} brokers, not {len(self.racks)}.")
        if self.controllers not in (1, 3, 5):
            raise BadInput(f"A sandbox has 1, 3 or 5 controllers, not {self.controllers}.")
        if self.zookeeper and (self.combined or self.controllers != 1):
            raise BadInput("A cluster with ZooKeeper has no controller nodes. Leave out --controllers and --combined.")
        if self.combined and self.controllers > len(self.racks):
            raise BadInput(f"{self.controllers} combined controllers need as many brokers. Name more in --racks.")
        if not 1 <= self.log_dirs <= MOST_LOG_DIRS:
            raise BadInput(f"A broker has 1 to {MOST_LOG_DIRS} log dirs, not {self.log_dirs}.")
        if self.port is not None and not 1024 <= self.port <= LAST_PORT:
            raise BadInput(f"Ports must lie between 1024 and {LAST_PORT}, so {self.port} cannot be the first.")
        if self.version is not None:
            check_version(self.version)


def check_version(version: str) -> None:
    if not re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}", version):
        raise BadInput(f"{version!r} is not a Kafka version. Give all three numbers, as in 3.9.2.")
