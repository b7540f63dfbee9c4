"""Following runs and throttles from one look of `watch` to the next.

The runs come from the record, which each look reads anyway. The configs of every topic are too many for each look.
So each look reads the brokers, the topics in the ledger and those last seen throttled, and only now and then the other
topics. A marked list that no ledger has can take that long to be found.
"""

import math
from dataclasses import dataclass, field

from rackwise.control.throttles import THROTTLES
from rackwise.control.watch.activity import Activity, overridden
from rackwise.model.admin import MIN_ISR, Configs, Resource
from rackwise.model.errors import RackwiseError
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Snapshot
from rackwise.operations.run_log import recorded_runs
from rackwise.operations.session import Session

EVERY_TOPIC_SECONDS = 300.0


@dataclass
class ActivityReader:
    session: Session
    failure: str | None = field(default=None, init=False)  # why the last read has no configs
    _throttled: frozenset[Resource] = field(default=frozenset(), init=False)
    _every_topic_at: float = field(default=-math.inf, init=False)

    def read(self, snapshot: Snapshot, every_topic: bool) -> tuple[Activity, Configs]:
        journal, now = self.session.journal, self.session.cluster.clock.now()
        every_topic = every_topic or now - self._every_topic_at >= EVERY_TOPIC_SECONDS
        try:
            ledger = journal.glance(LEDGER, Ledger) or Ledger()
            configs = self._configs(snapshot, ledger, every_topic)
        except RackwiseError as error:
            configs, found, self.failure = {}, None, str(error)
        else:
            found, self.failure = overridden(configs, ledger), None
            self._throttled = found.throttled_by_us | found.throttled_by_others
            if every_topic:
                self._every_topic_at = now
        unended = [run for run in recorded_runs(journal) if run.outcome is None]
        activity = Activity(
            at=now,
            running=tuple(run for run in unended if run.alive(now)),
            silent=tuple(run for run in unended if not run.alive(now)),
            whole=not (journal.failure or journal.denied or self.session.local_by_choice),
            overridden=found,
        )
        return activity, configs

    def _configs(self, snapshot: Snapshot, ledger: Ledger, every_topic: bool) -> Configs:
        """The brokers go first, so that credentials which may not read them find that out cheaply."""
        cluster = self.session.cluster
        configs = dict(cluster.configs([Resource("broker", str(b)) for b in snapshot.broker], THROTTLES))
        suspects = self._throttled.union(each.resource for each in ledger.overrides)
        names = snapshot.topic.keys() if every_topic else {each.name for each in suspects if each.kind == "topic"}
        if topics := [Resource("topic", name) for name in sorted(names) if name != RECORD_TOPIC]:
            configs |= cluster.configs(topics, (*THROTTLES, MIN_ISR))
        return configs
