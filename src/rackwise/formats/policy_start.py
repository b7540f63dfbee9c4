"""A first policy for a cluster: what is true of it now, and the other rules as comments."""

import json

from rackwise.model import words
from rackwise.model.record import record_rows
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE

_EXAMPLES = """
# More that a rule can say. Every rule that matches a topic must hold.
#  - name: payments
#    topics: ["payments.*"]
#    except: ["payments.test"]
#    only: {region: eu}         # labels, or a list of ids; `never` is the opposite
#    dedicated: true            # no other topic may use those brokers
#    min_isr: {min: 2}
#    replicas: {by: dc, counts: {dc1: 2, dc2: 1}}
#    spread: {by: rack, max: 1}
#    survive: rack              # writes go on while any one rack is lost
#    leader: {dc: dc1}
#    severity: warning          # reported, but does not fail `check`
"""


def starting_policy(snapshot: Snapshot) -> bytes:
    table = snapshot.table
    racks = sorted({broker.rack for broker in snapshot.brokers if broker.rack})
    lines = [
        "# Check it with `rackwise check --policy FILE`. `rackwise policy schema` helps an editor.",
        "version: 1",
        "",
    ]
    lines += ["# Labels, beside the built-in `rack`.", "brokers:"]
    for rack in racks:
        members = words.ids(broker.id for broker in snapshot.brokers if broker.rack == rack)
        lines += [f"#  - match: {{rack: {json.dumps(rack)}}}  # {members}", "#    labels: {region: eu, dc: dc1}"]
    if not racks:
        lines += [f"#  - match: {list(table.broker_index)[:3]}", "#    labels: {region: eu, dc: dc1}"]
    factor = (table.target != NONE).sum(axis=1)
    wanted = min(3, max(len(table.brokers), 1))
    fewer = [table.topics[n] for n in sorted(set(table.topic[(factor < wanted) & ~record_rows(table)].tolist()))]
    lines += ["", "rules:", "  - name: enough-replicas", '    topics: ["*"]', f"    factor: {{min: {wanted}}}"]
    if fewer:
        lines += ["    except:  # these have fewer today", *(f"      - {json.dumps(topic)}" for topic in fewer)]
    return ("\n".join(lines) + "\n" + _EXAMPLES).encode()
