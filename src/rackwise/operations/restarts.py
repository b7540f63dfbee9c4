"""How nodes are to be restarted, which `roll` and `reconfigure` share: the options, and the driver that they name."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from rackwise.batching.batches import Condition, broker_count, default_cap
from rackwise.control.apply.state import ELECTIONS_A_SECOND
from rackwise.control.roll import RollOptions
from rackwise.drivers.interface import Driver
from rackwise.drivers.places import Places
from rackwise.model import words
from rackwise.model.action import Event, Notice
from rackwise.model.errors import BadInput, RackwiseError, Unfinished
from rackwise.model.moves import Limits, Throttle
from rackwise.model.nodes import Recovery
from rackwise.model.policy import Policy
from rackwise.model.release import Release
from rackwise.model.snapshot import Snapshot
from rackwise.operations.runnable import Tell
from rackwise.operations.session import Session

IDENTITY_SECONDS = 15
WARM_UP_SECONDS = 30.0
Files = Mapping[int, Mapping[str, str | None]]  # by node, the properties that it must come back with
NodeCommand = str | Callable[[int], object]  # for a shell, or a function that is given the node's id


class CommandOutput(Event, frozen=True):
    """A line that a restart command or a hook has printed. It is told from that command's own thread."""

    line: str


@dataclass(frozen=True, kw_only=True)
class Restarts:
    """Each field is the flag of that name; `patience` is --timeout."""

    nodes: tuple[int, ...] | None = None
    max_batch: Callable[[int], int] | None = None  # from the number of brokers
    condition: Condition = "disjoint"
    no_canary: bool = False
    force_nodes: tuple[int, ...] = ()
    accept_unavailable: tuple[str, ...] = ()
    restart: NodeCommand | None = None
    sandbox: str | None = None
    kubernetes: str | None = None
    namespace: str | None = None
    node_offset: int = 0
    node_label: str | None = None
    before: NodeCommand | None = None
    after: NodeCommand | None = None
    identity: NodeCommand | None = None
    hosts: str | None = None
    state_url: str | None = None
    pause: float = 0
    patience: float = 600
    restarted: tuple[int, ...] = ()
    not_restarted: tuple[int, ...] = ()
    relocate: tuple[str, ...] = ()
    throttle: Throttle | None = Limits().throttle
    max_disk: float = Limits().max_disk
    drain_leaders: bool = False
    warm_up: float | None = None
    per_second: int = ELECTIONS_A_SECOND
    to_version: Release | None = None  # for `roll` alone

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.restart, self.sandbox, self.kubernetes)) > 1:
            raise BadInput("Give only one of --restart, --sandbox and --kubernetes.")
        if self.kubernetes is None and (self.namespace or self.node_offset or self.node_label):
            raise BadInput("--namespace, --node-offset and --node-label go with --kubernetes.")
        if both := set(self.restarted) & set(self.not_restarted):
            raise BadInput(f"--restarted and --not-restarted both name {words.named('node', both)}. Choose one.")
        if self.warm_up is not None and not self.drain_leaders:
            raise BadInput("--warm-up goes with --drain-leaders.")

    def options(
        self, snapshot: Snapshot, canary: bool, expected: Files, policy: Callable[[], Policy | None]
    ) -> RollOptions:
        """The policy is read only if something is to move."""
        return RollOptions(
            cap=self.max_batch(broker_count(snapshot)) if self.max_batch else default_cap(snapshot),
            condition=self.condition,
            canary=canary and not self.no_canary,
            force_nodes=frozenset(self.force_nodes),
            accept_unavailable=self.accept_unavailable,
            pause=self.pause,
            patience=self.patience,
            expected=expected,
            relocate=self.relocate,
            limits=Limits(throttle=self.throttle, max_disk=self.max_disk, patience=self.patience),
            drain_leaders=self.drain_leaders,
            warm_up=WARM_UP_SECONDS if self.drain_leaders and self.warm_up is None else self.warm_up or 0,
            per_second=self.per_second,
            policy=policy() if self.relocate or self.drain_leaders else None,
        )

    def require_extras(self, rehearsal: bool) -> None:
        """A command asks this before it connects."""
        if self.kubernetes is not None and not rehearsal and find_spec("lightkube") is None:
            raise BadInput("--kubernetes needs an extra: pip install 'rackwise[kubernetes]'")

    def pods(self, session: Session) -> Driver | None:
        """The Kubernetes driver, which also says which nodes there are to roll."""
        if self.kubernetes is None or session.rehearsal:
            return None
        self.require_extras(session.rehearsal)
        from rackwise.drivers.kubernetes import KubernetesDriver

        return KubernetesDriver(self.kubernetes, self.namespace, self.node_offset, self.node_label)

    def driver(
        self,
        session: Session,
        snapshot: Snapshot,
        nodes: Collection[int],
        pods: Driver | None,
        files: Files,
        tell: Tell,
    ) -> Driver:
        """Everything that could be wrong with a command is found here, before any node is touched."""
        from rackwise.cluster.simulated import SimulatedCluster
        from rackwise.drivers.command import CommandDriver
        from rackwise.drivers.extras import WithExtras
        from rackwise.drivers.simulated import SimulatedDriver
        from rackwise.formats.hosts import read_hosts

        if isinstance(session.cluster, SimulatedCluster):
            return SimulatedDriver(session.cluster, files, self.to_version)
        places = Places(snapshot, read_hosts(self.hosts) if self.hosts else {})
        given = {"restart": self.restart, "before": self.before, "after": self.after, "identity": self.identity}
        calls = {name: _call(name, each, places, nodes, tell) for name, each in given.items() if each is not None}
        identity: Callable[[int], str] | None = calls.get("identity")
        if pods is None and not nodes and self.sandbox is None:
            pods = CommandDriver(_no_restart, places, frozenset())
        elif pods is None and "restart" in calls:
            pods = CommandDriver(calls["restart"], places, frozenset(nodes))
        elif pods is None:
            restart, sandbox_identity = self._sandbox(snapshot, nodes, files, tell)
            pods, identity = CommandDriver(restart, places, frozenset()), identity or sandbox_identity
        hooks = {name: call for name, call in calls.items() if name in ("before", "after")}
        recovery = _recovery(self.state_url, places, snapshot, nodes, tell) if self.state_url else None
        vouched = dict.fromkeys(self.restarted, True) | dict.fromkeys(self.not_restarted, False)
        return WithExtras(pods, places, hooks, identity, recovery, vouched)

    def _sandbox(
        self, snapshot: Snapshot, nodes: Collection[int], files: Files, tell: Tell
    ) -> tuple[Callable[[int], None], Callable[[int], str]]:
        from rackwise.sandbox import Sandbox, default_folder, full_version

        if self.sandbox is None:
            raise BadInput(
                f"Say how to restart {words.named('node', nodes)}: --restart CMD, --kubernetes or --sandbox."
            )
        sandbox = Sandbox(self.sandbox or default_folder())
        if not {f"{b.host}:{b.port}" for b in snapshot.brokers} & set(sandbox.bootstrap.split(",")):
            raise BadInput(f"The sandbox in {sandbox.folder} is not this cluster. Its address is {sandbox.bootstrap}.")

        version = full_version(self.to_version) if self.to_version else None

        def restart(node: int) -> None:
            if version:
                sandbox.install(node, version, lambda line: tell(CommandOutput(line)))
            sandbox.configure(node, files.get(node, {}))
            sandbox.restart(node, wait=False)

        return restart, lambda node: str(sandbox.pid(node) or "")


def _no_restart(node: int) -> None:
    """For a run that only waits, and puts things back."""
    raise Unfinished(f"this run was not told how to restart node {node}")


def _call(name: str, given: NodeCommand, places: Places, nodes: Collection[int], tell: Tell) -> Callable[[int], Any]:
    from rackwise.drivers.shell import ShellCommand

    if not isinstance(given, str):
        return partial(_call_function, given)
    if name == "identity":
        command = ShellCommand(f"--{name}", given, places, None)
        command.check(nodes)
        return partial(command.run, seconds=IDENTITY_SECONDS)

    def show(*lines: str) -> None:
        for line in lines:
            tell(CommandOutput(line))

    command = ShellCommand(f"--{name}", given, places, show)
    command.check(nodes)
    return command.run


def _call_function(function: Callable[[int], object], node: int) -> str:
    """A program's function fails by raising anything. What it returns matters only as an identity."""
    try:
        answer = function(node)
    except RackwiseError as error:
        raise Unfinished(str(error)) from error
    except BaseException as error:  # on this thread even a SystemExit is the function's own doing
        raise Unfinished(f"it raised {type(error).__name__}: {error}") from error
    return "" if answer is None else str(answer)


def _recovery(
    url: str, places: Places, snapshot: Snapshot, nodes: Collection[int], tell: Tell
) -> Callable[[int], Recovery | None]:
    """The URL is tried on brokers that serve, since only there does silence show that it is wrong."""
    from rackwise.drivers.state_url import StateUrl

    state, serving = StateUrl(url, places), sorted(snapshot.broker.keys() - snapshot.down)
    tried = [node for node in serving if node in nodes]
    if not tried and not snapshot.down.isdisjoint(nodes):
        tried = serving
    if silent := state.without_state(tried):
        fault = f"--state-url gives no broker state for {words.named('node', silent)}."
        if silent == tried:
            raise BadInput(f"{fault} Check the address, and export the BrokerState bean there.")
        tell(Notice(f"{fault} Log recovery cannot be followed there."))
    return state.recovery
