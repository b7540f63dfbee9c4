"""The page's table of log dirs: each as it is, and as a plan would leave it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rackwise.dir_survey import DirLoad, DirSurvey
from rackwise.model import words
from rackwise.report.log_dirs import explanations, remarks

MOST_ROWS = 400


class Row(NamedTuple):
    broker: int
    first: bool  # of its broker
    path: str
    size: str
    bars: tuple[float, float] | None  # its fill before and after, from 0 to 1
    fill: str
    replicas: str
    logs: str
    remarks: str
    bad: bool


class Section(NamedTuple):
    rows: Sequence[Row]
    notes: Sequence[str]


def section(now: DirSurvey, then: DirSurvey, max_disk: float) -> Section | None:
    """Of a cluster with very many, the brokers that need attention come first, and then those with the fullest dirs."""
    if not now.dirs:
        return None
    after, uneven = then.by_broker, {each.broker for each in now.uneven}
    rows = {b: _rows(dirs, after[b], max_disk) for b, dirs in now.by_broker.items()}

    def urgency(b: int) -> tuple[bool, bool, float]:
        fullest = max((max(row.bars) for row in rows[b] if row.bars), default=0)
        return any(row.bad for row in rows[b]), b in uneven, fullest

    shown: list[Row] = []
    for b in sorted(rows, key=urgency, reverse=True):
        if len(shown) < MOST_ROWS:
            shown += rows[b]
    notes = list(explanations(now))
    if left_to_kafka := set(then.unplaced).difference(now.unplaced):
        notes.append(f"On {words.named('broker', left_to_kafka)}, the plan leaves the choice of some dirs to Kafka.")
    if len(shown) < len(now.dirs):
        notes.append(
            f"These are {len(shown):,} of {len(now.dirs):,} log dirs: those of the brokers with failed, uneven or the "
            "fullest ones. `rackwise status --log-dirs` lists them all."
        )
    return Section(sorted(shown, key=lambda row: row.broker), notes)


def fills_after(before: Sequence[DirLoad], after: Sequence[DirLoad]) -> list[float | None]:
    """For each dir of a broker, in percent: its file system's fill today, plus the logs that a plan adds or removes."""
    gained, unknown = Counter[str | None](), set[str | None]()
    for old, new in zip(before, after, strict=True):
        if old.bytes is not None and new.bytes is not None:
            gained[old.file_system] += new.bytes - old.bytes
        elif (old.replicas, old.bytes) != (new.replicas, new.bytes):
            unknown.add(old.file_system)
    return [
        max(old.percent + 100 * gained[old.file_system] / old.total_bytes, 0)
        if old.percent is not None and old.total_bytes and old.file_system not in unknown
        else None
        for old in before
    ]


def _rows(before: Sequence[DirLoad], after: Sequence[DirLoad], max_disk: float) -> list[Row]:
    rows: list[Row] = []
    for old, new, fill in zip(before, after, fills_after(before, after), strict=True):
        elsewhere = old.counted_elsewhere
        rows.append(
            Row(
                broker=old.broker,
                first=not rows,
                path=old.path,
                size="" if elsewhere else _change(old.total_bytes, old.total_bytes, words.size),
                bars=None if elsewhere or old.percent is None else (old.percent / 100, min((fill or 0) / 100, 1)),
                fill="failed" if old.failed else "" if elsewhere else _change(old.percent, fill, "{:.0f}%".format),
                replicas=_change(old.replicas, new.replicas, "{:,}".format),
                logs=_change(old.bytes, new.bytes, words.size),
                remarks=", ".join(remarks(old)),
                bad=old.failed or ((old.percent or 0) if fill is None else fill) > max_disk,
            )
        )
    return rows


def _change(before: float | None, after: float | None, show: Callable[[float], str]) -> str:
    old, new = ("?" if value is None else show(value) for value in (before, after))
    return old if old == new else f"{old} → {new}"
