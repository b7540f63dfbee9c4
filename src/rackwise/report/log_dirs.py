"""Log dirs as they stand, in words: the table of `status --log-dirs`, and what any `status` says of them."""

import re
from collections.abc import Collection, Iterator, Sequence

from rackwise.dir_survey import DirCopy, DirLoad, DirSurvey, UnevenBroker
from rackwise.model import words
from rackwise.model.log_dirs import brokers_by_path
from rackwise.model.snapshot import LogDirId
from rackwise.report.terminal import WIDTH, Foldable, columns, printable, wrap

SHOWN = 5
_HEAD = ["broker", "size", "fill", "replicas", "logs"]


def table_lines(found: DirSurvey) -> Iterator[str]:
    """A path is never cut short, since flags take it. On a terminal, one that is too long goes on below."""
    rows = [(each.broker, _figures(each), each.path, remarks(each)) for each in found.dirs]
    rows += [(b, ["?"] * 4, "?", []) for b in found.unknown]
    rows.sort(key=lambda row: row[0])
    head, *lines = columns([_HEAD, *([str(b), *figures] for b, figures, _, _ in rows)], "<>>>>")
    yield f"{head}  log dir"
    for line, (_, _, path, said) in zip(lines, rows, strict=True):
        text = f"{path} ({', '.join(said)})" if said else path
        yield with_paths(text, f"{line:{len(head)}}  ")
    if explained := list(explanations(found)):
        yield ""
        yield from (line for sentence in explained for line in wrap(sentence, hang="  "))


def remarks(log_dir: DirLoad) -> list[str]:
    said = {
        "failed": log_dir.failed,
        "cordoned": log_dir.cordoned,
        "metadata log": log_dir.metadata_log,
        f"{log_dir.future_replicas:,} arriving": log_dir.future_replicas,
        f"same file system as {log_dir.file_system}": log_dir.counted_elsewhere,
    }
    return [remark for remark, holds in said.items() if holds]


def explanations(found: DirSurvey) -> Iterator[str]:
    """Of what a table of log dirs leaves out."""
    if any(each.shared for each in found.dirs):
        yield "Dirs that report the same size and free space are taken to share one file system, which counts once."
    if found.unknown:
        yield (
            f"The log dirs of {words.named('broker', found.unknown)} are unknown. `rackwise snapshot` and "
            "kafka-log-dirs list those of each broker that is up."
        )
    if found.unplaced:
        yield (
            f"On {words.named('broker', found.unplaced)}, some replicas are in an unknown log dir, so what each dir "
            "holds is unknown."
        )


def sentences(found: DirSurvey, cordoned_brokers: Collection[int], verbose: bool) -> Iterator[str]:
    """The dirs that need attention. A broker that is cordoned as a whole is named elsewhere."""
    if failed := [each for each in found.dirs if each.failed]:
        yield f"Failed log dirs: {_some(_by_path(failed), verbose)}."
    if cordoned := [each for each in found.dirs if each.cordoned and each.broker not in cordoned_brokers]:
        yield f"Cordoned log dirs: {_some(_by_path(cordoned), verbose)}."
    if mendable := [_spread(each) for each in found.uneven if each.mendable]:
        yield f"Uneven log dirs: {_some(mendable, verbose)}. `rackwise plan --balance log-dirs` evens them."
    if others := [_spread(each) for each in found.uneven if not each.mendable]:
        yield (
            f"Uneven log dirs that copies between them cannot even: {_some(others, verbose)}. Files other than logs "
            "take the room, or the broker has a failed dir, and so copies nothing between its dirs."
        )


def copy_sentences(found: DirSurvey, verbose: bool) -> Iterator[str]:
    if found.copying:
        yield f"Copies between log dirs in flight: {found.copying:,}."
    yield from map(_copy, found.copies[: None if verbose else SHOWN])


def fill_range(dirs: Sequence[DirLoad]) -> tuple[float, float] | None:
    """The fill of the emptiest and of the fullest, where any is known."""
    fills = [each.percent for each in dirs if each.percent is not None]
    return (min(fills), max(fills)) if fills else None


def with_paths(text: str, before: str = "") -> Foldable:
    """A line that a terminal folds within `text`, keeping clear of what stands `before` it."""

    def fold() -> list[str]:
        first, *rest = _folded(text, WIDTH - len(before))
        return [before + first, *(" " * len(before) + piece for piece in rest)]

    return Foldable(before + text.replace("\n", "\\x0a"), fold)


def _folded(text: str, width: int) -> list[str]:
    """Text with paths in it, broken after a slash or a blank where it can be. Later lines are indented further."""
    indent = " " * (len(text) - len(text.lstrip(" ")) + 2)
    lines = [""]
    pieces = rf"/?[^/ ]{{1,{max(width - len(indent) - 2, 1)}}}[/ ]?|[/ ]"
    for piece in re.findall(pieces, printable(text).replace("\n", "\\x0a")):
        if len(lines[-1] + piece.rstrip()) > width:
            lines.append(indent)
        lines[-1] += piece
    return [line.rstrip() for line in lines]


def _copy(copy: DirCopy) -> str:
    copied = "" if copy.percent is None else f", {copy.percent:.0f}% copied"
    return f"  {copy.partition} on broker {copy.broker}: {copy.origin or '?'} -> {copy.target}{copied}"


def _some(things: Sequence[str], verbose: bool) -> str:
    return words.some(things, len(things) if verbose else SHOWN)


def _by_path(dirs: Sequence[DirLoad]) -> list[str]:
    brokers = brokers_by_path(LogDirId(each.broker, each.path) for each in dirs)
    return [f"{path} of {words.named('broker', ids)}" for path, ids in brokers.items()]


def _spread(uneven: UnevenBroker) -> str:
    if uneven.percent:
        return f"broker {uneven.broker} ({uneven.percent[0]:.0f}% to {uneven.percent[1]:.0f}% full)"
    return f"broker {uneven.broker} ({' to '.join(map(words.size, uneven.bytes or ()))} of logs)"


def _figures(log_dir: DirLoad) -> list[str]:
    size = "?" if log_dir.total_bytes is None else words.size(log_dir.total_bytes)
    fill = "?" if log_dir.percent is None else f"{log_dir.percent:.0f}%"
    return [
        *(("-", "-") if log_dir.counted_elsewhere else (size, fill)),
        "?" if log_dir.replicas is None else f"{log_dir.replicas:,}",
        "?" if log_dir.bytes is None else words.size(log_dir.bytes),
    ]
