"""Keeping one run's claim on the record: making the topic, claiming it, and catching up after an outage."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rackwise.cluster.interface import Cluster
from rackwise.control.apply.plans import LAST_PLAN
from rackwise.control.operation import Operation
from rackwise.journal import Journal
from rackwise.journal.log import Claimant
from rackwise.journal.record import ClusterRecord
from rackwise.model import words
from rackwise.model.action import Notice
from rackwise.model.errors import BadInput, Denied, Unfinished
from rackwise.model.plan import Plan
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_FACTOR, RECORD_PARTITION, RECORD_TOPIC
from rackwise.model.run import Outcome
from rackwise.model.snapshot import Replicas
from rackwise.operations import record_topic
from rackwise.operations.marks import glance_at_marks
from rackwise.operations.run_log import RunLog
from rackwise.operations.runnable import Runnable, Tell

ATTEMPTS = 3  # at the start of a run, before it goes on without the record
CLOSING_SECONDS, POLL_SECONDS = 15.0, 0.5
RETRY_SECONDS = 30.0  # between attempts to create the topic, since each looks at the whole cluster


class Recording:
    def __init__(
        self,
        cluster: Cluster,
        journal: Journal,
        policy: Callable[[], Policy | None],
        runnable: Runnable[Any],
        tell: Tell,
    ) -> None:
        self._cluster, self._journal, self._policy, self._runnable = cluster, journal, policy, runnable
        self._tell, now = tell, cluster.clock.now()
        self.log = RunLog(journal, runnable.command, runnable.summary, runnable.subject, runnable.claim, now)
        self.started = False
        self._unclaimed: str | None = None  # why
        self._create_at = 0.0

    @property
    def trouble(self) -> str | None:
        return (self._unclaimed or self._journal.trouble) if self._wanted else None

    @property
    def _wanted(self) -> bool:
        record = self._journal.cluster_record
        return record is not None and (record.exists or self._runnable.creates_record or bool(self._journal.failure))

    def keep_up(self) -> bool:
        """Before each look on which the run may act. True if the record knew more than the run began with."""
        news, unclaimed = False, not self._journal.claimed
        for _ in range(1 if self.started else ATTEMPTS):
            if (record := self._journal.cluster_record) and not self._journal.claimed:
                if not self.started:
                    self._journal.read_on()
                news |= self._claim(record)
        self._journal.catch_up()
        if not self.started or (unclaimed and self._journal.claimed):
            self.log.open(self._cluster.clock.now())
        if not self.started:
            self.started = True
            self._grow()
        return news

    def close(self, operation: Operation | None, outcome: Outcome) -> None:
        """The next run may be on another machine, so the record is given a little time to take the last writes."""
        journal, clock = self._journal, self._cluster.clock
        self.log.close(operation, outcome, clock.now())
        deadline = clock.now() + (CLOSING_SECONDS if outcome is not Outcome.INTERRUPTED else 0)
        while journal.claimed and journal.behind and clock.now() < deadline:
            clock.sleep(POLL_SECONDS)
            journal.read_on()
            journal.catch_up()

    @property
    def behind(self) -> bool:
        return self._wanted and self._journal.behind

    def _claim(self, record: ClusterRecord) -> bool:
        journal, run, documents = self._journal, self.log.run, self._runnable.documents
        may_create = self._runnable.creates_record and self._cluster.clock.now() >= self._create_at
        if not (journal.failure or record.exists or may_create):
            return False
        relied_on = any(journal.known.get(name) and journal.recorded_at(name) is not None for name in documents)
        if not journal.failure:
            with journal.asking():
                self._prepare_topic(record)
        news = False
        if journal.cluster_record and not journal.failure:
            news = journal.claim(Claimant(run.id, run.command, run.who, run.claim), documents)
        if journal.denied and relied_on and not self.started:
            raise Denied(f"Nothing was changed: what was shown came from the record, but {journal.denied}.")
        self._unclaimed = None if journal.claimed else journal.failure
        return news

    def _prepare_topic(self, record: ClusterRecord) -> None:
        if record.exists:
            record_topic.require_compacted(self._cluster)
            return
        self._create_at = self._cluster.clock.now() + RETRY_SECONDS if self.started else 0.0
        record_topic.require_rights(self._cluster)
        record_topic.create(self._cluster, self._placed())
        record_topic.keep_out_of(self._cluster, self._runnable.draining)

    def _grow(self) -> None:
        """Only a run that takes turns by the lease moves it, and not when its own plan does."""
        record, plan = self._journal.cluster_record, self._runnable.plan
        if not (record and self._journal.claimed and self.log.run.claim.exclusive):
            return
        whole = record.in_sync >= record.replicas  # a move could wait for ever on a replica that is down
        planned = plan is not None and any(change.id == RECORD_PARTITION for change in plan.partitions)
        if record.replicas < RECORD_FACTOR and whole and not planned:
            with suppress(Unfinished):
                replicas = self._placed()
                if added := replicas[record.replicas :]:
                    self._tell(Notice(f"Giving topic {RECORD_TOPIC} a replica on {words.named('broker', added)}."))
                    record_topic.grow(self._cluster, replicas)
                    record_topic.keep_out_of(self._cluster, self._runnable.draining)

    def _placed(self) -> Replicas:
        """Brokers that a plan was to remove stay clear of it after that run too, until another plan is applied."""
        retiring = set(self._runnable.emptying)
        if self._runnable.plan is None:
            with suppress(BadInput):
                last = self._journal.glance(LAST_PLAN, Plan)
                retiring.update(last.claims.remove if last and last.claims else ())
        marks, _ = glance_at_marks(self._journal)
        retiring.update(marks.retired)
        return record_topic.placed(self._cluster, self._policy, self._runnable.plan, retiring)
