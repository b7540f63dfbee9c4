"""What `rackwise reconfigure --json` prints."""

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from rackwise.control import settings
from rackwise.operations import reconfigure as operation
from rackwise.report.documents.roll import Blocked, Drain, Relocation, Strain, schedule_document


class Change(Struct, frozen=True, kw_only=True):
    """One key on one node. A secret has no values here."""

    node: int
    key: str
    effect: str
    now: str | None
    wanted: str | None
    writes: tuple[str | None, ...]
    restart: bool
    override: str | None
    hidden_by: str | None


class Reconfigured(Struct, frozen=True, kw_only=True):
    """The keys after `dry_run` are those of a roll, and are there only if some node is restarted."""

    changes: list[Change]
    batches: list[tuple[int, ...]]
    dry_run: bool
    lower_bound: int | UnsetType = UNSET
    blocked: list[Blocked] | UnsetType = UNSET
    strain: list[Strain | None] | UnsetType = UNSET
    strays: list[str] | UnsetType = UNSET
    down: list[int] | UnsetType = UNSET
    unavailable: list[str] | UnsetType = UNSET
    warnings: list[str] | UnsetType = UNSET
    relocation: Relocation | UnsetType | None = UNSET
    drain: Drain | UnsetType | None = UNSET
    away: list[str] | UnsetType = UNSET


def reconfigured_document(
    prepared: operation.PreparedReconfigure, done: operation.Reconfigured | None, dry_run: bool
) -> Reconfigured:
    of_the_roll = asdict(schedule_document(prepared.schedule)) if prepared.schedule else {"batches": []}
    if done and done.roll:
        of_the_roll["batches"] = list(done.roll.state.batches)
        of_the_roll["away"] = [str(each.id) for each in done.roll.state.homes.partitions]
    return Reconfigured(changes=[_change(edit) for edit in prepared.comparison.edits], dry_run=dry_run, **of_the_roll)


def _change(edit: settings.Edit) -> Change:
    return Change(
        node=edit.node,
        key=edit.key,
        effect=edit.effect,
        now=edit.now,
        wanted=edit.wanted,
        writes=edit.writes,
        restart=edit.restart,
        override=edit.override,
        hidden_by=edit.hidden_by,
    )
