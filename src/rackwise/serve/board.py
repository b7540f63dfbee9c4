"""What the watcher of one cluster has last seen. Its thread writes here, and the server's threads read."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from rackwise.control.outlook import Outlook
from rackwise.control.watch.activity import Activity
from rackwise.control.watch.deciding import LeftSet, Looked, Repaired
from rackwise.control.watch.preview import Preview
from rackwise.model.action import Event, Notice
from rackwise.model.errors import RackwiseError
from rackwise.model.policy import Policy
from rackwise.policy.rulebook import Rulebook
from rackwise.report.leftovers import left_set

STALE_AFTER = 3  # intervals, and a minute for a look that hangs


@dataclass
class Board:
    name: str
    interval: float
    read_policy: Callable[[], Policy | None]
    log: Callable[[str], None]
    clock: Callable[[], float] = time.monotonic
    policy: Policy | None = None
    policy_error: str | None = None
    last: Outlook | None = None
    activity: Activity | None = None
    preview: Preview | None = None
    error: str | None = "The cluster has not been looked at yet."
    failed_looks: int = 0
    repairs: Counter[str] = field(default_factory=Counter)
    moves: int = 0

    def __post_init__(self) -> None:
        self.policy = self.read_policy()
        self._good_at = self._alive_at = self.clock()

    @property
    def age(self) -> float:
        """Of the last good look; before the first, the time since the start."""
        return self.clock() - self._good_at

    @property
    def fresh(self) -> Outlook | None:
        return None if self.error or self.age > STALE_AFTER * self.interval + 60 else self.last

    @property
    def running(self) -> bool:
        return self.clock() - self._alive_at <= STALE_AFTER * self.interval + 300

    def reload(self) -> Policy | None:
        """Take the policy file as it is now, unless it is broken or does not fit the cluster."""
        self._alive_at = self.clock()
        try:
            policy = self.read_policy()
            if policy is not None and policy != self.policy:
                if self.last:
                    Rulebook(self.last.snapshot, policy)
                self.log(f"{self.name}: Reloaded {policy.file}.")
            self.policy, self.policy_error = policy, None
        except RackwiseError as error:
            if str(error) != self.policy_error:
                self.log(f"{self.name}: Keeping the last good policy. {error}")
            self.policy_error = str(error)
        return self.policy

    def tell(self, event: Event) -> None:
        match event:
            case Looked(outlook=None, error=error):
                if error != self.error:
                    self.log(f"{self.name}: Stale. {error}")
                self.error, self.failed_looks = error or "No answer.", self.failed_looks + 1
            case Looked(outlook=Outlook() as found, activity=activity):
                self.activity = activity
                counts = found.verdict.errors, found.verdict.warnings
                if self.error or not self.last or counts != (self.last.verdict.errors, self.last.verdict.warnings):
                    self.log(f"{self.name}: Violations: {counts[0]:,}. Warnings: {counts[1]:,}.")
                self.last, self.error, self._good_at = found, None, self.clock()
            case Preview(lines=lines):
                if self.preview is None or lines != self.preview.lines:
                    for line in lines:
                        self.log(f"{self.name}: {line}")
                self.preview = event
            case Repaired(outcome, moves):
                self.repairs[outcome] += 1
                self.moves += moves
            case LeftSet(ledger):
                self.log(f"{self.name}: {' '.join(left_set(ledger))} Any `watch --remediate` clears them when it can.")
            case Notice(text):
                self.log(f"{self.name}: {text}")
