"""A sandbox from `up` to `down`. All that is known of it is in its folder, so any process can carry on with it."""

import fcntl
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from rackwise.formats.files import FilePath, write_whole
from rackwise.formats.properties import read_properties
from rackwise.model import words
from rackwise.model.errors import BadInput, Unfinished
from rackwise.sandbox import network
from rackwise.sandbox.distribution import Distribution, find_distribution
from rackwise.sandbox.jvm import Jvm
from rackwise.sandbox.layout import CLIENT, CONTROLLER, HOST, ZOOKEEPER, Layout, check_version
from rackwise.sandbox.ports import with_ports
from rackwise.sandbox.process import Process
from rackwise.sandbox.record import RECORD, Record, check_unused, create_folder, read_record, write_record
from rackwise.sandbox.settings import as_properties, fill, settings_of
from rackwise.sandbox.storage import format_node, new_id
from rackwise.sandbox.tether import Tether
from rackwise.sandbox.tools import main_class_of

START_SECONDS = 300
STOP_SECONDS = 60  # then a node is killed: with no quorum to answer it, a controlled shutdown waits for minutes
RELEASE_SECONDS = 5  # a node that has just ended may hold its ports a moment longer


class Sandbox:
    """`Sandbox(folder)` is the sandbox already there; `Sandbox.up` makes one. Leaving a `with` block takes it down."""

    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder).absolute()
        self._tether: Tether | None = None
        self._record = read_record(self.folder)
        self._jvm = Jvm(self._record.distribution)

    @classmethod
    def up(
        cls,
        folder: FilePath,
        layout: Layout,
        *,
        outlive: bool = False,
        progress: Callable[[str], None] = lambda line: None,
    ) -> Self:
        """Start a cluster in a new or empty folder. It ends with this process, unless it is to `outlive` it."""
        layout.check()
        folder = Path(folder).absolute()
        check_unused(folder)
        with_ports(layout, {})  # a port in use is told before anything is fetched, which may take minutes
        distribution = find_distribution(layout.version, layout.zookeeper, progress)
        Jvm(distribution).build_archive(progress)
        create_folder(folder, Record(layout, distribution, new_id(), with_ports(layout, {})))
        sandbox = cls(folder)
        try:
            sandbox._tether = Tether(folder)
            progress(f"Starting {words.count(len(layout.racks), 'broker')} of Kafka {distribution.version}.")
            for node in layout.processes:
                sandbox._create(node)
            sandbox.start()
        except BaseException:
            sandbox._remove()
            raise
        if outlive:
            sandbox._untether()
        return sandbox

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    @property
    def layout(self) -> Layout:
        return self._record.layout

    @property
    def version(self) -> str:
        """The one that the sandbox was made with. See `version_of` for a node that may have been upgraded."""
        return self._record.distribution.version

    def version_of(self, node: int) -> str:
        """The version of Kafka that the node runs, or ran when it was last started."""
        self._chosen([node])
        return read_record(self.folder).started_on.get(node, self.version)

    def installed_on(self, node: int) -> str:
        """The version of Kafka that the node will run from its next start."""
        self._chosen([node])
        record = read_record(self.folder)
        return record.installed.get(node, record.distribution).version

    @property
    def brokers(self) -> tuple[int, ...]:
        return self.layout.brokers

    @property
    def controllers(self) -> tuple[int, ...]:
        return self.layout.voters

    @property
    def nodes(self) -> tuple[int, ...]:
        return tuple(sorted({*self.brokers, *self.controllers}))

    @property
    def bootstrap(self) -> str:
        return ",".join(map(self.address, self.brokers))

    @property
    def zookeeper(self) -> str | None:
        return self.address(ZOOKEEPER) if self.layout.zookeeper else None

    def address(self, node: int, listener: str | None = None) -> str:
        """Where clients reach a broker, or where a dedicated controller listens."""
        return f"{HOST}:{self._record.ports[node][listener or self.layout.listeners_of(node)[0]]}"

    def pid(self, node: int) -> int | None:
        return self._process(node).pid()

    def log_file(self, node: int) -> Path:
        return self._process(node).log

    def settings_file(self, node: int) -> Path:
        """Written once, and read by the node each time that it starts."""
        return self._process(node).folder / "server.properties"

    def log_dirs(self, node: int) -> list[Path]:
        return [Path(path) for path in read_properties(self.settings_file(node))["log.dirs"].split(",")]

    def configure(self, node: int, changes: Mapping[str, str | None]) -> None:
        """Edit a node's settings for its next start. None takes a setting out."""
        merged = {**read_properties(self.settings_file(node)), **changes}
        kept = {key: value for key, value in merged.items() if value is not None}
        write_whole(self.settings_file(node), as_properties(kept).encode())

    def install(self, node: int, version: str, progress: Callable[[str], None] = lambda line: None) -> None:
        """Give a node another version of Kafka, which it runs from its next start. The jars are fetched if need be."""
        self._chosen([node])
        check_version(version)
        if node == ZOOKEEPER:
            raise BadInput(f"Node {ZOOKEEPER} is ZooKeeper, which has no version of Kafka. Name a broker.")
        distribution = find_distribution(version, self.layout.zookeeper, progress)
        with self._locked():
            self._save(replace(self._record, installed={**self._record.installed, node: distribution}))

    def serves(self, node: int) -> bool:
        ports = self._record.ports[node]
        if self.pid(node) is None:
            return False
        if node == ZOOKEEPER:
            return "Mode:" in network.ask_zookeeper(ports[CLIENT], "srvr")
        if node in self.brokers:
            return node in (network.brokers_seen_by(ports[CLIENT]) or ())
        return network.controller_answers(ports[CONTROLLER])

    def has_quorum(self) -> bool:
        """Whether enough controllers run, or ZooKeeper does, for a broker to join."""
        deciding = self.controllers or (ZOOKEEPER,)
        return 2 * sum(self.pid(node) is not None for node in deciding) > len(deciding)

    def start(self, *nodes: int, wait: bool = True) -> None:
        """Start these nodes, or all, and wait until every broker knows them. Brokers cannot join without a quorum."""
        chosen = self._chosen(nodes)
        for node in chosen:
            self._check_ports(node)
        if ZOOKEEPER in chosen:
            self._launch(ZOOKEEPER)
            self._wait_until_serving([ZOOKEEPER])
        for node in sorted(chosen, key=lambda node: node not in self.controllers):
            self._launch(node)
        if wait:
            self._wait_until_serving(
                chosen if self.has_quorum() else [node for node in chosen if node not in self.brokers]
            )

    def stop(self, *nodes: int) -> None:
        """Shut these nodes down, or all, in an orderly way: first the brokers, which need the controllers for that."""
        chosen = self._chosen(nodes)
        brokers = [node for node in chosen if node in self.brokers and node not in self.controllers]
        for group in (brokers, [node for node in chosen if node not in brokers]):
            if not self._signal_and_wait(group, signal.SIGTERM):
                self.kill(*group)

    def kill(self, *nodes: int) -> None:
        """Crash these nodes, or all. The cluster notices when their sessions run out."""
        chosen = self._chosen(nodes)
        if not self._signal_and_wait(chosen, signal.SIGKILL):
            raise Unfinished(f"SIGKILL did not end {words.named('node', filter(self.pid, chosen))} of the sandbox.")

    def restart(self, *nodes: int, wait: bool = True) -> None:
        self.stop(*nodes)
        self.start(*nodes, wait=wait)

    def add_brokers(self, *racks: str) -> tuple[int, ...]:
        """Start one more broker for each rack named, on the newest version installed, and return their ids."""
        with self._locked():
            known = len(self.brokers)
            layout = replace(self.layout, racks=(*self.layout.racks, *racks))
            layout.check()
            added = layout.brokers[known:]
            newest = max(map(self._distribution_of, self.nodes), key=lambda each: each.numbers)
            self._record = replace(
                self._record,
                layout=layout,
                ports=with_ports(layout, self._record.ports),
                installed={**self._record.installed, **dict.fromkeys(added, newest)},
            )
            for node in added:
                self._create(node)
            self._save(self._record)
        if added:
            self.start(*added)
        return added

    def down(self) -> None:
        """End every node and delete the sandbox with its data."""
        with suppress(OSError, Unfinished, BadInput):  # a quicker next start is not worth a failure here
            self._jvm.save_class_list(self.folder.glob("*/classes.txt"))
        self._remove()

    def tool_command(self, tool: str, *arguments: str) -> list[str]:
        """The command line of one of Kafka's own tools, given as `kafka-topics` or as a class name."""
        return self._jvm.command(main_class_of(tool, self._record.distribution), *arguments)

    def tool(self, tool: str, *arguments: FilePath) -> subprocess.CompletedProcess[str]:
        command = self.tool_command(tool, *(os.fspath(each) for each in arguments))
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    def _save(self, record: Record) -> None:
        self._record = record
        write_record(self.folder, record)

    def _distribution_of(self, node: int) -> Distribution:
        return self._record.installed.get(node, self._record.distribution)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Lock out other processes that start, add or remove nodes, and read the record again for their changes."""
        read_record(self.folder)
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            self._record = read_record(self.folder)
            yield
        finally:
            os.close(folder)

    def _chosen(self, nodes: Sequence[int]) -> Sequence[int]:
        if unknown := set(nodes) - set(self.layout.processes):
            known = words.ids(self.layout.processes)
            raise BadInput(f"The sandbox has no {words.named('node', unknown)}. Its nodes are {known}.")
        return nodes or self.layout.processes

    def _process(self, node: int) -> Process:
        self._chosen([node])
        return Process(self.folder / str(node))

    def _create(self, node: int) -> None:
        folder = self._process(node).folder
        folder.mkdir(exist_ok=True)
        settings = settings_of(self.layout, self._record.ports, node, folder)
        self.settings_file(node).write_text(as_properties(settings))
        if not self.layout.zookeeper:
            paths = [*settings.get("metadata.log.dir", "").split(","), *settings["log.dirs"].split(",")]
            log_dirs = [folder / path for path in paths if path]
            format_node(self._jvm, self._record.cluster_id, node, log_dirs, voter=node in self.controllers)

    def _check_ports(self, node: int) -> None:
        """Another program may have taken one while the node was stopped."""

        def in_use() -> list[int]:
            ports = self._record.ports[node].values()
            return [] if self.pid(node) else [port for port in ports if not network.is_free(port)]

        if not _wait(lambda: not in_use(), RELEASE_SECONDS) and (ports := in_use()):
            name = self.layout.name_of(node)
            raise BadInput(f"Port {ports[0]}, which {name} listens on, is in use. Free it, and start the node again.")

    def _launch(self, node: int) -> None:
        process = self._process(node)
        if process.pid() is None and self.layout.zookeeper and node != ZOOKEEPER:
            # A broker exits if it finds the registration that it held before a crash.
            port = self._record.ports[ZOOKEEPER][CLIENT]
            _wait(lambda: f"/brokers/ids/{node}" not in network.ask_zookeeper(port, "dump").split(), STOP_SECONDS)
        with self._locked():
            if process.pid() is None:
                process.launch(self._command(node))
                if (version := self._distribution_of(node).version) != self.version_of(node):
                    self._save(replace(self._record, started_on={**self._record.started_on, node: version}))

    def _command(self, node: int) -> list[str]:
        folder, distribution = self._process(node).folder, self._distribution_of(node)
        flags = [fill(flag, node, folder) for flag in self.layout.jvm_flags if node != ZOOKEEPER]
        first = distribution == self._jvm.distribution  # `down` keeps a list of classes for that version alone
        return (self._jvm if first else Jvm(distribution)).command(
            "org.apache.zookeeper.server.ZooKeeperServerMain" if node == ZOOKEEPER else "kafka.Kafka",
            str(self.settings_file(node)),
            log_level="info",
            flags=[*(self._jvm.class_list_flags(folder / "classes.txt") if first else ()), *flags],
            classpath=self.layout.classpath,
        )

    def _wait_until_serving(self, nodes: Collection[int]) -> None:
        waiting = set(nodes)
        joining = waiting.intersection(self.brokers)

        def ready() -> bool:
            for node in nodes:
                if self.pid(node) is None:
                    raise Unfinished(
                        f"Node {node} of the sandbox ended as it started: {self._process(node).last_error()}"
                    )
            while waiting and self.serves(min(waiting)):
                waiting.remove(min(waiting))
            views = (network.brokers_seen_by(self._record.ports[b][CLIENT]) for b in self.brokers if self.pid(b))
            return not waiting and (not joining or all(view is None or joining <= view for view in views))

        if not _wait(ready, START_SECONDS):
            late = min(waiting or joining)
            raise Unfinished(
                f"Node {late} of the sandbox did not join within {words.duration(START_SECONDS)}. "
                f"The last that it said: {self._process(late).last_error()}"
            )

    def _signal_and_wait(self, nodes: Collection[int], number: int) -> bool:
        for node in nodes:
            self._process(node).signal(number)
            self._process(node).signal(signal.SIGCONT)  # a paused node cannot shut down
        return _wait(lambda: not any(map(self.pid, nodes)), STOP_SECONDS)

    def _remove(self) -> None:
        if (self.folder / RECORD).exists():
            with self._locked():
                self.kill()
                for node in self.layout.processes:
                    shutil.rmtree(self._process(node).folder, ignore_errors=True)
                (self.folder / RECORD).unlink()
            with suppress(OSError):  # what somebody else has put there stays
                self.folder.rmdir()
        self._untether()

    def _untether(self) -> None:
        if self._tether:
            self._tether.cut()
            self._tether = None


def _wait(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
