"""`status --brief`: one line for a cluster, with the worst of what is wrong first.

A cluster is `critical` when writes or the controllers are failing now, and has a `warning` when somebody should act
before that happens. It is `unknown` when nothing is known to be wrong but its partitions or voters cannot all be
judged, and only otherwise `ok`. Work in progress, uneven load, and disks or a quorum that are not seen are only notes.
"""

from collections.abc import Iterator

from rackwise.model import words
from rackwise.model.errors import NoController, RackwiseError
from rackwise.model.moves import LEDGER
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE
from rackwise.operations.status import Status
from rackwise.report.documents.status import Brief, Problem, State
from rackwise.safety.quorum import caught_up, caught_up_at, voters
from rackwise.survey import Survey

WORST_FIRST: tuple[State, ...] = ("critical", "unknown", "warning", "ok")


def brief_of(looked: Status, snapshot: Snapshot) -> Brief:
    found = looked.survey
    critical, warnings = list(_failing(found, snapshot)), [*_at_risk(found, snapshot), *left_behind(looked)]
    unknown = list(_unknown(found, snapshot))
    return Brief(
        state="critical" if critical else "warning" if warnings else "unknown" if unknown else "ok",
        problems=[*critical, *warnings],
        unknown=unknown,
        notes=list(_notes(looked)),
        cluster_id=found.cluster_id,
        brokers=len(found.brokers) - len(found.departed),
        partitions=found.partitions,
    )


def unanswered(error: RackwiseError) -> Brief:
    if isinstance(error, NoController):
        problem = Problem("no_controller", 1, "no controller answers")
        return Brief(state="critical", problems=[problem], unknown=[], notes=[], error=str(error))
    return Brief(state="unknown", problems=[], unknown=[], notes=[], error=str(error))


def brief_line(name: str, name_width: int, brief: Brief) -> str:
    """It is never wrapped. Its columns depend on no other answer, so a line that comes late still lines up."""
    if brief.brokers is None or brief.partitions is None:
        text = f"{'' if brief.problems else 'no answer: '}{brief.error}"
    else:
        size = [words.count(brief.brokers, "broker"), words.count(brief.partitions, "partition")]
        parts = [problem.text for problem in brief.problems], brief.unknown, brief.notes, size
        text = "; ".join(", ".join(part) for part in parts if part)
    state = brief.state if brief.state == "ok" else brief.state.upper()
    return f"{state:{max(map(len, WORST_FIRST))}}  {name:{name_width}}  {text}".replace("\n", " ")


def _failing(found: Survey, snapshot: Snapshot) -> Iterator[Problem]:
    if count := found.offline.count:
        yield Problem("offline", count, f"{words.count(count, 'partition')} offline")
    if count := found.short.count:
        yield Problem("under_min_isr", count, f"{count:,} under min ISR")
    if snapshot.quorum and snapshot.quorum.leader is None:
        yield Problem("no_quorum_leader", 1, "no quorum leader")


def _at_risk(found: Survey, snapshot: Snapshot) -> Iterator[Problem]:
    if down := [b.id for b in found.brokers if not b.alive and b.id not in found.departed]:
        yield Problem("brokers_down", len(down), f"{words.named('broker', down)} down")
    if count := sum(b.failed_log_dirs for b in found.brokers):
        yield Problem("failed_log_dirs", count, words.count(count, "failed log dir"))
    if count := found.under_replicated.count:
        yield Problem("under_replicated", count, f"{count:,} under-replicated")
    if _lag_is_known(snapshot) and (behind := voters(snapshot) - caught_up(snapshot)):
        yield Problem("voters_behind", len(behind), f"{words.named('voter', behind)} behind")
    if full := found.full_log_dirs:
        fullest = max(full, key=lambda disk: disk.percent)
        others = f" and {len(full) - 1:,} more above {found.max_disk:g}%" if len(full) > 1 else ""
        yield Problem("full_disks", len(full), f"a disk {fullest.percent:g}% full on broker {fullest.broker}{others}")
    if count := found.rack_breaking.count:
        yield Problem("rack_breaking", count, f"{count:,} breaking the rack rule")


def left_behind(looked: Status) -> Iterator[Problem]:
    """While a run is going, what is set or unfinished is its own business."""
    found = looked.findings
    if looked.damage:
        yield Problem("journal_damaged", 1, "journal damaged")
    if not any(LEDGER in run.claim.documents for run in found.running) and (count := len(looked.left.overrides)):
        yield Problem("left_set", count, f"{words.count(count, 'config')} left set by a run")
    if found.throttles and not found.busy:
        yield Problem("idle_throttles", len(found.throttles), "throttles set with nothing moving")
    if not found.exclusive_runs:
        unfinished = {"plan": looked.plan_waits, "roll": looked.roll or found.displaced, "rebuild": found.rebuilding}
        yield from (
            Problem(f"unfinished_{what}", 1, f"unfinished {what}") for what, is_so in unfinished.items() if is_so
        )


def _unknown(found: Survey, snapshot: Snapshot) -> Iterator[str]:
    """What keeps us from calling a cluster healthy."""
    if found.missing:
        yield "only part of the cluster seen"
    if not snapshot.table.isr_known.all():
        yield "ISRs unknown"
    if (snapshot.table.min_isr == NONE).any():
        yield "min ISRs unknown"
    if snapshot.quorum and snapshot.quorum.leader is not None and not _lag_is_known(snapshot):
        yield "voters' lag unknown"


def _lag_is_known(snapshot: Snapshot) -> bool:
    quorum = snapshot.quorum
    return quorum is not None and None not in (quorum.fetch_timeout_ms, caught_up_at(quorum, quorum.leader))


def _notes(looked: Status) -> Iterator[str]:
    found = looked.survey
    for run in looked.findings.exclusive_runs:
        done = f" ({run.tally.done:,} of {run.tally.total:,})" if run.tally.total else ""
        yield f"{run.command} running{done}"
    if count := found.moving + found.log_dirs.copying:
        yield f"{count:,} moving"
    if found.versions.mixed:
        yield f"releases {words.some(list(found.versions.releases))}"
    if count := found.electable.count:
        yield f"{count:,} awaiting a preferred leader election"
    if outside := sum(b.outside_band for b in found.brokers):
        yield f"{words.count(outside, 'broker')} outside the band"
    if looked.traffic and looked.traffic.hot:
        yield f"{words.named('broker', [each.broker for each in looked.traffic.hot])} hot"
    unread = {
        "disks": any(b.alive and b.disk_percent is None for b in found.brokers),
        "quorum": found.quorum is None and found.zookeeper_controller is None,
        "throttles": looked.findings.unreadable,
    }
    if names := [name for name, is_so in unread.items() if is_so]:
        yield f"{words.some(names)} not seen"
