"""Plans, and other tools' reassignment files."""

import msgspec
from msgspec import structs

from rackwise.formats.files import FilePath, as_text, name_of, read_bytes
from rackwise.model.errors import BadInput
from rackwise.model.plan import FORMAT, Change, Plan


def read_plan(path: FilePath) -> Plan:
    """Of the whole output of `kafka-reassign-partitions --generate`, the plan is what it proposes."""
    return parse_plan(read_bytes(path), name_of(path))


def parse_plan(content: bytes, name: str) -> Plan:
    try:
        plan = msgspec.json.decode(content, type=Plan)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        plan = _amid_text(as_text(content), name)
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


def _amid_text(text: str, name: str) -> Plan:
    from rackwise.formats.documents import converted, documents

    found = [document for document in documents(text, name) if "partitions" in document.value]
    plans = [converted({"version": 1} | document.value, Plan, name) for document in found]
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
    return None
