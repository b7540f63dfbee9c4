"""`features`: who runs what, and the last step of an upgrade."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from rackwise.control.features import SCOPE, Finalization, Finalize, finalization, min_isr_resources
from rackwise.control.roll import ROLL, RollRecord
from rackwise.model import words
from rackwise.model.admin import EVERY_BROKER, MIN_ISR, Cause, Rejection, Resource
from rackwise.model.errors import BadInput, Denied, Refused, Unfinished
from rackwise.model.release import METADATA_VERSION
from rackwise.model.versions import Versions
from rackwise.operations.batches import ABANDONED
from rackwise.operations.runnable import Ran, Runnable, Tell
from rackwise.operations.session import Session

COMMAND = "features --finalize"


@dataclass(frozen=True)
class PreparedFinalize:
    session: Session
    decided: Finalization  # its obstacles include what Kafka's validation found
    resources: tuple[Resource, ...]

    @property
    def changes(self) -> bool:
        return bool(self.decided.raises) and not self.decided.obstacles

    def require_possible(self) -> None:
        if self.decided.obstacles:
            raise Refused(f"{' '.join(self.decided.obstacles)} Nothing was changed.")

    def run(self, tell: Tell) -> Ran[Finalize]:
        self.require_possible()
        if not self.changes:
            return Ran(None, None, False, 0, None)

        def begin() -> Finalize:
            if obstacles := _unfinished_roll(self.session):
                raise Refused(f"{obstacles[0]} Nothing was changed.")
            return Finalize(self.decided, self.resources, self.session.cluster.clock.now())

        return self.session.run(Runnable(command=COMMAND, summary=f"Kafka {self.decided.release}", begin=begin), tell)


def prepare(session: Session) -> PreparedFinalize:
    """Look, decide, and have Kafka validate. Nothing is changed."""
    session.read_journal()
    snapshot = session.snapshot(SCOPE)
    resources = min_isr_resources(snapshot)
    decided = finalization(snapshot, session.cluster.configs(resources, [MIN_ISR]) if resources else {})
    _require_known(decided.versions, session.rehearsal)
    if decided.raises:
        obstacles = (*decided.obstacles, *_unfinished_roll(session)) or _validated(session, decided)
        decided = replace(decided, obstacles=obstacles)
    return PreparedFinalize(session, decided, resources)


def _require_known(found: Versions, from_files: bool) -> None:
    if found.zookeeper or (METADATA_VERSION in found.levels and any(node.told for node in found.nodes)):
        return
    if from_files:
        raise BadInput(
            "The snapshot does not give both the nodes' releases and the finalized levels. Take one with `rackwise "
            "snapshot`."
        )
    raise Unfinished("The cluster did not tell its releases and feature levels, so nothing was changed.")


def _unfinished_roll(session: Session) -> tuple[str, ...]:
    if (roll := session.journal.read(ROLL, RollRecord)) is None:
        return ()
    if not (roll.nodes or roll.reconfiguring):
        return (ABANDONED,)
    which = f"A roll of {words.named('node', roll.nodes)}" if roll.nodes else "A roll"
    way = "the same `rackwise reconfigure`" if roll.reconfiguring else "`rackwise roll --resume`"
    return (f"{which} is not finished. Finish it with {way}.",)


def _validated(session: Session, decided: Finalization) -> tuple[str, ...]:
    cluster = session.cluster
    rejections: list[Rejection] = [*cluster.update_features(decided.levels, validate_only=True).values()]
    if decided.min_isr:
        rejections += cluster.alter_configs({EVERY_BROKER: {MIN_ISR: decided.min_isr}}, validate_only=True).values()
    return tuple(dict.fromkeys(_objections(rejections)))


def _objections(rejections: Iterable[Rejection]) -> Iterable[str]:
    for no in rejections:
        if no.cause is Cause.DENIED:
            raise Denied(f"Cannot finalize the upgrade: {no.message}.")
        if not no.final:
            raise Unfinished(f"Kafka could not validate the new levels just now: {no.message}. Nothing was changed.")
        yield f"Kafka would not take it: {no.message}."
