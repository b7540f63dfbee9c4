"""What can happen to a node from outside Kafka's protocol: it stops, dies, hangs, starts, lags or loses a disk."""

from collections.abc import Callable, Mapping

from msgspec import structs

from rackwise.cluster.simulated.clock import VirtualClock
from rackwise.cluster.simulated.configs import ConfigStore
from rackwise.cluster.simulated.partitions import join_isr, leave_isr, recover_leader
from rackwise.cluster.simulated.quorum import Controllers
from rackwise.cluster.simulated.software import Software
from rackwise.cluster.simulated.state import Node, Phase, State
from rackwise.model.admin import Cause, Rejection
from rackwise.model.release import Release
from rackwise.model.snapshot import Broker, PartitionId


class Machines:
    def __init__(
        self,
        state: State,
        clock: VirtualClock,
        configs: ConfigStore,
        controllers: Controllers,
        settle: Callable[[], None],
    ) -> None:
        self._state, self._clock, self._configs, self._controllers = state, clock, configs, controllers
        self._settle = settle
        self._fenced_at: dict[int, float] = {}

    def phase(self, node: int) -> Phase:
        return self._state.nodes[node].phase

    def starts(self, node: int) -> int:
        return self._state.nodes[node].starts

    def add(self, broker: Broker) -> None:
        self._state.add_broker(broker, broker.alive is not False)
        self._configs.forget(broker.id)
        self._settle()

    def stop(self, node: int) -> None:
        """A controlled shutdown: the node hands over what it leads, and leaves at once."""
        if self.phase(node) in ("up", "hung"):
            self._fence(self._state.nodes[node])
        self._halt(node, noticed_after=0.0)

    def kill(self, node: int) -> None:
        """The cluster goes on listing the broker, in sync, until its session times out."""
        if self.phase(node) in ("up", "hung"):
            self._state.nodes[node].killed = True
            timeout = self._state.physics.session_timeout
            self._fenced_at[node] = self._clock.now() + timeout
            self._clock.after(timeout, lambda: self._fence(self._state.nodes[node]))
        self._halt(node, noticed_after=2.0)

    def hang(self, node: int, seconds: float) -> None:
        """It answers nobody for so long, and is fenced if that outlasts its session. The same process then goes on."""
        machine, timeout = self._state.nodes[node], self._state.physics.session_timeout
        if machine.phase != "up":
            return
        if seconds > timeout:
            self._in_this_life(machine, timeout, lambda: self._fence(machine))
        self._in_this_life(machine, seconds, lambda: self._serve(machine))
        self._in_this_life(machine, seconds, lambda: self.heal(node))
        machine.phase = "hung"
        self._controllers.lose(node, noticed_after=2.0)
        self._settle()

    def start(self, node: int, recovery: float = 0.0, catch_up: float | None = None) -> None:
        """It spends `recovery` seconds on its logs before it serves, and `catch_up` more before it is in sync."""
        machine, physics = self._state.nodes[node], self._state.physics
        if machine.phase != "down":
            return
        software = machine.installed or machine.software
        if not all(software.supports(name, level) for name, level in self._state.finalized.items()):
            return  # Kafka exits when it cannot run at the cluster's levels
        machine.software, machine.installed = software, None
        machine.phase, machine.registered = "starting", True
        machine.starts += 1
        machine.wished.clear()
        self._configs.restart(node)
        # A broker cannot register again while its last session lasts.
        serving = max(physics.startup + recovery, self._fenced_at.get(node, 0.0) - self._clock.now() + 0.001)
        self._in_this_life(machine, serving, lambda: self._serve(machine))
        in_sync = serving + (physics.catch_up if catch_up is None else catch_up)
        self._in_this_life(machine, in_sync, lambda: self.heal(node))
        self._state.touch()
        self._settle()

    def restart(self, node: int, recovery: float = 0.0, catch_up: float | None = None) -> None:
        self.stop(node)
        self.start(node, recovery, catch_up)

    def install(self, node: int, release: Release) -> None:
        """Give the node another release of Kafka, which it runs from its next start."""
        self._state.nodes[node].installed = Software.of(release)

    def edit_properties(self, node: int, properties: Mapping[str, str]) -> None:
        """Change the node's properties file, which it reads when it next starts."""
        self._configs.files[node].update(properties)

    def edit_root_level(self, node: int, level: str) -> None:
        """Change the node's log4j file, which it reads when it next starts or reloads it."""
        self._configs.root_levels[node] = level

    def reload_logging(self, node: int) -> None:
        """log4j reads its file again, which erases every level that was set through Kafka. Nothing restarts."""
        self._configs.reload_logging(node)

    def wedge(self, node: int, partition: PartitionId | None = None) -> None:
        """The node stops following, for one partition or for all and the quorum, until it is healed or restarted."""
        for pid in [partition] if partition else self._state.hosted[node]:
            if self._state[pid].leader != node:
                leave_isr(self._state, pid, node)
                self._state.copying.pop((pid, node), None)
        if partition is None and node != self._controllers.active:
            self._controllers.lose(node)
        self._state.touch()
        self._settle()

    def heal(self, node: int) -> None:
        """Whatever is behind on the node fetches again."""
        state = self._state
        if self.phase(node) != "up":
            return
        self._controllers.regain(node)
        for pid in list(state.hosted[node]):
            partition = state[pid]
            if (pid, node) in state.behind and node not in partition.offline:
                state.copying[pid, node] = None
                if partition.leader is not None and state.behind[pid, node] >= (partition.size or 0):
                    join_isr(state, pid, node)
        self._settle()

    def fail_log_dir(self, broker: int, path: str) -> None:
        state, node = self._state, self._state.nodes[broker]
        node.dirs[path] = structs.replace(node.dirs[path], failed=True)
        for pid in [pid for pid, future in node.future.items() if future.path == path]:
            node.drop_future(pid)
        for pid in state.hosted[broker]:
            if state.log_dir(pid, broker) == path:
                leave_isr(state, pid, broker)
                state.copying.pop((pid, broker), None)
                state.update(pid, offline=(*state[pid].offline, broker))
        self._settle()

    def mend_log_dir(self, broker: int, path: str) -> None:
        """A failed log dir works again, with the replicas that it had."""
        state, node = self._state, self._state.nodes[broker]
        node.dirs[path] = structs.replace(node.dirs[path], failed=False)
        for pid in state.hosted[broker]:
            if broker in state[pid].offline and state.log_dir(pid, broker) == path:
                state.update(pid, offline=tuple(b for b in state[pid].offline if b != broker))
                recover_leader(state, pid)
        self.heal(broker)

    def pull_log_dir(self, broker: int, path: str) -> None:
        """An empty log dir is taken out of the properties of a broker that is down."""
        node = self._state.nodes[broker]
        assert node.phase == "down"
        assert not node.logs[path]
        del node.dirs[path]

    def wipe(self, broker: int) -> None:
        """A broker that is down gets empty disks."""
        state = self._state
        assert state.nodes[broker].phase == "down"
        state.nodes[broker].killed = True  # nothing shows that it had stopped cleanly
        for pid in state.hosted[broker]:
            state.write(pid, broker, -state.held(pid, broker))
            state.behind[pid, broker] = 0

    def unregister(self, broker: int) -> Rejection | None:
        """It leaves the ISRs, and stays in the replica lists. Its configs stay too."""
        node = self._state.nodes.get(broker)
        if node is None or node.broker is None or not node.registered or self._state.zookeeper:
            return Rejection(Cause.MISSING, f"broker {broker} is not registered")
        node.registered = False
        self._fence(node)
        self._settle()
        return None

    def fill(self, broker: int, path: str, amount: int) -> None:
        """Something other than Kafka writes to a log dir's disk, or with a negative amount frees some."""
        self._state.nodes[broker].write(path, amount)

    def cordon(self, broker: int, cordoned: bool = True) -> None:
        self._state.nodes[broker].cordon(["*"] if cordoned else [])

    def make_controller(self, node: int) -> None:
        self._controllers.hand_to(node)
        self._settle()

    def _halt(self, node: int, noticed_after: float) -> None:
        self._state.nodes[node].phase = "down"
        self._controllers.lose(node, noticed_after)
        self._settle()

    def _fence(self, node: Node) -> None:
        node.listed = False
        for pid in self._state.hosted[node.id]:
            leave_isr(self._state, pid, node.id)
            if node.id not in self._state[pid].adding:
                self._state.copying.pop((pid, node.id), None)
        self._state.touch()

    def _serve(self, node: Node) -> None:
        state = self._state
        node.phase, node.listed = "up", True
        for pid in list(state.hosted[node.id]):
            if node.killed and node.id in state[pid].elr:  # it may have lost what it had not flushed
                state.update(pid, elr=tuple(b for b in state[pid].elr if b != node.id))
            recover_leader(state, pid)
        node.killed = False
        state.touch()

    def _in_this_life(self, node: Node, seconds: float, event: Callable[[], None]) -> None:
        life = node.starts
        self._clock.after(seconds, lambda: event() if node.starts == life and node.phase != "down" else None)
