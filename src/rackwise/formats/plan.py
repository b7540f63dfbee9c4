"""Plans, and other tools' reassignment files."""

import msgspec
from msgspec import structs

from rackwise.formats.files import FilePath, as_text, name_of, read_bytes
from rackwise.model.errors import BadInput
from rackwise.model.plan import FORMAT, Change, Plan


def read_plan(path: FilePath) -> Plan:
    """Read a plan. Given the whole output of `kafka-reassign-partitions --generate`, take the proposed assignment."""
    return parse_plan(read_bytes(path), name_of(path))


def parse_plan(content: bytes, name: str) -> Plan:
    if (plan := _well_formed(content)) is None:
        text = as_text(content, name)
        plan = _well_formed(text) or _amid_text(text, name)
    if plan.version != 1 or (plan.claims and plan.claims.format > FORMAT):
        raise BadInput(f"{name} is in a format that this rackwise does not know. Upgrade it, or plan again.")
    seen = set()
    for change in plan.partitions:
        if fault := "is listed twice" if change.id in seen else _fault(change):
            raise BadInput(f"{name}: partition {change.id} {fault}. Correct it.")
        seen.add(change.id)
    return plan


def encode_plan(plan: Plan) -> bytes:
    """A line for each partition, so that a plan can be read, searched and compared."""
    lines = msgspec.json.Encoder().encode_lines(plan.partitions)[:-1].replace(b"\n", b",\n")
    claims = b'"rackwise":%s,\n' % msgspec.json.encode(plan.claims) if plan.claims else b""
    return b'{"version":%d,\n%s"partitions":[\n%s\n]}\n' % (plan.version, claims, lines)


def _well_formed(content: bytes | str) -> Plan | None:
    """The quick way, for a file that is a plan and nothing else."""
    try:
        return msgspec.json.decode(content, type=Plan)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _amid_text(text: str, name: str) -> Plan:
    """Find the plan among other output, or say exactly what is wrong with it."""
    from rackwise.formats.json_objects import converted, json_objects

    found = [each for each in json_objects(text, name) if "partitions" in each.value]
    plans = [converted({"version": 1} | each.value, Plan, name) for each in found]
    if len(plans) == 2 and "Proposed partition reassignment" in found[1].before:
        origins = {change.id: change.replicas for change in plans[0].partitions}
        changes = (structs.replace(change, origin=origins.get(change.id)) for change in plans[1].partitions)
        return Plan(version=plans[1].version, partitions=tuple(changes))
    if len(plans) != 1:
        what = "holds several assignments" if plans else 'has no JSON object with "partitions"'
        raise BadInput(f"{name} {what}. Give one reassignment file, such as `rackwise plan --out` writes.")
    return plans[0]


def _fault(change: Change) -> str | None:
    if any(len(set(brokers)) < len(brokers) for brokers in (change.replicas, change.origin or ())):
        return "names a broker twice"
    if change.log_dirs is not None and len(change.log_dirs) != len(change.replicas):
        return "does not have one log dir for each replica"
    if change.origin_dirs is not None and len(change.origin_dirs) != len(change.origin or ()):
        return 'does not have one entry under "from_log_dirs" for each under "from"'
    return None
