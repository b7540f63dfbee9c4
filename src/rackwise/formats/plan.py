"""Plans, and other tools' reassignment files."""

import msgspec

from rackwise.formats.files import FilePath, name_of, read_bytes
from rackwise.model.errors import BadInput
from rackwise.model.plan import Plan


def read_plan(path: FilePath) -> Plan:
    try:
        return msgspec.json.decode(read_bytes(path), type=Plan)
    except msgspec.DecodeError as error:
        raise BadInput(f"{name_of(path)}: {error}") from error


def encode_plan(plan: Plan) -> bytes:
    return msgspec.json.encode(plan) + b"\n"
