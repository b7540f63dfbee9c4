"""The file that says where nodes are: an id and a host on each line, as `101 ctl1.example:9093` or `101=ctl1`."""

import re

from rackwise.formats.files import LARGEST_SETTINGS, FilePath, name_of, read_text
from rackwise.model.errors import BadInput

_LINE = re.compile(r"""["']?([0-9]{1,10})["']?[\s=:,;@]+["']?(\w[\w.-]*|\[[\w:.%]+\])(?::([0-9]{1,5}))?["']?[\s,;]*""")


def read_hosts(path: FilePath) -> dict[int, tuple[str, int | None]]:
    hosts: dict[int, tuple[str, int | None]] = {}
    for number, line in enumerate(read_text(path, LARGEST_SETTINGS).split("\n"), 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        match = _LINE.fullmatch(text)
        if not match or int(match[3] or 0) > 65_535:
            raise BadInput(f"{name_of(path)}, line {number}: write a node's id, then its host or host:port.")
        address = match[2].strip("[]"), int(match[3]) if match[3] else None
        if hosts.setdefault(int(match[1]), address) != address:
            raise BadInput(f"{name_of(path)}, line {number}: node {match[1]} has another host above. Keep one.")
    return hosts
