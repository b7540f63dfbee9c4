"""A session: one cluster, with its journal, its lease, and the signals that stop a run."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Any

from rackwise.cluster.interface import EVERYTHING, Cluster
from rackwise.control.lease import LeaseNeed
from rackwise.journal import Journal
from rackwise.model.action import Action, Look
from rackwise.model.admin import Scope
from rackwise.model.errors import Unfinished
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.nodes import NodeReport
from rackwise.model.observation import Observation
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Snapshot
from rackwise.operations import record_topic
from rackwise.operations.loop import Loop
from rackwise.operations.marks import with_marks
from rackwise.operations.runnable import Op, Ran, Runnable, Tell
from rackwise.operations.signals import catching_signals

COST = "only this machine can resume, undo or show the run, and what runs elsewhere have left set is unknown"


@dataclass
class Session:
    """It belongs to one thread, but for `signals`, to which any thread may append."""

    cluster: Cluster
    journal: Journal
    policy: Callable[[], Policy | None] = lambda: None  # read anew at each call
    lock: Callable[[str], AbstractContextManager[None]] = lambda _: nullcontext()  # on the local journal, by command
    rehearsal: bool = False
    rehearsed_from: Snapshot | None = None  # the simulated cluster at its start, if it may have had earlier runs
    local_by_choice: bool = False
    catches_signals: bool = False  # during a run; only a program of our own may ask for that
    signals: list[int] = field(default_factory=list)  # the first asks a run to stop safely, the second at once
    before_action: Callable[[Action], None] | None = None  # sees each write and change just before it is made
    waited_for: float | None = field(default=None, init=False)  # the time of a ledger that has had its whole wait
    _reserved: ExitStack | None = field(default=None, init=False)
    _warned: str | None = field(default=None, init=False)

    def run(self, runnable: Runnable[Op], tell: Tell) -> Ran[Op]:
        """Run an operation to its end. An ending short of the goal is returned; what is raised was not foreseen."""
        with ExitStack() as stack:
            if runnable.lease is not LeaseNeed.NONE:
                stack.enter_context(self.reserved(runnable.command))
            if self.catches_signals:
                stack.enter_context(catching_signals(self.signals))
            if runnable.driver:
                stack.callback(runnable.driver.close)
            return Loop(self, runnable, tell).run()

    def reserved(self, command: str) -> AbstractContextManager[object]:
        """Keep this user's other commands out. A command does so before it asks, so that it does not ask in vain."""
        if self._reserved is not None:
            return nullcontext()
        stack = ExitStack()
        stack.enter_context(self.lock(command))
        stack.callback(setattr, self, "_reserved", None)
        self._reserved = stack
        return stack

    def snapshot(self, scope: Scope = EVERYTHING) -> Snapshot:
        """With the marks that the journal has last read."""
        return with_marks(self.cluster.snapshot(scope), self.journal)

    def observe(self, look: Look, nodes: Callable[[], Mapping[int, NodeReport]] = dict) -> Observation:
        facts: dict[str, Any] = {}
        try:
            facts["nodes"] = nodes()
            if look.configs:
                facts["configs"] = self.cluster.configs(look.configs, look.keys)
            if look.fetching:
                facts["fetching"] = self.cluster.fetching(look.fetching)
            if look.scope is not None:  # last, so that it is as fresh as can be when a step acts on it
                facts["snapshot"] = self.snapshot(look.scope)
        except Unfinished as error:
            facts = {"error": error, "nodes": facts.get("nodes", {})}
        if look.ledger:
            facts["ledger"] = self.journal.read(LEDGER, Ledger) or Ledger()
        return Observation(now=self.cluster.clock.now(), signals=tuple(self.signals), **facts)

    def sleep(self, seconds: float, signals_seen: int = 0) -> None:
        self.cluster.clock.sleep(seconds, until=lambda: len(self.signals) > signals_seen)

    def read_journal(self) -> None:
        """Before a change is prepared. What it shows must not rest on a record that the run then may not write."""
        if self.journal.claimed:  # it is being prepared once more, within its run
            return
        self.journal.read_afresh()
        if self.journal.cluster_record and not self.journal.failure:
            with self.journal.asking():
                record_topic.require_rights(self.cluster)

    @property
    def creates_record(self) -> bool:
        """Whether the next run would make the record's topic."""
        record = self.journal.cluster_record
        return record is not None and not record.exists and not self.journal.failure

    def record_notes(self, changes: bool = True) -> list[str]:
        """What to tell the operator beforehand: that a change will create the record, or what its lack costs."""
        if self.creates_record and changes:
            return [f"Going ahead also creates the topic {RECORD_TOPIC}, where runs are recorded for every machine."]
        warning = self.record_warning(self.journal.trouble)
        return [warning] if warning else []

    def record_warning(self, trouble: str | None) -> str | None:
        """Given once for as long as it holds."""
        if self.local_by_choice:
            kind, warning = "local", f"With --journal local, {COST}."
        elif self.journal.denied:
            kind, warning = "denied", f"Using the local journal alone, so {COST}: {self.journal.denied.rstrip('.')}."
        elif trouble:
            kind = "trouble"
            warning = f"{trouble} Until that mends, this goes on from the local journal and lowers no min ISR."
            if not (self.journal.claimed or (self.journal.cluster_record and self.journal.cluster_record.exists)):
                warning += " What runs elsewhere have left set is unknown."
        else:
            self._warned = None
            return None
        known, self._warned = self._warned == kind, kind
        return None if known else warning
