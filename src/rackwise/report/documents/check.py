"""What `rackwise check --json` prints."""

from datetime import datetime

from msgspec import Struct

from rackwise.model.violation import Verdict


class Violation(Struct, frozen=True, kw_only=True, gc=False):
    rule: str
    severity: str
    kind: str
    topic: str  # empty where a log dir is at fault, and no partition
    partition: int | None  # None where the whole topic is at fault
    brokers: tuple[int, ...]
    reason: str
    remedy: str
    log_dir: str | None


class Check(Struct, frozen=True, kw_only=True):
    ok: bool
    time: str
    cluster_id: str | None
    policy_sha256: str | None
    plan: str | None  # the file given as --plan
    errors: int
    warnings: int
    violations: list[Violation]
    unlisted: int  # violations that are counted, and not listed
    rules: dict[str, int]  # how many topics each covers
    topics: tuple[str, ...]
    notes: tuple[str, ...]
    empty: tuple[str, ...]  # the brokers and log dirs that were to hold nothing, as --empty takes them


def check_document(
    verdict: Verdict, *, utc_time: datetime, cluster_id: str | None, policy_sha256: str | None, plan_file: str | None
) -> Check:
    violations = [
        Violation(
            rule=each.rule,
            severity=each.severity,
            kind=each.kind,
            topic=each.topic,
            partition=each.number,
            brokers=each.brokers,
            reason=each.reason,
            remedy=each.remedy,
            log_dir=each.log_dir,
        )
        for each in verdict.violations
    ]
    return Check(
        ok=verdict.ok,
        time=f"{utc_time:%Y-%m-%dT%H:%M:%SZ}",
        cluster_id=cluster_id,
        policy_sha256=policy_sha256,
        plan=plan_file,
        errors=verdict.errors,
        warnings=verdict.warnings,
        violations=violations,
        unlisted=verdict.errors + verdict.warnings - len(violations),
        rules=verdict.covered,
        topics=verdict.topics,
        notes=verdict.notes,
        empty=verdict.empty,
    )
