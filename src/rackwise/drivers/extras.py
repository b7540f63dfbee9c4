"""What any driver can be given: hooks, a command that tells a node's identity, and a URL that tells its state."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from msgspec.structs import replace

from rackwise.drivers.interface import Driver
from rackwise.drivers.jobs import Jobs
from rackwise.drivers.places import Places
from rackwise.model.action import NodeAction
from rackwise.model.admin import Rejection
from rackwise.model.errors import Unfinished
from rackwise.model.nodes import Follow, NodeReport, Recovery, Restart, RunHook
from rackwise.model.snapshot import Snapshot


@dataclass
class WithExtras:
    driver: Driver
    places: Places
    hooks: Mapping[str, Callable[[int], object]] = field(default_factory=dict)
    identity: Callable[[int], str] | None = None
    recovery: Callable[[int], Recovery | None] | None = None
    vouched: Mapping[int, bool] = field(default_factory=dict)
    _jobs: Jobs = field(default_factory=Jobs)
    _followed: tuple[int, ...] = ()

    def observe(self, snapshot: Snapshot | None) -> Mapping[int, NodeReport]:
        self.places.learn(snapshot)
        reports = dict(self.driver.observe(snapshot))
        for node, job in dict(self._jobs.last).items():
            reports[node] = replace(reports.get(node, NodeReport()), job=job)
        for node, restarted in self.vouched.items():
            reports[node] = replace(reports.get(node, NodeReport()), vouched=restarted)
        # A broker that recovers its logs is not serving, so only those that are down or being restarted are asked.
        asked = sorted({*self._followed, *(snapshot.down if snapshot and self.recovery else ())})
        with ThreadPoolExecutor(16) as pool:
            completed = pool.map(lambda node: self._ask(node, reports.get(node, NodeReport())), asked)
            return reports | dict(zip(asked, completed, strict=True))

    def perform(self, action: NodeAction) -> Mapping[int, Rejection]:
        if isinstance(action, Follow):
            self._followed = action.nodes
        elif isinstance(action, RunHook) and action.hook in self.hooks:
            for node in action.nodes:
                self._jobs.start(node, action.hook, self.hooks[action.hook])
        elif isinstance(action, Restart):
            for node in action.nodes:
                self._jobs.last.pop(node, None)
        return self.driver.perform(action)

    def close(self) -> None:
        self.driver.close()

    def _ask(self, node: int, report: NodeReport) -> NodeReport:
        if self.recovery:
            try:
                report = replace(report, recovery=self.recovery(node))
            except Unfinished as error:
                report = replace(report, recovery_unknown=str(error))
        if self.identity is None or node not in self._followed:
            return report
        try:
            answer = self.identity(node)
        except Unfinished as error:
            return replace(report, identity=None, identity_failure=str(error))
        return replace(report, identity=answer or None, identity_failure=None if answer else "it printed nothing")
