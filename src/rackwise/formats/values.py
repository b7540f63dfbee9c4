"""Ids, sizes, durations and percentages, as people type them. A bad one is a ValueError with a sentence."""

import re


def parse_ids(text: str) -> tuple[int, ...]:
    """`1-4,7`."""
    found: set[int] = set()
    for part in text.split(","):
        if not (match := re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)):
            raise ValueError(f"{text!r} is not a list of ids such as 1-4,7")
        found.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(found))


def parse_size(text: str) -> int:
    """Bytes: `50MB` is 50 million, `50MiB` is 50 * 2**20."""
    if not (match := re.fullmatch(r"([\d.]+)\s*([kmgt]?)(i?)b?", text.lower())):
        raise ValueError(f"{text!r} is not a size such as 50MB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def parse_duration(text: str) -> float:
    """Seconds."""
    if not (match := re.fullmatch(r"([\d.]+)(ms|s|m|h|)", text)):
        raise ValueError(f"{text!r} is not a duration such as 30s")
    return float(match[1]) * {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}[match[2]]


def parse_percent(text: str) -> float:
    return float(text.removesuffix("%"))


def parse_racks(text: str) -> dict[int, str]:
    """`1-3=a,4-6=b`."""
    return {b: rack for members, rack in re.findall(r"([\d,-]+)=([^,]+),?", text) for b in parse_ids(members)}


def parse_setting(text: str) -> tuple[str, str]:
    """`key=value`. The text may be a secret, so the error does not quote it."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ValueError("it is not of the form key=value")
    return key.strip(), value
