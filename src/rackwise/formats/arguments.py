"""Arguments as Python programs give them. A bad one is a BadInput that names it.

Text or a number is one item, and text reads as it does after a flag. Anything else that can be iterated is a
collection, which is read once. None is an empty collection.
"""

import inspect
import math
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from decimal import Decimal
from functools import partial
from numbers import Real
from pathlib import PurePath
from typing import Any, TypeVar, cast

import numpy as np
from msgspec import structs

from rackwise.formats import values
from rackwise.formats.broker_lists import log_dir_of_each, parse_broker_log_dirs, parse_brokers
from rackwise.model.by_label import ByLabel
from rackwise.model.errors import BadInput
from rackwise.model.log_dirs import NamedLogDir
from rackwise.model.moves import Throttle
from rackwise.model.snapshot import LARGEST_ID, Broker, LogDirId, Replicas

Kind = TypeVar("Kind")

_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0", ""), False)


def wrong(name: str, value: object, wanted: str) -> BadInput:
    value = _plain(value)
    if isinstance(value, str | os.PathLike):
        shown = values.quoted(os.fsdecode(value))
    elif value is None or isinstance(value, Real | Decimal):
        shown = reprlib.repr(value)
    else:
        shown = f"a value of type {type(value).__name__}"
    return BadInput(f"{name}: {shown} is not {wanted}.")


def items(value: object) -> Iterable[object]:
    value = _plain(value)
    if value is None:
        return ()
    if isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable):
        return (value,)
    return map(_plain, value)


def record(name: str, value: Any, kind: type[Kind], advice: str, **members: type) -> Kind:
    """Check that the value is a `kind`. `members` gives the item type of each field that must hold a tuple.

    A struct that was built by hand may hold another collection there, which is turned into a tuple.
    """
    if not isinstance(value, kind):
        raise wrong(name, value, f"a {kind.__name__}. {advice}")
    for field, member in members.items():
        if not isinstance(found := getattr(value, field), tuple | list):
            structs.force_setattr(value, field, found := tuple(items(found)))  # type: ignore[arg-type]
        if found and not isinstance(found[0], member):  # looking at a million would cost too much
            raise wrong(f"{name}.{field}", found[0], f"a {member.__name__}. {advice}")
    return value


def ids(name: str, value: object) -> tuple[int, ...]:
    """Where a label would make no sense. `brokers` takes those too."""
    found: list[int] = []
    for item in items(value):
        if isinstance(item, str):
            found += _parsed(name, values.parse_ids, item)
        else:
            found.append(whole(name, item, 0, LARGEST_ID, "an id"))
        if len(found) > values.MOST_IDS:
            raise BadInput(f"{name} has more than {values.MOST_IDS:,} ids, which is the limit.")
    return tuple(found)


def brokers(name: str, value: object) -> tuple[Any, ...]:
    """Ids, and labels such as `rack=a`, each of which is a `ByLabel` until `rackwise.api.labels` replaces it."""
    found: list[object] = []
    for item in items(value):
        found += _parsed(name, partial(parse_brokers, flag=name), item) if isinstance(item, str) else [item]
        if len(found) > values.MOST_IDS:
            raise BadInput(f"{name} has more than {values.MOST_IDS:,} ids, which is the limit.")
    return tuple(item if isinstance(item, ByLabel) else whole(name, item, 0, LARGEST_ID, "an id") for item in found)


def brokers_and_log_dirs(name: str, value: object) -> tuple[Any, ...]:
    """Ids, labels, and text such as `2:/data/1`."""
    given = list(items(value))
    texts = [item for item in given if isinstance(item, str) and ":" in item]
    whole_brokers = brokers(name, [item for item in given if not (isinstance(item, str) and ":" in item)])
    return (*whole_brokers, *log_dirs(name, texts))


def globs(name: str, value: object) -> tuple[str, ...]:
    given, wanted = list(items(value)), "a topic name or a glob such as 'orders*'"
    for item in given:
        if not isinstance(item, str) and type(item) is not int:
            raise wrong(name, item, wanted)
    found = tuple(glob for item in given for glob in values.parse_globs(str(item)))
    if given and not found:
        raise wrong(name, given[0], wanted)
    return found


def some(name: str, value: object, read: Callable[[str, object], tuple[Kind, ...]]) -> tuple[Kind, ...]:
    """Where leaving it out means all. A program's list may be empty by accident, and must not mean all too."""
    if not (found := read(name, value)):
        raise BadInput(f"{name} is empty. Name at least one, or leave it out for all.")
    return found


def text(name: str, value: object) -> str:
    value = _plain(value)
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise wrong(name, value, "a name")
    return str(value)


def choice(name: str, value: object, *allowed: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise wrong(name, value, " or ".join(map(repr, allowed)))
    return value


def paths(name: str, given: Iterable[object]) -> list[str]:
    """Each of `given` is a path, or a collection of them."""
    return [path(name, item) for each in given for item in items(each)]


def path(name: str, value: object) -> str:
    text = os.fsdecode(value) if isinstance(value, str | bytes | os.PathLike) else ""
    if not text or "\0" in text:
        raise wrong(name, value, "the path of a file")
    # Only the text `-` means a standard stream. A Path of that name is a file.
    return "./-" if text == "-" and not isinstance(value, str) else text


def whole(name: str, value: object, least: int, most: int, noun: str = "a whole number") -> int:
    found = _number(value)
    if not least <= found <= most or found != int(found):
        raise wrong(name, value, f"{noun} from {least} to {most}")
    return int(found)


def per_second(name: str, value: object) -> int:
    return whole(name, value, 1, 10_000)


def limit(name: str, value: object, least: int, parse: Callable[[str], int] | None = None) -> int:
    """An upper limit, rounded down. Programs often compute one, so it may have a fraction, or be infinite."""
    found = _parsed(name, parse, value) if parse and isinstance(value, str) else _number(value)
    if not found >= least:
        raise wrong(name, value, f"a limit of {least} or more")
    return math.floor(min(found, values.LARGEST_SIZE))


def batch_size(name: str, value: object, brokers: int) -> int:
    """A number of nodes, or a percentage of the brokers."""
    if isinstance(value, str) and value.strip().endswith("%") and (share := percent(name, value)):
        return values.share_of(brokers, share)
    return limit(name, value, 1)


def percent(name: str, value: object) -> float:
    """A percentage. The caller checks that a number is from 0 to 100."""
    if isinstance(value, str):
        return _parsed(name, values.parse_percent, value)
    if not _is_number(_plain(value)):
        raise wrong(name, value, "a percentage such as 5 or '2.5%'")
    return _number(value)


def percent_to_100(name: str, value: object) -> float:
    if not 0 <= (found := percent(name, value)) <= 100:
        raise wrong(name, value, "a percentage from 0 to 100")
    return found


def duration(name: str, value: object) -> float:
    """Seconds, a timedelta, or text such as `5m`."""
    if isinstance(value, str):
        return _parsed(name, values.parse_duration, value)
    found = value.total_seconds() if isinstance(value, timedelta) else _number(value)
    if not 0 <= found <= values.LONGEST_DAYS * 86_400:
        raise wrong(name, value, f"a duration such as 30 or '5m', of at most {values.LONGEST_DAYS} days")
    return float(found)


def throttle(name: str, value: object) -> Throttle | None:
    """Bytes a second, or text such as `50MB` or `10MB..200MB`. Only the text `none` asks for no throttle."""
    if not isinstance(value, str):
        if not 0 <= (found := _number(value)) <= values.LARGEST_SIZE:
            raise wrong(name, value, "a rate such as 50_000_000, '50MB', '10MB..200MB' or 'none'")
        value = str(math.floor(found))
    return _parsed(name, values.parse_throttle, value)


def assignment(name: str, value: object) -> list[Replicas]:
    """A list of brokers for each partition, or text such as `1:2:3,2:3:1`."""
    if not isinstance(value, str):
        rows = [[whole(name, b, 0, LARGEST_ID, "an id") for b in items(row)] for row in items(value)]
        value = ",".join(":".join(map(str, row)) for row in rows)
    return _parsed(name, values.parse_assignment, value)


def properties(name: str, value: object) -> dict[str, str]:
    """Kafka's properties, as a mapping. A value may be a secret, so no error quotes one."""
    if not hasattr(value, "items"):
        raise BadInput(f"{name}: a value of type {type(value).__name__} is not a mapping of properties to values.")
    found = {}
    for key, given in value.items():
        if not isinstance(key, str) or not key.strip() or "=" in key:
            raise BadInput(f"{name}: each key must be the name of a property, as text.")
        match given := _plain(given):
            case bool():
                found[key.strip()] = str(given).lower()
            case float() if given.is_integer():  # Kafka takes neither 1000.0 nor 1e+16 as a whole number
                found[key.strip()] = str(int(given))
            case str() | int() | float() | Decimal() | PurePath():
                found[key.strip()] = str(given)
            case _:
                raise BadInput(f"{name}: the value of {values.quoted(key)} must be text, a number, True or False.")
    return found


def node_command(name: str, value: object) -> str | Callable[[int], object]:
    """A command for the shell, or a function of a node's id."""
    if isinstance(value, str) and "\0" not in value:
        return value
    if not callable(value):
        raise BadInput(f"{name}: a value of type {type(value).__name__} is neither a shell command nor a function.")
    return function_of_one(name, value, "a node's id")


def function_of_one(name: str, value: Any, argument: str) -> Callable[[Any], object]:
    if inspect.iscoroutinefunction(value) or inspect.isgeneratorfunction(value):
        raise BadInput(f"{name}: calling an async function or a generator does not run it. Give a plain function.")
    try:
        inspect.signature(value).bind(0)
    except TypeError:
        raise wrong(name, value, f"a function of one argument, {argument}") from None
    except ValueError:  # some built-in functions have no signature to check
        pass
    return cast(Callable[[Any], object], value)


def truth(name: str, value: object) -> bool:
    value = _plain(value)
    if isinstance(value, str) and value.strip().lower() in _TRUTHS:
        return _TRUTHS[value.strip().lower()]
    if value is not None and not isinstance(value, int):
        raise wrong(name, value, "True or False")
    return bool(value)


def racks(name: str, value: object) -> dict[int, str]:
    """A mapping from ids to racks, or text such as `1-3=a,4-6=b`."""
    if hasattr(value, "items"):  # a pandas Series is no Mapping
        pairs = [(b, _rack(name, rack)) for key, rack in value.items() for b in ids(name, [key])]
    else:
        pairs = []
        for item in items(value):
            if not isinstance(item, str):
                raise wrong(name, item, "a mapping such as {1: 'a'}, or text such as '1-3=a,4-6=b'")
            pairs += _parsed(name, values.parse_racks, item).items()
    found: dict[int, Any] = {}
    for broker, rack in pairs:
        if found.setdefault(broker, rack) != rack:
            raise BadInput(f"{name}: broker {broker} is put in two racks. Choose one.")
    return found


def new_brokers(name: str, value: object) -> tuple[Broker, ...]:
    if hasattr(value, "items"):
        return tuple(Broker(b, rack) for b, rack in racks(name, value).items())
    found: list[Broker] = []
    for item in items(value):
        if isinstance(item, Broker):
            found.append(item)
        elif isinstance(item, str):
            found += _parsed(name, values.parse_new_brokers, item)
        else:
            found.append(Broker(whole(name, item, 0, LARGEST_ID, "text such as '7:a', or an id"), None))
    return tuple(found)


def replacements(name: str, value: object) -> tuple[tuple[int, int], ...]:
    """Text such as `4:7`, pairs such as `(4, 7)`, or a mapping from each broker to its successor."""
    given = list(items(value.items() if hasattr(value, "items") else value))
    if isinstance(value, tuple | list) and len(given) == 2 and all(map(_is_number, given)):
        given = [given]
    found: list[tuple[int, int]] = []
    for item in given:
        if isinstance(item, str):
            found += _parsed(name, values.parse_replacements, item)
        elif isinstance(item, tuple | list | np.ndarray) and len(item) == 2:
            old, new = (whole(name, each, 0, LARGEST_ID, "an id") for each in item)
            found.append((old, new))
        else:
            raise wrong(name, item, "a broker and its successor, such as (4, 7) or '4:7'")
    return tuple(found)


def log_dirs(name: str, value: object) -> tuple[NamedLogDir | ByLabel, ...]:
    """Text such as `2:/data/1`, or pairs such as `(2, "/data/1")`, in which None or `*` is every broker."""
    given = [value] if _is_log_dir_pair(value) else items(value.items() if isinstance(value, Mapping) else value)
    found: list[NamedLogDir | ByLabel] = []
    for item in given:
        if isinstance(item, str):
            found += _parsed(name, partial(parse_broker_log_dirs, flag=name), item)
        elif isinstance(item, ByLabel):
            found.append(item)
        elif isinstance(item, LogDirId):
            found.append(NamedLogDir(item.broker, item.path))
        elif _is_log_dir_pair(item):
            whose, where = cast(tuple[object, object], item)
            everywhere = whose is None or (isinstance(whose, str) and whose.strip() == "*")
            found += log_dir_of_each([None] if everywhere else brokers(name, whose), path(name, where))
        else:
            raise wrong(name, item, "a log dir such as (2, '/data/1') or '2:/data/1'")
    return tuple(found)


def _is_log_dir_pair(value: object) -> bool:
    """Two names, such as `2:/a` and `3:/a`, are no pair."""
    if not isinstance(value, tuple | list) or len(value) != 2 or not isinstance(value[1], str | os.PathLike):
        return False
    first = _plain(value[0])
    return first is None or isinstance(first, int | range) or (isinstance(first, str) and ":" not in first)


def _rack(name: str, value: object) -> str | None:
    """None says that the broker has no rack."""
    value = _plain(value)
    if value is not None and not isinstance(value, str) and type(value) is not int:
        raise wrong(name, value, "the name of a rack")
    return None if value is None else str(value)


def _plain(value: object) -> object:
    """A numpy scalar as the Python value that it stands for."""
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _number(value: Any) -> float:
    """The value as a number. Anything else gives NaN, which fails every range check."""
    value = _plain(value)
    if type(value) is int:
        return value
    if _is_number(value) or (isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,30}\s*", value)):
        return float(value)
    return math.nan


def _parsed(name: str, parse: Callable[[str], Kind], text: str) -> Kind:
    try:
        return parse(str(text))
    except ValueError as error:
        raise BadInput(f"{name}: {error}.") from None
