"""Seeded random histories of `apply` on brokers with several log dirs, which fill and fail.

Brokers crash, requests are lost and runs are killed, each kill followed by another machine. A history is carried to its
end, or cancelled, or rolled back.
"""

import signal
from functools import partial
from random import Random

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Faults, Physics, SimulatedCluster
from rackwise.control.throttles import DISK_RATE
from rackwise.journal.memory import Memory
from rackwise.model.admin import CORDONED, Resource
from rackwise.model.errors import Refused, Unfinished
from rackwise.model.moves import Throttle
from rackwise.model.plan import Change, Claims, Plan
from rackwise.model.record import RECORD_PARTITION
from rackwise.model.snapshot import ANY_DIR, LogDir, LogDirId
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator
from tests.support.seeds import batches
from tests.support.simulating import overrides

BROKERS, PATHS = range(1, 5), ("/a", "/b", "/c")
MB, MAX_DISK = 10**6, 80
THEIRS = {Resource("broker", "1"): {DISK_RATE: "12345678"}}
LOOK_SECONDS = 5  # for which a change may rest on a look


class History:
    def __init__(self, seed):
        self.random = rng = Random(seed)
        rows = [
            {"replicas": rng.sample(BROKERS, n), "log_dirs": rng.choices(PATHS, k=n), "size": rng.randint(0, 300) * MB}
            for n in rng.choices([1, 2, 3], k=rng.randint(3, 8))
        ]
        start = snapshot("abca", {"t": rows}, min_isr=1)
        self.start = replace(start, brokers=tuple(replace(b, log_dirs=self.some_dirs()) for b in start.brokers))
        chance = rng.choice([0, 0.03, 0.1])
        faults = Faults(seed, chance / 2, chance, 2 * chance, rng.choice([0, 0.5, 2]), timeout=3)
        self.cluster = SimulatedCluster(self.start, Physics(version=rng.choice(["3.9", "4.4", "4.4"])), faults)
        self.cluster.admin.alter_configs(THEIRS)
        first = self.start.partitions[0]
        self.drained = (LogDirId(first.replicas[0], first.log_dirs[0]),) if rng.random() < 0.5 else ()
        claims = Claims(format=1, moves=0, lower_bound=0, remove_log_dirs=self.drained)
        self.plan = Plan(version=1, partitions=tuple(map(self.some_change, self.start.partitions)), claims=claims)
        self.limits = {
            "per_broker": rng.randint(1, 6),
            "throttle": rng.choice([None, Throttle(20 * MB, 20 * MB), Throttle(20 * MB, 100 * MB)]),
            "max_disk": MAX_DISK,
            "patience": 40,
        }
        self.ending = rng.choice(["finish", "finish", "cancel", "rollback"])
        self.operator, self.machines = Operator(self.cluster, shared=True), []
        self.operator.before_action, self.operator.before_request = self.before_action, self.before_request
        self.actions, self.kill_at, self.filled_at, self.crashed, self.cancelling = 0, set(), {}, set(), False
        mishaps = [self.crash, self.fill, self.fill, self.fail, self.hang_up]
        for _ in range(rng.randint(0, 4)):
            self.cluster.clock.after(rng.uniform(0, 12), rng.choice(mishaps))

    def some_dirs(self):
        """Each has room for one replica or a few."""
        return tuple(
            LogDir(path, 10_000 * MB + n, (2000 + self.random.randint(400, 700)) * MB) for n, path in enumerate(PATHS)
        )

    def some_change(self, partition):
        rng, target = self.random, list(partition.replicas)
        if rng.random() < 0.4:
            target[rng.randrange(len(target))] = rng.choice([b for b in BROKERS if b not in target])

        def some_dir(b):
            stays = b in partition.replicas and LogDirId(b, partition.log_dir(b)) not in self.drained
            open_ones = [path for path in PATHS if LogDirId(b, path) not in self.drained]
            return ANY_DIR if stays and rng.random() < 0.5 else rng.choice(open_ones)

        return Change(*partition.id, tuple(target), partition.replicas, tuple(map(some_dir, target)))

    def some_log_dir(self):
        change = self.random.choice(self.plan.partitions)
        b = self.random.choice(change.replicas)
        return LogDirId(b, change.named_dirs.get(b) or self.random.choice(PATHS))

    def crash(self):
        nodes, b = self.cluster.nodes, self.random.choice(BROKERS)
        self.crashed.add(b)
        self.random.choice([nodes.kill, nodes.stop])(b)
        self.cluster.clock.after(self.random.uniform(1, 30), lambda: nodes.start(b))

    def fill(self):
        place, amount = self.some_log_dir(), self.random.randint(100, 600) * MB
        self.filled_at[place] = self.cluster.clock.now()
        self.cluster.nodes.fill(place.broker, place.path, amount)
        self.cluster.clock.after(self.random.uniform(5, 90), lambda: self.cluster.nodes.fill(*self.of(place), -amount))

    def fail(self):
        place = self.some_log_dir()
        self.crashed.add(place.broker)
        self.cluster.nodes.fail_log_dir(*self.of(place))
        self.cluster.clock.after(self.random.uniform(5, 90), lambda: self.cluster.nodes.mend_log_dir(*self.of(place)))

    def hang_up(self):
        self.operator.signals[:] = self.operator.signals or [signal.SIGHUP]

    @staticmethod
    def of(place):
        return place.broker, place.path

    def before_action(self, _):
        self.actions += 1
        if self.actions in self.kill_at:
            raise Killed

    def before_request(self, call, request, *_):
        now = self.cluster.truth()
        if call == "move_log_dirs":
            copies = {
                (pid, b): path
                for (pid, b), path in request.items()
                if pid != RECORD_PARTITION
                and now.partition[pid].log_dir(b) not in (ANY_DIR, path)
                and b not in now.partition[pid].adding
                and b not in now.partition[pid].copying
            }
            if not self.cancelling:  # where a copy may have ended since the look; the next look stops it again
                self.copies_have_room(copies, now)
                self.copies_are_throttled(copies)
        if call == "reassign" and not self.cancelling and self.ending != "rollback":
            named = {change.id: change.named_dirs for change in self.plan.partitions}
            new = (
                (pid, b) for pid in request.keys() & named for b in set(request[pid]) - set(now.partition[pid].replicas)
            )
            self.copies_have_room({(pid, b): named[pid][b] for pid, b in new}, now)

    def copies_have_room(self, copies, now):
        """For themselves, and for the rest of what is on its way to the same log dir."""
        for place in {LogDirId(b, path) for (_, b), path in copies.items()}:
            disk = next((each for each in now.broker[place.broker].log_dirs if each.path == place.path), None)
            lately_filled = self.cluster.clock.now() - self.filled_at.get(place, -LOOK_SECONDS) < LOOK_SECONDS
            if disk is None or disk.failed or lately_filled:
                continue
            coming = sum(now.partition[pid].size for (pid, b), path in copies.items() if LogDirId(b, path) == place)
            if coming:
                coming += sum(yet_to_come(partition, place) for partition in now.partitions)
                assert disk.total_bytes - disk.free_bytes + coming <= disk.total_bytes * MAX_DISK / 100, str(place)

    def copies_are_throttled(self, copies):
        for pid, b in copies if self.limits["throttle"] else ():
            rate = self.cluster.overrides().get(Resource("broker", str(b)), {}).get(DISK_RATE)
            assert rate, f"{pid} is copied on broker {b} with no throttle"

    def no_log_dir_has_passed_max_disk(self):
        """Unless something else filled it. A broker that restarts may put a new replica anywhere, until it is seen."""
        for place, grown in self.cluster.peak_growth_by_dir().items():
            disk = next(each for each in self.start.broker[place.broker].log_dirs if each.path == place.path)
            if place not in self.filled_at and place.broker not in self.crashed:
                assert disk.total_bytes - disk.free_bytes + grown <= disk.total_bytes * MAX_DISK / 100, str(place)

    def attempt(self, run):
        """Whether it reached its goal."""
        try:
            moved = run()
        except Killed:
            self.machines.append(self.operator.machine)
            self.operator.machine = Memory()
        except Unfinished:
            pass
        except Refused as no:
            self.refusal = str(no)
            self.cluster.clock.sleep(30)
        else:
            if moved is None or moved.ran.halt is None:
                return True
        self.cluster.clock.sleep(self.random.uniform(2, 10))
        return False

    def persist(self, run):
        """It may fail for good only for want of room."""
        self.refusal = ""
        if any(self.attempt(run) for _ in range(12)):
            return True
        assert "--max-disk" in self.refusal + self.operator.said, self.refusal or self.operator.said[-600:]
        return False

    def check(self):
        forward = partial(self.operator.apply, self.plan, **self.limits)
        back = partial(forward, rollback=True)
        if self.ending == "finish":
            if self.persist(forward):
                self.replicas_are_in({change.id: change.named_dirs for change in self.plan.partitions})
        else:
            self.kill_at.add(self.random.randint(10, 80))
            self.attempt(forward)
        if self.ending == "rollback" and not self.operator.missed_the_record and self.persist(back):
            undisturbed = (p for p in self.start.partitions if self.crashed.isdisjoint(p.replicas))
            self.replicas_are_in({p.id: dict(zip(p.replicas, p.log_dirs, strict=True)) for p in undisturbed})
        self.cancelling = True
        self.attempt(self.operator.cancel)
        self.settle()
        self.nothing_is_left()
        self.no_log_dir_has_passed_max_disk()

    def replicas_are_in(self, wanted):
        self.cluster.clock.sleep(150)
        now = self.cluster.truth().partition
        assert {pid: {b: now[pid].log_dir(b) for b in dirs} for pid, dirs in wanted.items()} == wanted

    def settle(self):
        """Once all is well again, each machine that may know of a throttle cancels."""
        self.cluster.faults, self.operator.before_action = Faults(), None
        self.cluster.clock.sleep(150)
        self.operator.signals.clear()
        for machine in [self.operator.machine, *self.machines[::-1]] if self.operator.missed_the_record else [Memory()]:
            self.operator.machine = machine
            assert self.operator.cancel().ran.halt is None

    def nothing_is_left(self):
        """But the cordon of a drain."""
        assert not self.cluster.truth().in_flight
        left = overrides(self.cluster)
        for place in self.drained:
            resource = Resource("broker", str(place.broker))
            assert left.get(resource, {}).pop(CORDONED, place.path) == place.path
        assert {resource: values for resource, values in left.items() if values} == THEIRS


def yet_to_come(partition, place):
    b, future = place.broker, partition.copying.get(place.broker)
    if future:
        return partition.size - future.size if future.log_dir == place.path else 0
    if b in partition.adding and partition.log_dir(b) == place.path:
        return partition.size - partition.sizes[partition.replicas.index(b)]
    return 0


@pytest.mark.parametrize("seeds", batches(25))
def test_histories_with_log_dirs_that_fill_and_fail(seeds):
    for seed in seeds:
        history = History(seed)
        history.kill_at = {history.random.randint(1, 160) for _ in range(history.random.randint(0, 2))}
        try:
            history.check()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
