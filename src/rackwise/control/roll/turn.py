"""The working copy of a roll that one step changes."""

from collections.abc import Mapping

from msgspec.structs import replace

from rackwise.control.operation import Halt
from rackwise.control.roll.health import Health
from rackwise.control.roll.state import Attempt, Phase, State
from rackwise.model import words
from rackwise.model.action import Action, Event, Notice
from rackwise.model.nodes import NodeReport
from rackwise.model.observation import Observation
from rackwise.model.run import Outcome

REPEAT_SECONDS = 30.0
QUIET_SECONDS = 10.0  # for a restart command to act, before that is worth a word


class Turn:
    def __init__(self, before: State, seen: Observation) -> None:
        self.state, self.seen, self.now, self.options = replace(before), seen, seen.now, before.options
        self.attempts: dict[int, Attempt] = {attempt.node: attempt for attempt in before.record.attempts}
        self.done = set(before.record.done)
        self.actions: list[Action] = []
        self.may_start = seen.permit.may_start
        self.thorough = False  # the next look is one that a restart can follow

    @property
    def pending(self) -> list[int]:
        return [node for node in self.state.record.nodes if node not in self.done]

    @property
    def overdue(self) -> bool:
        return self.now - self.state.progress_at >= self.options.patience

    def at(self, *phases: Phase) -> list[int]:
        return sorted(node for node, attempt in self.attempts.items() if attempt.phase in phases)

    def report(self, node: int) -> NodeReport:
        return self.seen.nodes.get(node, NodeReport())

    def advance(self, nodes: list[int], phase: Phase) -> None:
        self.attempts |= {node: self.attempts[node].entering(phase) for node in nodes}

    def progressed(self) -> None:
        self.state.progress_at, self.state.least = self.now, {}

    def halt(self, why: str, refused: bool = False) -> None:
        self.state.halt = self.state.halt or Halt(why, Outcome.REFUSED if refused else Outcome.UNFINISHED)

    def say(self, key: str, event: Event | str, repeat: bool = True) -> None:
        last = self.state.said.get(key)
        if last is None or (repeat and self.now - last >= REPEAT_SECONDS):
            self.state.said = {**self.state.said, key: self.now}
            self.actions.append(Notice(event) if isinstance(event, str) else event)

    def wait_for(self, unwell: Mapping[int, Health], refused: bool = False) -> None:
        """For as long as they have less and less left to do."""
        for node, health in unwell.items():
            key = f"{node} {health.state}"
            if health.left is not None and health.left < self.state.least.get(key, health.left + 1):
                self.state.least, self.state.progress_at = {**self.state.least, key: health.left}, self.now
        shown = words.some([f"node {node} is {health}" for node, health in unwell.items()])
        serving = all(health.state == "serving" for health in unwell.values())
        if not serving or self.now - self.state.progress_at >= QUIET_SECONDS:
            self.say(str([(node, health.state) for node, health in unwell.items()]), f"Waiting: {shown}.")
        if self.overdue:
            hint = " --identity can prove a restart." if serving else ""
            self.halt(
                f"After {words.duration(self.options.patience)} without progress, {shown}. Look at the log of "
                f"{words.named('node', unwell)}, or raise --timeout.{hint}",
                refused,
            )
