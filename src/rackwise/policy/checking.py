"""Hold a cluster against a policy, the rack rule, and the need to survive a restart.

A replica in mid-move counts wherever a rule forbids brokers, since the data is there. Rules that count replicas go by
the target. What is unknown is a violation, never a pass. Each rule costs one pass over the partitions that it covers.

The record's topic is held only to the rules on where replicas may be, and only while those leave room for it.
"""

import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput
from rackwise.model.log_dirs import NamedLogDir
from rackwise.model.plan import Plan
from rackwise.model.policy import Policy, Rule, Selector, Severity
from rackwise.model.record import record_rows
from rackwise.model.shape import RACK_RULE, Unplaceable
from rackwise.model.snapshot import MOST_REPLICAS, Snapshot, presumption, require_whole
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.model.violation import (
    EMPTY_RULE,
    RESTART_RULE,
    SAME_FACTOR_RULE,
    TARGET_RULE,
    Group,
    Kind,
    Verdict,
    Violation,
)
from rackwise.policy import survival
from rackwise.policy.emptiness import DirAudit, of_hidden_record
from rackwise.policy.placement import Placement, shape_from_rules
from rackwise.policy.planned import after, arrivals, of_named_dirs
from rackwise.policy.record import record_has_room
from rackwise.policy.rulebook import Demand
from rackwise.policy.sets import admitted, among, count_among

REPAIR = "Repair it with `rackwise plan --balance none`, under the same policy."


class Finding(NamedTuple):
    rule: str
    severity: Severity
    kind: Kind
    rows: Ints
    reason: str
    remedy: str = REPAIR
    culprits: Collection[int] | None = None  # the brokers at fault, where not all of a partition's are
    whole_topic: bool = False


def check(
    snapshot: Snapshot,
    policy: Policy | None = None,
    *,
    plan: Plan | None = None,
    then: Snapshot | None = None,
    empty: Collection[int | NamedLogDir] = (),
    ignore_racks: bool = False,
    listed: int | None = None,
) -> Verdict:
    """With a plan, as it would be afterwards. `empty` has the brokers and log dirs that must hold nothing.

    A broker that is gone is empty. A note says so, since its id may be a slip of the hand.
    `then` is the cluster `after` the plan, from a caller that has worked it out already.
    `listed` limits the violations that are spelt out in each group; all are counted.
    """
    asked = {each for each in empty if not isinstance(each, NamedLogDir)}
    gone = _gone(asked, snapshot, plan)
    brokers = sorted(asked - gone)
    log_dirs = [each for each in empty if isinstance(each, NamedLogDir)]
    now, snapshot = snapshot, (then or after(plan, snapshot)) if plan else snapshot
    if empty:
        require_whole(snapshot, f"that a {'broker' if asked else 'log dir'} is empty")
    audit = Audit(snapshot, policy, ignore_racks)
    found = [*audit.of_policy(), *audit.of_emptiness(brokers)]
    found += audit.built_in("warning" if policy or empty else "error")
    found += [*audit.of_mixed_factors(), *audit.of_targets()]
    groups = [audit.group(finding, listed) for finding in found if len(finding.rows)]
    groups += of_hidden_record(snapshot, brokers)
    groups += of_named_dirs(plan, now, listed) if plan else ()
    emptied, confirmations = list(map(str, [*sorted(gone), *brokers])), []
    if log_dirs:
        of_dirs = DirAudit(snapshot, log_dirs, arrivals(plan, now) if plan else (), listed)
        groups += of_dirs.groups
        emptied += [each.flag for each in of_dirs.dirs]
        confirmations = list(of_dirs.confirmations())
    if gone:
        confirmations.append(
            f"{words.named('Broker', gone)} {'is' if len(gone) == 1 else 'are'} not in the cluster: neither listed, "
            f"nor named by any partition. The cluster has {words.ids(now.table.broker_index) or 'none'}."
        )
    coverage, demands, table = audit.rulebook.coverage, audit.rulebook.demands, snapshot.table
    counts = zip(demands, coverage.sum(axis=0).tolist(), strict=True)
    covered = {demand.rule.name: n for demand, n in counts if demand.for_min_isr is None}
    topics = [table.topics[n] for n in np.flatnonzero(coverage.any(axis=1)).tolist()] if policy else table.topics
    notes = [f"Rule {name!r} matches no topic." for name, n in covered.items() if not n]
    if tiered := sorted({topic.name for topic in snapshot.topics if topic.tiered}.intersection(topics)):
        notes.append(f"Tiered storage is on for {words.some(tiered)}. Where it keeps data cannot be seen from here.")
    notes += [*audit.conflicts(), *snapshot.unknown]
    if snapshot.missing:
        notes += ["Only part of the cluster was checked.", *snapshot.missing]
    notes += map(audit.rulebook.explain_unmatched, audit.rulebook.unmatched)
    return Verdict(
        groups=tuple(sorted(groups, key=lambda group: group.severity)),
        covered=covered,
        topics=tuple(topics),
        notes=(*notes, *confirmations),
        empty=tuple(emptied),
    )


def _gone(brokers: set[int], snapshot: Snapshot, plan: Plan | None) -> set[int]:
    """Those that the cluster does not list, and that neither a partition nor the plan names."""
    gone = brokers - snapshot.table.broker_index.keys()
    if gone and plan:
        gone.difference_update(*(change.replicas for change in plan.partitions))
    return gone


def scope_for(empty: Collection[int | NamedLogDir]) -> Scope:
    """How much of a cluster a check needs. The quorum shows whether it runs on ZooKeeper, and has no metadata log."""
    of_log_dirs = any(isinstance(each, NamedLogDir) for each in empty)
    return Scope(quorum=of_log_dirs, metadata_logs=of_log_dirs)


def added_by(plan: Plan, snapshot: Snapshot, policy: Policy) -> list[Violation]:
    """The policy's errors that the plan brings about, or takes to another broker."""
    touched = {change.topic for change in plan.partitions}
    now = structs.replace(snapshot, partitions=tuple(p for p in snapshot.partitions if p.topic in touched))
    errors = []
    for state in (now, after(plan, now)):
        audit = Audit(state, structs.replace(policy, shared=True), False)
        found = (finding for finding in audit.of_policy() if finding.severity == "error")
        errors.append([violation for finding in found for violation in audit.group(finding, None).violations])

    def marks(violation: Violation) -> set[object]:
        brokers = violation.brokers if violation.kind in ("only", "dedicated") else [None]
        reason = "" if violation.kind == "survive" else violation.reason  # which changes with the factor
        return {(violation.rule, reason, violation.topic, violation.number, b) for b in brokers}

    before = set().union(*map(marks, errors[0]))
    return [violation for violation in errors[1] if not marks(violation) <= before]


class Audit:
    def __init__(self, snapshot: Snapshot, policy: Policy | None, ignore_racks: bool) -> None:
        self.snapshot, self.table, self.ignore_racks = snapshot, snapshot.table, ignore_racks
        self.placement = Placement(snapshot, policy, ignore_racks=ignore_racks)
        self.rulebook = self.placement.rulebook
        self.factor: Ints = (self.table.target != NONE).sum(axis=1)
        self._starts = np.searchsorted(self.table.topic, np.arange(len(self.table.topics) + 1))
        self._ordinary: Bools = ~record_rows(self.table)
        self._firsts: Ints = self._starts[:-1][self._ordinary[self._starts[:-1]]]  # a row of each ordinary topic

    def group(self, finding: Finding, listed: int | None) -> Group:
        table, (rule, severity, kind, rows, reason, remedy, culprits, whole_topic) = self.table, finding
        violations = []
        for row in rows[:listed].tolist():
            partition = table.row(row)
            brokers = partition.replicas[:1] if kind == "leader" else partition.replicas
            brokers = () if whole_topic else tuple(b for b in brokers if culprits is None or b in culprits)
            number = None if whole_topic else partition.partition
            violations.append(Violation(rule, severity, kind, partition.topic, number, brokers, reason, remedy))
        return Group(rule, severity, kind, reason, remedy, len(rows), tuple(violations))

    def of_policy(self) -> Iterator[Finding]:
        judged = self._ordinary.copy()
        for row in np.flatnonzero(~self._ordinary).tolist():
            judged[row] = record_has_room(self.placement, int(self.factor[row]))
        for demand, covered in zip(self.rulebook.demands, self.rulebook.coverage.T, strict=True):
            rule = demand.rule
            if rule.dedicated:
                rows = np.flatnonzero(self._on(demand.allowed, slice(None)) & ~covered[self.table.topic] & judged)
                reason = f"on {words.named('broker', demand.allowed)}, kept for {words.some(rule.topics)}"
                yield Finding(rule.name, rule.severity, "dedicated", rows, reason, culprits=demand.allowed)
            if covered.any() and demand.for_min_isr is None:
                rows = self._rows(covered)
                yield from self._of_topics(demand, self._firsts[covered[self.table.topic[self._firsts]]])
                yield from self._of_partitions(demand, rows[judged[rows]])
                if rule.survive:
                    yield from self._of_survival(demand, rule.survive, rows[self._ordinary[rows]])

    def _of_topics(self, demand: Demand, firsts: Ints) -> Iterator[Finding]:
        rule = demand.rule

        def finding(kind: Kind, rows: Ints, reason: str, remedy: str) -> Finding:
            return Finding(rule.name, rule.severity, kind, rows, reason, remedy, whole_topic=True)

        if demand.banned:
            reason = f"may exist only on {words.some(rule.only_clusters)}"
            yield finding("cluster", firsts, reason, "Stop whatever mirrors or writes to it here, and delete it.")
        min_isr = self.table.min_isr[firsts]
        if wanted := rule.min_isr:
            wrong = (min_isr != NONE) & ((min_isr < wanted.least) | (min_isr > (wanted.most or min_isr)))
            yield finding("min_isr", firsts[wrong], f"min ISR must be {wanted}", "Set its min.insync.replicas.")
        if rule.min_isr or rule.survive:
            yield finding("unknown", firsts[min_isr == NONE], "min ISR is unknown", "Pass --min-isr N.")

    def _of_partitions(self, demand: Demand, rows: Ints) -> Iterator[Finding]:
        rule, table, ordinary = demand.rule, self.table, self._ordinary[rows]

        def finding(kind: Kind, wrong: Bools, reason: str, culprits: Collection[int] | None = None) -> Finding:
            return Finding(rule.name, rule.severity, kind, rows[wrong], reason, REPAIR, culprits)

        if barred := self.rulebook.brokers - demand.allowed - demand.unlabelled:
            allowed = words.named("broker", demand.allowed) if demand.allowed else "no broker of this cluster"
            yield finding("only", self._on(barred, rows), f"may be only on {allowed}", barred)
        if unlabelled := demand.unlabelled:
            reason = f"on a broker whose {' or '.join(demand.labels)} is unknown"
            found = finding("only", self._on(unlabelled, rows), reason, unlabelled)
            yield found._replace(remedy=f"Label {words.named('broker', unlabelled)} under `brokers`, or move it.")
        if wanted := rule.factor:
            factor = self.factor[rows]
            wrong = (factor < wanted.least) | (factor > (wanted.most or factor))
            yield finding("factor", wrong & ordinary, f"the replication factor must be {wanted}")
        target = table.target[rows] if demand.limits or demand.leaders is not None else table.target[:0]
        for limit in demand.limits:
            quota = limit.quota
            count = count_among(quota.brokers, target, table.brokers)
            amount = f"{'exactly' if quota.least else 'at most'} {words.count(quota.most, 'replica')}"
            wrong = ((count < quota.least) & ordinary) | (count > quota.most)
            yield finding("replicas", wrong, f"{limit.where} must have {amount}", quota.brokers)
        if demand.leaders is not None:
            wrong = ~among(demand.leaders, table.brokers)[target[:, 0]]
            yield finding("leader", wrong, f"the preferred leader must match {rule.leader}")

    def _of_survival(self, demand: Demand, label: str, rows: Ints) -> Iterator[Finding]:
        """What moves can mend is one finding. The rest are of a kind that `watch` leaves alone."""
        rule, table, placement = demand.rule, self.table, self.placement
        rows = rows[table.min_isr[rows] != NONE]
        rows = rows[survival.at_risk(self.rulebook, label, table, rows)]
        keys = np.column_stack([placement.kinds.of_topic[table.topic[rows]], self.factor[rows], table.min_isr[rows]])
        distinct, key_of = np.unique(keys, axis=0, return_inverse=True)
        mendable = np.zeros(len(rows), np.bool_)
        for n, (kind, factor, min_isr) in enumerate(distinct.tolist()):
            alike = key_of.ravel() == n
            topics = [table.topics[topic] for topic in np.unique(table.topic[rows[alike]]).tolist()]
            planned = placement.factor(topics[0], factor)
            if survival.can_survive(placement, demand, placement.kinds.duties[kind], planned, min_isr):
                mendable |= alike
                continue
            replicas = words.count(factor, "replica")
            reason = f"cannot survive the loss of one {label} with {replicas} and min ISR {min_isr}"
            remedy = survival.remedy(placement, demand, topics, factor, min_isr)
            yield Finding(rule.name, rule.severity, "survive", rows[alike], reason, remedy)
        reason = f"has too many replicas in one {label} to survive its loss"
        yield Finding(rule.name, rule.severity, "replicas", rows[mendable], reason)

    def conflicts(self) -> list[str]:
        """Why no placement could meet the rules, for each kind of topic of which that is so."""
        kinds, table, reasons = self.placement.kinds, self.table, {}
        topics = table.topic[self._firsts] if self.rulebook.demands else table.topic[:0]
        for topic in topics[np.unique(kinds.of_topic[topics], return_index=True)[1]].tolist():
            name = table.topics[topic]
            factor = self.placement.factor(name, int(self.factor[self._starts[topic]]))
            duties = [duty for duty in self.placement.duties(name) if duty.binding]
            if duties and shape_from_rules(duties, factor, self.rulebook.brokers) is None:
                reasons[self.placement.why_unplaceable(duties, factor, self.rulebook.brokers).reason] = name
        return [f"No place is legal for {name}. {reason}" for reason, name in reasons.items()]

    def of_emptiness(self, brokers: Collection[int]) -> Iterator[Finding]:
        if strangers := set(brokers) - self.rulebook.brokers:
            raise BadInput(
                f"--empty: the cluster has no {words.named('broker', strangers)}, so there is nothing to confirm. "
                f"It has {words.ids(self.rulebook.brokers)}."
            )
        if brokers:
            rows, flag = np.flatnonzero(self._on(brokers, slice(None))), f"--remove {words.ids(brokers)}"
            reason = f"{words.named('broker', brokers)} must hold nothing"
            yield Finding(EMPTY_RULE, "error", "empty", rows, reason, f"Run `rackwise plan {flag}`.", brokers)

    def built_in(self, severity: Severity) -> Iterator[Finding]:
        for finding in () if self.ignore_racks else self.of_racks(severity):
            # The record is uneven if it was created while a rack was down.
            yield finding if self._ordinary[finding.rows].any() else finding._replace(severity="warning")
        min_isr = self.table.min_isr
        if len(rows := np.flatnonzero((min_isr != NONE) & (self.factor <= min_isr) & self._ordinary)):
            topics = [self.table.topics[n] for n in np.unique(self.table.topic[rows]).tolist()]
            reason = "has no more replicas than its min ISR, so any restart stops its writes"
            remedy = survival.raise_factor(topics, int(min_isr[rows].max()) + 1, bool(self.factor[rows].min() > 1))
            yield Finding(RESTART_RULE, severity, "restart", rows, reason, remedy)
        unknown = self._firsts[min_isr[self._firsts] == NONE]
        reason = "min ISR is unknown"
        yield Finding(RESTART_RULE, severity, "unknown", unknown, reason, "Pass --min-isr N.", whole_topic=True)

    def of_mixed_factors(self) -> Iterator[Finding]:
        """A topic's factor is that of most of its partitions at rest; in a tie, that of the first of them."""
        rows = np.flatnonzero(~self.table.moving)
        topic, factor = self.table.topic[rows], self.factor[rows]
        mixed = np.isin(topic, topic[1:][(np.diff(topic) == 0) & (np.diff(factor) != 0)])
        if not mixed.any():
            return
        rows, topic, factor = rows[mixed], topic[mixed], factor[mixed]
        _, firsts, counts = np.unique(topic * (MOST_REPLICAS + 1) + factor, return_index=True, return_counts=True)
        winners_last = firsts[np.lexsort((-firsts, counts))]
        of_topic = dict(zip(topic[winners_last].tolist(), factor[winners_last].tolist(), strict=True))
        usual = np.array([of_topic.get(n, NONE) for n in range(len(self.table.topics))])[topic]
        for has, wanted in np.unique(np.column_stack([factor, usual])[factor != usual], axis=0).tolist():
            reason = f"has {words.count(has, 'replica')} where the rest of its topic has {wanted}"
            odd = rows[(factor == has) & (usual == wanted)]
            names = [self.table.topics[n] for n in np.unique(self.table.topic[odd]).tolist()]
            topics = shlex.quote(",".join(names)) if len(names) <= 5 else "TOPICS"
            flags = f"--topics {topics} --replication-factor {wanted}"
            remedy = f"An aborted move can leave this. Even it with `rackwise plan {flags}`."
            yield Finding(SAME_FACTOR_RULE, "warning", "mixed_factor", odd, reason, remedy)

    def of_targets(self) -> Iterator[Finding]:
        """The moves that cannot finish."""
        snapshot, table = self.snapshot, self.table
        remedy = " ".join(["Bring the broker back first, or plan again without it.", *presumption(snapshot)])
        states = {"that is down": snapshot.down, "whose every log dir has failed": snapshot.diskless - snapshot.down}
        for state, brokers in states.items():
            if brokers:
                rows = np.flatnonzero(any_in_row(table.adding & among(brokers, table.brokers)[table.replicas]))
                yield Finding(TARGET_RULE, "warning", "target", rows, f"moves to a broker {state}", remedy, brokers)

    def of_racks(self, severity: Severity) -> Iterator[Finding]:
        """The rack rule, over the brokers that hold something or may. A stopped broker's rack may be unknown."""
        table, racks, kinds = self.table, self.rulebook.racks, self.placement.kinds
        holds = np.bincount(table.target[table.target != NONE], minlength=len(table.brokers)) > 0
        retired = np.isin(table.brokers, list(self.snapshot.retired))
        present = frozenset(table.brokers[(table.alive & ~retired) | holds].tolist())
        unplaced = frozenset(b for b in present if racks[b] is None and self._rack_unknown(b))
        unsure = self._on(unplaced, slice(None))
        reason, remedy = "on a broker whose rack is unknown", "Supply the racks with --racks 1-3=a,4-6=b."
        if unplaced <= self.snapshot.down:
            remedy = "Start the broker, or with a snapshot pass --racks."
        yield Finding(RACK_RULE, severity, "unknown", np.flatnonzero(unsure), reason, remedy, unplaced)
        if unplaceable := self.placement.rackless(present - unplaced):
            rackless = {b for b in present if racks[b] is None}
            rows = np.flatnonzero(self._on(rackless, slice(None)))
            yield Finding(
                RACK_RULE, severity, "unknown", rows, "on a broker with no rack", unplaceable.reason, rackless
            )
            return
        key = np.where(unsure, NONE, kinds.of_topic[table.topic] * (table.target.shape[1] + 1) + self.factor)
        order = np.argsort(key, kind="stable")
        broken, placed = [order[:0]], present - unplaced
        for rows in np.split(order, np.flatnonzero(np.diff(key[order])) + 1) if len(order) else ():
            kind, factor = divmod(int(key[rows[0]]), table.target.shape[1] + 1)
            shape = None if kind < 0 else self.placement.shape_under(kinds.duties[kind], factor, placed)
            if shape and not isinstance(shape, Unplaceable):
                rows = rows[~admitted(shape, table.target[rows], table.brokers)]
                lawful = shape_from_rules(survival.in_force(kinds.duties[kind], factor, placed), factor, placed)
                broken.append(rows[admitted(lawful, table.target[rows], table.brokers)] if lawful else rows[:0])
        reason = "is not as even over racks as its brokers allow"
        yield Finding(RACK_RULE, severity, "rack", np.sort(np.concatenate(broken)), reason)

    def _rack_unknown(self, broker: int) -> bool:
        listed = self.snapshot.broker.get(broker)
        return listed is None or listed.rack is not None

    def _on(self, brokers: Collection[int], rows: Ints | slice) -> Bools:
        return any_in_row(among(brokers, self.table.brokers)[self.table.replicas[rows]])

    def _rows(self, topics: Bools) -> Ints:
        firsts, lengths = self._starts[:-1][topics], np.diff(self._starts)[topics]
        return np.asarray(np.arange(lengths.sum()) + np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths))


def only_rule(brokers: Sequence[int], topics: Sequence[str], policy: Policy | None) -> Policy:
    """The policy with one more rule, as `--only` and `--topics` give it."""
    rule = Rule("--only", tuple(topics) or ("*",), only=Selector(frozenset(brokers)))
    policy = policy or Policy(file="--only")
    return structs.replace(policy, rules=(*policy.rules, rule))
