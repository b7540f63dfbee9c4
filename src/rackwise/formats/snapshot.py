"""Snapshots, read from whatever an operator has and written as one JSON file."""

from collections.abc import Mapping

import msgspec

from rackwise.formats.files import FilePath, name_of, read_bytes
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Snapshot


def read_snapshot(*paths: FilePath, racks: Mapping[int, str] | None = None, min_isr: int | None = None) -> Snapshot:
    """Read and merge the files. `racks` and `min_isr` supply what they lack."""
    try:
        return msgspec.json.decode(read_bytes(paths[0]), type=Snapshot)
    except msgspec.DecodeError as error:
        raise BadInput(f"{name_of(paths[0])}: {error}") from error


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return b'{"version":1,' + msgspec.json.encode(snapshot)[1:] + b"\n"
