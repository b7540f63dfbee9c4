"""How numbers, lists and amounts are written in a sentence, wherever one is made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import groupby
from typing import TypeVar

Thing = TypeVar("Thing", bound=tuple[object, ...])


def count(n: int, noun: str, plural: str = "") -> str:
    """`1 topic`, or `1,200 topics`."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def ids(numbers: Iterable[int]) -> str:
    """`1-4,7`, as flags take it."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)


def named(noun: str, numbers: Iterable[int]) -> str:
    """`broker 3`, or `brokers 1-3,7`."""
    distinct = set(numbers)
    return f"{noun}{'' if len(distinct) == 1 else 's'} {ids(distinct)}"


def some(things: Sequence[object], most: int = 3, total: int | None = None) -> str:
    """`a, b and c`, or `a, b, c and 9 more`. `total` is for when `things` holds only the first few."""
    shown = [str(thing) for thing in things[:most]]
    if rest := (len(things) if total is None else total) - len(shown):
        shown.append(f"{rest:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def by_reason(reasons: Mapping[Thing, object]) -> dict[str, list[Thing]]:
    """The things that each reason is given for, in order. Reasons come in the order of their first thing."""
    found: dict[str, list[Thing]] = {}
    for thing in sorted(reasons):
        found.setdefault(str(reasons[thing]), []).append(thing)
    return found


def address(host: str, port: int) -> str:
    """`kafka1:9092`, or `[::1]:9092`."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def size(n: float) -> str:
    """`512 B`, or `1.5 GiB`."""
    units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]
    while abs(n) >= 1023.95 and len(units) > 1:
        n /= 1024
        del units[0]
    return f"{n:.0f} B" if units[0] == "B" else f"{n:.1f} {units[0]}"


def rate(n: float) -> str:
    """`1.5 MiB/s`."""
    return f"{size(n)}/s"


def rate_scale(most: int) -> tuple[str, Callable[[float], str]]:
    """One unit for rates up to `most`, so that they can be compared at a glance, and how to write each in it."""
    power = min(max(most // 10, 1).bit_length() - 1, 39) // 10
    return f"{('B', 'KiB', 'MiB', 'GiB')[power]}/s", lambda n: f"{n / 1024**power:,.{1 if power else 0}f}"


def duration(seconds: float) -> str:
    """`45s`, or `2h5m`: the two largest units at most."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    parts = [(days, "d"), (hour, "h"), (minute, "m"), (second, "s")]
    first = next((n for n, (amount, _) in enumerate(parts) if amount), 3)
    return "".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount) or "0s"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append, with its leading space, if a known word is close to this one."""
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
