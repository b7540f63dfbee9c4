"""A sandbox's folder, and the file in it that says what the sandbox is."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from rackwise.formats.files import write_whole
from rackwise.model.errors import BadInput, Refused
from rackwise.sandbox.distribution import Distribution
from rackwise.sandbox.layout import Layout
from rackwise.sandbox.settings import Ports

RECORD = "sandbox.json"


class Record(Struct, frozen=True):
    layout: Layout
    distribution: Distribution
    cluster_id: str
    ports: Ports
    installed: Mapping[int, Distribution] = {}  # for a node's next start, in place of `distribution`
    started_on: Mapping[int, str] = {}  # each node's version at its last start, where it is not `distribution`'s


def check_unused(folder: Path) -> None:
    if (folder / RECORD).exists():
        raise Refused(
            f"There is a sandbox in {folder} already. Use `rackwise sandbox start` or `down`, or another --dir."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in use. Give a new or empty folder as --dir.")
    if "," in str(folder):
        raise BadInput(f"Kafka cannot keep logs in {folder}, because of the comma. Choose another --dir.")


def create_folder(folder: Path, record: Record) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / RECORD).open("xb") as file:
            file.write(msgspec.json.encode(record))
    except OSError as error:
        raise BadInput(f"Cannot make a sandbox in {folder}: {error.strerror}. Choose another --dir.") from error


def read_record(folder: Path) -> Record:
    file = folder / RECORD
    try:
        return msgspec.json.decode(file.read_bytes(), type=Record)
    except (FileNotFoundError, NotADirectoryError):
        raise BadInput(f"There is no sandbox in {folder}. Start one with `rackwise sandbox up`.") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"{file} does not read as a sandbox's record. Check --dir.") from error


def write_record(folder: Path, record: Record) -> None:
    write_whole(folder / RECORD, msgspec.json.encode(record))
