"""Wanted broker properties, compared with each node's own: what changes live, and what takes a restart.

Kafka lets a thread pool change only between half and double its size, and holds an override to that rule again at
every start, against the file. One that fails takes all of the broker's overrides with it. So a pool is changed live
only within half and double the file's value, in two steps if need be.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rackwise.model import words
from rackwise.model.admin import EVERY_BROKER, MIN_ISR, ConfigChanges, Configs, Origin, Resource, Setting, same_value
from rackwise.model.errors import BadInput, Refused
from rackwise.model.snapshot import Snapshot
from rackwise.safety.min_isr import MinIsrRule

RECONFIGURE = "reconfigure"  # the name of the Earlier in the journal
THREAD_POOLS = (
    "background.threads",
    "log.cleaner.threads",
    "num.io.threads",
    "num.network.threads",
    "num.recovery.threads.per.data.dir",
    "num.replica.fetchers",
    "remote.log.manager.copier.thread.pool.size",
    "remote.log.manager.expiration.thread.pool.size",
    "remote.log.manager.follower.thread.pool.size",
    "remote.log.reader.threads",
)
_OWN = ("node.id", "broker.id")
_DYNAMIC = (Origin.DYNAMIC_BROKER, Origin.DYNAMIC_DEFAULT)
Effect = Literal["unchanged", "live", "restart", "hidden", "secret"]


class Edit(Struct, frozen=True, kw_only=True):
    """One key on one node. A secret has no values here."""

    node: int
    key: str
    effect: Effect
    now: str | None = None
    wanted: str | None = None
    writes: tuple[str | None, ...] = ()  # overrides to set in turn; None deletes
    restart: bool = False
    override: str | None = None  # as it is now, on `resource`
    hidden_by: str | None = None  # another key's override, which we leave alone

    @property
    def resource(self) -> Resource:
        """New clusters refuse a min ISR for one broker."""
        return EVERY_BROKER if self.key == MIN_ISR else Resource("broker", str(self.node))


class Earlier(Struct, frozen=True):
    """What `--rollback` returns to."""

    wanted: dict[str, str]  # without secrets; it tells a second run of one file from a new change
    edits: tuple[Edit, ...]


def compare(wanted: Mapping[int, Mapping[str, str | None]], configs: Configs) -> list[Edit]:
    edits = []
    for node, properties in sorted(wanted.items()):
        if (settings := configs.get(Resource("broker", str(node)))) is None:
            raise Refused(f"Broker {node} does not answer, so its settings are unknown. Start it, or use --nodes.")
        edits += [_edit(node, key, value, settings) for key, value in sorted(properties.items())]
    for edit in edits:
        if edit.key in _OWN and edit.effect != "unchanged":
            raise BadInput(f"{edit.key} is each node's own. Take it out of the file.")
    return edits


def _edit(node: int, key: str, wanted: str | None, settings: Mapping[str, Setting]) -> Edit:
    setting = settings.get(key) or _for_listener(key, settings)
    if setting.sensitive or setting.type == "password":
        return Edit(node=node, key=key, effect="secret")
    if wanted is not None and not _well_formed(wanted, setting.type):
        raise BadInput(f"The value of {key} is not a valid {setting.type}. Correct it.")
    own = {each.origin: each.value for each in reversed(setting.synonyms) if each.key == key}
    override = own.get(Origin.DYNAMIC_DEFAULT if key == MIN_ISR else Origin.DYNAMIC_BROKER)
    filed = own.get(Origin.STATIC, own.get(Origin.DEFAULT))
    edit = Edit(node=node, key=key, effect="unchanged", now=setting.value, wanted=wanted, override=override)
    for strongest, *others in (each.synonyms for each in settings.values() if each.synonyms):
        if strongest.key != key and strongest.origin in _DYNAMIC and any(other.key == key for other in others):
            return replace(edit, effect="hidden", hidden_by=strongest.key)
    if same_value(setting, wanted) and _survives_a_start(key, override, filed):
        return edit
    if key == MIN_ISR and Origin.DYNAMIC_BROKER in own:  # it is written as the default, which this would hide
        return replace(edit, effect="hidden", hidden_by=key)
    if setting.read_only or not _survives_a_start(key, wanted, filed):
        hidden = Origin.DYNAMIC_DEFAULT in own and not setting.read_only
        clearing = () if override is None else (None,)
        return replace(
            edit,
            effect="hidden" if hidden else "restart",
            restart=not hidden,
            writes=() if hidden else clearing,
            hidden_by=key if hidden else None,
        )
    if override is not None and Origin.DYNAMIC_DEFAULT not in own and same_value(replace(setting, value=filed), wanted):
        return replace(edit, effect="hidden", writes=(None,))
    steps = () if _survives_a_start(key, wanted, setting.value) else (filed,)
    return replace(
        edit, effect="hidden" if override is not None and key != MIN_ISR else "live", writes=(*steps, wanted)
    )


def _for_listener(key: str, settings: Mapping[str, Setting]) -> Setting:
    """A setting for one listener is described only once it is set."""
    plain = re.fullmatch(r"listener\.name\.[^.]+\.(?:[^.]+\.(?=sasl\.))?(.+)", key)
    if plain and plain[1] in settings:
        return replace(settings[plain[1]], value=None, origin=Origin.DEFAULT, synonyms=(), read_only=True)
    shown = re.split(r"[^\w.-]", key)[0][:80]
    raise BadInput(f"The brokers know no setting {shown!r}.{words.suggestion(key, settings) or ' Check its spelling.'}")


def _well_formed(value: str, kind: str | None) -> bool:
    whole = r"[+-]?\d{1,19}"
    shapes = {"int": whole, "short": whole, "long": whole, "boolean": "(?i)true|false", "double": r"[-+\d.eE]+"}
    return bool(re.fullmatch(shapes.get(kind or "", "(?s).*"), value.strip()))


def _survives_a_start(key: str, size: str | None, base: str | None) -> bool:
    return key not in THREAD_POOLS or not size or not base or int(base) // 2 <= int(size) <= 2 * int(base)


def undoing(earlier: Sequence[Edit], configs: Configs) -> list[Edit]:
    """Overrides come back exactly. A value that took a restart takes another."""
    wanted: dict[int, dict[str, str | None]] = {}
    for edit in earlier:
        wanted.setdefault(edit.node, {})[edit.key] = edit.now
    before = {(edit.node, edit.key): edit for edit in earlier}
    edits = []
    for edit in compare(wanted, configs):
        first = before[edit.node, edit.key]
        if not edit.restart and not edit.hidden_by and edit.override != first.override and not first.restart:
            edit = replace(edit, effect="live", writes=(*edit.writes[:-1], first.override))
        edits.append(edit)
    return edits


def require_unhidden(edits: Sequence[Edit]) -> None:
    for edit in edits:
        if edit.hidden_by:
            raise Refused(
                f"A dynamic {edit.hidden_by} would hide the new {edit.key} on broker {edit.node}. Delete that "
                "override with kafka-configs first."
            )


class NewMinIsr(Struct, frozen=True):
    value: int
    topics: frozenset[str]  # those without one of their own
    lower: bool  # than some broker's is now

    def applied(self, snapshot: Snapshot) -> Snapshot:
        topics = (replace(t, min_isr=self.value) if t.name in self.topics else t for t in snapshot.topics)
        return replace(snapshot, topics=tuple(topics))

    def objection(self, snapshot: Snapshot, record_trouble: str | None) -> str | None:
        if self.lower and record_trouble:
            return f"The default min ISR is not lowered while {record_trouble}."
        then = self.applied(snapshot)
        short = [
            p.id
            for p in snapshot.partitions
            if (snapshot.need(p) or 0) <= len(snapshot.live_isr(p)) < (then.need(p) or 0)
        ]
        if short:
            return f"A min ISR of {self.value} would stop writes to {words.some(short)}. Wait until they are in sync."
        if why := MinIsrRule(snapshot).objection(None):
            return f"The default min ISR must not be written now: {why}. Wait until every partition has a leader."
        return None


def waves(edits: Sequence[Edit]) -> list[ConfigChanges]:
    """One broker first, then the rest, then what can only be set for all."""
    nodes = sorted({edit.node for edit in edits if edit.writes and edit.resource != EVERY_BROKER})
    groups = [
        [edit for edit in edits if edit.node in group and edit.resource != EVERY_BROKER]
        for group in (nodes[:1], nodes[1:])
    ]
    found: list[ConfigChanges] = []
    for group in [*groups, [edit for edit in edits if edit.resource == EVERY_BROKER]]:
        for turn in range(max((len(edit.writes) for edit in group), default=0)):
            changes: dict[Resource, dict[str, str | None]] = {}
            for edit in (edit for edit in group if turn < len(edit.writes)):
                changes.setdefault(edit.resource, {})[edit.key] = edit.writes[turn]
            found.append(changes)
    return found
