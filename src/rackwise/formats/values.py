"""Ids, sizes, durations and percentages, as people type them. A bad one is a ValueError with a sentence."""

import math
import re
from decimal import Decimal

from rackwise.model.log_dirs import NamedLogDir
from rackwise.model.moves import Throttle
from rackwise.model.snapshot import LARGEST_ID, Broker, Replicas

LARGEST_SIZE = 2**63 - 1
MOST_IDS = 100_000  # in one list
LONGEST_DAYS = 366

_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})"
_RANGE = re.compile(r"([0-9]{1,30})(?:(?:-|\.\.)([0-9]{1,30}))?")
_SIZE = re.compile(rf"({_NUMBER}(?:e\+?[0-9]{{1,2}})?) ?(?:([kmgtp])(i?))?(?:b|bytes?)?")
_SPAN = re.compile(rf"({_NUMBER}) ?([a-z]+) ?")
_ISO_SPAN = re.compile(r"p([0-9]+d)?(?:t(.+))?")
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        Decimal("0.001"): "ms msec millis millisecond milliseconds",
        Decimal(1): "s sec secs second seconds",
        Decimal(60): "m min mins minute minutes",
        Decimal(3600): "h hr hrs hour hours",
        Decimal(86400): "d day days",
        Decimal(604800): "w week weeks",
    }.items()
    for spelling in spellings.split()
}


def quoted(text: str) -> str:
    """A user's text inside a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def parse_ids(text: str) -> tuple[int, ...]:
    """`1-4,7`, sorted and without repeats. Blanks separate too, and a pasted list may keep its brackets."""
    bare = " ".join(text.replace("\N{EN DASH}", "-").split())
    if bare.startswith("[") and bare.endswith("]"):
        bare = bare[1:-1]
    ranges = [_RANGE.fullmatch(part) for part in bare.replace(" - ", "-").replace(",", " ").split()]
    if not ranges or not all(ranges):
        raise ValueError(f"{quoted(text)} is not a list of ids such as 1-4,7")
    spans = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in ranges if match]
    for span in spans:
        if max(span.start, span.stop - 1) > LARGEST_ID:
            raise ValueError(f"{quoted(text)} has an id above {LARGEST_ID}, the largest that Kafka allows")
        if not span:
            raise ValueError(f"{quoted(text)} has a range that runs backwards; write {span.stop - 1}-{span.start}")
    if sum(map(len, spans)) > MOST_IDS:
        raise ValueError(f"{quoted(text)} names more than {MOST_IDS:,} ids, which is the limit")
    return tuple(sorted({n for span in spans for n in span}))


def parse_size(text: str) -> int:
    """Bytes: `50MB` and `50M` are 50 million, `50MiB` and `50Mi` are 50 * 2**20."""
    if not (match := _SIZE.fullmatch(_plain(text))):
        raise ValueError(f"{quoted(text)} is not a size such as 50MB or 1.5GiB")
    amount = Decimal(match[1]) * (1024 if match[3] else 1000) ** " kmgtp".index(match[2] or " ")
    if amount > LARGEST_SIZE:
        raise ValueError(f"{quoted(text)} is more than the largest size, 8 EiB")
    if not match[2] and amount != int(amount):
        raise ValueError(f"{quoted(text)} is not a whole number of bytes; add a unit, as in 1.5GB")
    return int(amount)


def parse_rate(text: str) -> int:
    """Bytes a second: a size, with or without `/s`."""
    return parse_size(re.sub(r"(?i)/ ?s(ec(ond)?)?$", "", text.strip()))


def parse_throttle(text: str) -> Throttle | None:
    """A rate, a range such as `10MB..200MB`, or `none`."""
    if text.strip().lower() in ("none", "off"):
        return None
    least, _, most = text.partition("..")
    throttle = Throttle(parse_rate(least), parse_rate(most or least))
    if not 1000 <= throttle.least <= throttle.most:
        raise ValueError("give a rate of at least 1kB, such as 50MB, a rising range such as 10MB..200MB, or none")
    return throttle


def parse_assignment(text: str) -> list[Replicas]:
    """As `kafka-topics --replica-assignment` takes it."""
    if not re.fullmatch(r"\d{1,9}([:,]\d{1,9})*", plain := "".join(text.split())):
        raise ValueError("write brokers with colons between them and partitions with commas, as in 1:2:3,2:3:1")
    sets = [tuple(map(int, part.split(":"))) for part in plain.split(",")]
    if any(len(set(replicas)) != len(replicas) or len(replicas) != len(sets[0]) for replicas in sets):
        raise ValueError("every partition needs the same number of replicas, each on another broker")
    return sets


def parse_duration(text: str) -> float:
    """Seconds: `90`, `90s`, `1.5 min`, `1m30s` or `PT1M30S`."""
    plain = _plain(text)
    if iso := _ISO_SPAN.fullmatch(plain):
        plain = "".join(iso.groups(""))
    elif re.fullmatch(_NUMBER, plain):
        plain += "s"
    spans = _SPAN.findall(plain)
    if not spans or _SPAN.sub("", plain) or any(unit not in _SECONDS for _, unit in spans):
        raise ValueError(f"{quoted(text)} is not a duration such as 30s, 5m or 1h30m")
    seconds = sum(Decimal(amount) * _SECONDS[unit] for amount, unit in spans)
    if seconds > LONGEST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{quoted(text)} is longer than {LONGEST_DAYS} days, which is the limit")
    return float(seconds)


def parse_globs(text: str) -> list[str]:
    """No topic's name has a comma or a blank, so both separate globs. Inside brackets they are part of one."""
    return re.findall(r"(?:\[[^\[\]]*\]|[^,\s])+", text)


def share_of(brokers: int, percent: float) -> int:
    """This percentage of the brokers, rounded up, and at least one."""
    return max(1, math.ceil(round(brokers * percent / 100, 6)))


def parse_percent(text: str) -> float:
    """`5` or `5%`, from 0 to 100."""
    match = re.fullmatch(rf"({_NUMBER}) ?%?", _plain(text))
    if not match or float(match[1]) > 100:
        raise ValueError(f"{quoted(text)} is not a percentage from 0 to 100, such as 5 or 2.5%")
    return float(match[1])


def parse_racks(text: str) -> dict[int, str]:
    """`1-3=a,4-6=b`, or `1,4=a,2,5=b`. A rack's name ends at a comma, a semicolon, or a blank before more ids."""
    wrong = ValueError(f"{quoted(text)} is not a list of racks such as 1-3=a,4-6=b")
    members, *rest = text.strip().rstrip(",;").split("=")
    if not rest:
        raise wrong
    racks: dict[int, str] = {}
    for n, piece in enumerate(rest, 1):
        cut = re.search(r"[,;]", piece) or (re.search(r"\s(?=\S+\s*$)", piece) if n < len(rest) else None)
        rack = piece[: cut.start() if cut else None].strip()
        if not rack or not members.strip() or bool(cut) != (n < len(rest)):
            raise wrong
        for broker in parse_ids(members):
            if racks.setdefault(broker, rack) != rack:
                raise ValueError(f"broker {broker} is put in two racks, {quoted(racks[broker])} and {quoted(rack)}")
        if len(racks) > MOST_IDS:
            raise ValueError(f"{quoted(text)} names more than {MOST_IDS:,} ids, which is the limit")
        members = piece[cut.end() :] if cut else ""
    return racks


def parse_new_brokers(text: str) -> tuple[Broker, ...]:
    """`IDS:RACK:DISK`, of which the disk, or both rack and disk, may be left out."""
    ids, _, rest = text.partition(":")
    rack, _, disk = rest.partition(":")
    return tuple(
        Broker(b, rack.strip() or None, total_bytes=parse_size(disk) if disk else None) for b in parse_ids(ids)
    )


def parse_replacements(text: str) -> tuple[tuple[int, int], ...]:
    """`OLD:NEW`, or several such pairs with commas or blanks between them."""
    parts = re.sub(r"\s*:\s*", ":", text).replace(",", " ").split()
    pairs = [re.fullmatch(r"([0-9]{1,30}):([0-9]{1,30})", part) for part in parts]
    if not pairs or not all(pairs):
        raise ValueError(f"{quoted(text)} is not a broker and its successor, such as 4:7")
    return tuple((parse_ids(pair[1])[0], parse_ids(pair[2])[0]) for pair in pairs if pair)


def parse_log_dirs(text: str) -> tuple[NamedLogDir, ...]:
    """`IDS:PATH`, or `*:PATH` for every broker."""
    ids, _, path = (part.strip() for part in text.partition(":"))
    if not ids or not path:
        raise ValueError(f"{quoted(text)} is not a broker and a log dir, such as 2:/data/1 or '*:/data/1'")
    return (NamedLogDir(None, path),) if ids == "*" else tuple(NamedLogDir(b, path) for b in parse_ids(ids))


def parse_setting(text: str) -> tuple[str, str]:
    """`key=value`. The text may be a secret, so the error does not quote it."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ValueError("it is not of the form key=value")
    return key.strip(), value


def _plain(text: str) -> str:
    """Lower case, single blanks, and no separators inside a number. One comma stays: `1,500` may mean 1.5."""
    plain = re.sub(r"(?<=[0-9])_(?=[0-9])", "", " ".join(text.lower().split())).removeprefix("+")
    return re.sub(r"^[0-9]{1,3}(,[0-9]{3}){2,}", lambda match: match[0].replace(",", ""), plain)
