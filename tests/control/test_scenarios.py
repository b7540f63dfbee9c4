"""Stories in scenarios/: some commands, a rule, and the transcript that they give. REWRITE=1 records the transcripts.

They are about the steps, so `apply` and `roll` skip the checks with which their commands begin.

cluster RACKS [voters=1,2,3] [zookeeper] [version=3.7] [disk=SIZE]
topic NAME 1,2,3 2,3,1 [min_isr=2] [size=SIZE]
[at SECONDS] EVENT          see `Story.happen`
apply t-0=4,2,3 [throttle=none] [per_broker=1] ...    cancel    roll [cap=1] [restart=nothing] ...
show
"""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from rackwise.batching.batches import rollable
from rackwise.cluster.simulated import Physics, SimulatedCluster
from rackwise.control.apply import Moves, preflight
from rackwise.control.apply.direction import Back, Forward
from rackwise.control.roll import Roll, RollOptions
from rackwise.control.roll.homes import Homes
from rackwise.control.roll.state import ROLL, Holding, Restarted, RollRecord
from rackwise.formats.values import parse_ids, parse_size
from rackwise.model import words
from rackwise.model.action import AlterConfigs, Elect, MoveLogDirs, Notice, Reassign
from rackwise.model.admin import Cause, Rejection, Resource
from rackwise.model.errors import RackwiseError
from rackwise.model.moves import Limits, Status, Throttle
from rackwise.model.nodes import DisruptionBudget, Follow, Job, NodeReport, Recovery, Restart, RunHook
from rackwise.model.snapshot import PartitionId, Quorum, Topic, Voter
from rackwise.operations.batches import handover
from rackwise.report.stopping import blocked_reason
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator, plan_of

SCENARIOS = sorted((Path(__file__).parent / "scenarios").glob("*.txt"))


def numbers(text):
    return tuple(map(int, text.split(",")))


def pid(text):
    return PartitionId(text.rpartition("-")[0], int(text.rpartition("-")[2]))


def short(key):
    return key.replace(".replication.throttled", "").replace("min.insync.replicas", "min-isr")


class Story:
    """Also the driver of its rolls."""

    def __init__(self):
        self.lines, self.operator, self.topics = [], None, {}

    def do(self, line):
        verb, *rest = line.split()
        options = dict(word.split("=", 1) for word in rest if "=" in word)
        if verb == "cluster":
            self.racks, self.options, self.topics, self.operator = rest[0], dict.fromkeys(rest[1:]) | options, {}, None
        elif verb == "topic":
            size = parse_size(options.get("size", "100MB"))
            rows = [{"replicas": numbers(word), "size": size} for word in rest[1:] if "=" not in word]
            self.topics[rest[0]] = rows, int(options.get("min_isr", 2))
        else:
            self.operator = self.operator or self.build()
            if verb == "at":
                self.cluster.clock.after(float(rest[0]), lambda: self.happen(*rest[1:]))
            elif verb in ("apply", "cancel", "roll"):
                self.began = self.cluster.clock.now()
                try:
                    getattr(self, verb)(options)
                except Killed:
                    self.say("killed")
                except RackwiseError as error:
                    self.say(f"{type(error).__name__}: {error}")
            else:
                self.happen(verb, *rest)

    def build(self):
        voters = numbers(self.options["voters"]) if "voters" in self.options else ()
        control = {"quorum": Quorum(voters[0], 2000, tuple(Voter(n, 10**6) for n in voters))} if voters else {}
        control |= {"zookeeper_controller": 1} if "zookeeper" in self.options else {}
        start = snapshot(
            self.racks,
            {name: rows for name, (rows, _) in self.topics.items()},
            disk=parse_size(self.options.get("disk", "1TB")),
            **control,
        )
        start = replace(start, topics=tuple(Topic(name, min_isr) for name, (_, min_isr) in self.topics.items()))
        self.cluster = SimulatedCluster(start, Physics(self.options.get("version", "4.4")))
        self.reports, self.slow, self.followed, self.die_before, self.began, self.recovered_at = {}, {}, (), None, 0, {}
        self.asked, self.hook_ends, self.stays_stuck = Counter(), 0, False
        operator = Operator(self.cluster, self)
        operator.before_action = self.transcribe
        return operator

    def happen(self, verb, *rest):
        cluster, node = self.cluster, int(rest[0]) if rest and rest[0].isdecimal() else None
        events = {
            "crash": lambda: cluster.nodes.kill(node),
            "stop": lambda: cluster.nodes.stop(node),
            "start": lambda: cluster.nodes.start(node),
            "wedge": lambda: cluster.nodes.wedge(node, pid(rest[1]) if rest[1:] else None),
            "heal": lambda: cluster.nodes.heal(node),
            "cordon": lambda: cluster.nodes.cordon(node),
            "lead": lambda: cluster.nodes.make_controller(node),
            "wait": lambda: cluster.clock.sleep(node),
            "cut-off": lambda: cluster.cut_off(node),
            "interrupt": lambda: self.operator.signals.append(signal.SIGINT),
            "die-before": lambda: setattr(self, "die_before", rest[0]),
            "produce": lambda: cluster.produce(pid(rest[0]), parse_size(rest[1])),
            "move": lambda: cluster.admin.reassign({pid(rest[0]): numbers(rest[1])}),
            "delete": lambda: cluster.admin.delete_topic(rest[0]),
            "create": lambda: cluster.admin.create_topic(rest[0], [numbers(rest[1])], {"min.insync.replicas": "2"}),
            "set": lambda: cluster.admin.alter_configs(
                {Resource(*rest[:2]): {rest[2]: None if rest[3] == "none" else rest[3]}}
            ),
            "rival": lambda: setattr(cluster.group, "rival", None if rest[0] == "none" else rest[0]),
            "no-lease": lambda: setattr(cluster.group, "unavailable", "it is denied"),
            "deny": lambda: cluster.denied.add((rest[0], rest[1] if rest[1:] else None)),
            "slow": lambda: self.slow.update({node: float(rest[1])}),
            "pod": lambda: self.report(
                node,
                **{"stuck": None, "outdated": "outdated" in rest} | ({"stuck": rest[1]} if rest[1] != "fine" else {}),
            ),
            "budget": lambda: [
                self.report(b, budget=DisruptionBudget("pdb", node)) for b in range(1, len(self.racks) + 1)
            ],
            "ignore": lambda: self.ignore(rest[0], int(rest[1])),
            "refuse": lambda: setattr(
                cluster,
                "reassign",
                lambda asked: (
                    {pid(rest[0]): Rejection(Cause.POLICY, "no")}
                    | cluster.admin.reassign({p: to for p, to in asked.items() if p != pid(rest[0])})
                ),
            ),
            "hook": lambda: setattr(self, "hook_ends", cluster.clock.now() + node),
            "stays": lambda: setattr(self, "stays_stuck", rest[0] == "stuck"),
            "unbudget": lambda: self.report(node, budget=DisruptionBudget(rest[-1], 1)),
            "hang": lambda: cluster.nodes.hang(node, float(rest[1])),
            "reload": lambda: cluster.nodes.reload_logging(node),
            "root-level": lambda: cluster.nodes.edit_root_level(node, rest[1]),
            "vouch": lambda: self.report(node, vouched={"restarted": True, "not-restarted": False}.get(rest[1])),
            "state-url": lambda: self.report(node, recovery_unknown=None if rest[1] == "answers" else "no answer"),
            "start-over": self.start_over,
            "fail": lambda: self.report(node, job=Job("restart", failure="exit status 2")),
            "show": self.show,
        }
        events[verb]()

    def ignore(self, call, times):
        """The next few such requests are answered, and not carried out."""
        real, left = getattr(self.cluster, call), iter(range(times))
        setattr(self.cluster, call, lambda *asked: {} if next(left, None) is not None else real(*asked))

    def start_over(self):
        record = self.operator.journal.read(ROLL, RollRecord)
        attempts = tuple(replace(attempt, again=True) for attempt in record.attempts)
        self.operator.journal.write(ROLL, replace(record, done=(), attempts=attempts))

    def report(self, node, **facts):
        self.reports[node] = replace(self.reports.get(node, NodeReport()), **facts)

    def say(self, text):
        self.lines.append(f"{self.cluster.clock.now() - self.began:3.0f}s {text}")

    def show(self):
        self.lines += [f"     {p.id} on {list(p.replicas)}, led by {p.leader}" for p in self.cluster.truth().partitions]
        for resource, values in sorted(self.cluster.overrides().items()):
            self.lines.append(
                f"     {resource.kind} {resource.name}: {' '.join(f'{short(k)}={v}' for k, v in values.items())}"
            )

    def transcribe(self, action):
        if type(action).__name__ == self.die_before:
            self.die_before = None
            raise Killed
        match action:
            case Reassign(targets):
                self.say(", ".join(f"move {p} to {list(to)}" if to else f"cancel {p}" for p, to in targets.items()))
            case Elect(partitions):
                self.say(f"elect {words.some(partitions, 4)}")
            case AlterConfigs(changes) if next(iter(changes)).kind != "broker_logger":
                places = {}
                for resource, values in sorted(changes.items()):
                    for key, value in values.items():
                        places.setdefault(f"{short(key)}={value}", []).append(resource.name)
                self.say("set " + "; ".join(f"{setting} on {','.join(names)}" for setting, names in places.items()))
            case MoveLogDirs() | Notice():
                self.say(getattr(action, "text", "move log dirs"))
            case Restart(nodes) | Restarted(nodes):
                self.say(f"{type(action).__name__.lower()} {words.ids(nodes)}")
            case Holding(blocked):
                self.say("; ".join(f"hold {each.node}: {blocked_reason(each)}" for each in blocked))

    def apply(self, options):
        moves = {key: numbers(options.pop(key)) for key in list(options) if "-" in key}
        rates = [parse_size(rate) for rate in options.pop("throttle", "none").split("..") if rate != "none"]
        limits = {key: int(value) for key, value in options.items()}
        direction = Back() if limits.pop("undo", 0) else Forward()
        limits = Limits(throttle=Throttle(rates[0], rates[-1]) if rates else None, **limits)
        start, ledger = self.cluster.snapshot(), self.operator.ledger
        work = preflight.prepare(plan_of(moves), direction, start, limits, ledger)
        self.ended(self.operator.run(lambda: Moves.begin(work, limits, ledger, start, self.began)))

    def cancel(self, _):
        moved = self.operator.cancel()
        self.lines += [f"     not {partition}: {why}" for partition, why in moved.work.held.items()]
        self.ended(moved.ran)

    def ended(self, ran):
        state = ran.operation and ran.operation.state
        statuses = zip(state.lanes.moves, state.status, strict=True) if state else ()
        outcomes = ", ".join(f"{move.id} {Status(n).name.lower()}" for move, n in statuses)
        self.say(f"end: {outcomes}. {state.stopping.why if state and state.stopping else ''}".strip())

    def roll(self, options):
        self.manner, self.identities, self.failing = (
            options.pop("restart", "now"),
            options.pop("identity", ""),
            options.pop("failing", ""),
        )
        self.reports = {node: replace(report, job=None) for node, report in self.reports.items()}
        kinds = {
            "nodes": parse_ids,
            "force_nodes": lambda text: frozenset(numbers(text)),
            "condition": str,
            "accept_unavailable": lambda text: (text,),
        }
        given = {"cap": 99, "canary": False} | {key: kinds.get(key, int)(value) for key, value in options.items()}
        start, stored = self.cluster.truth(), self.operator.journal.read(ROLL, RollRecord)
        nodes = given.pop("nodes", None) or rollable(start)
        begun = Roll.begin(
            stored or RollRecord(tuple(sorted(nodes)), 0), stored, Homes(), RollOptions(**given), start, self.began
        )
        state = self.operator.run(lambda: begun, self, handover=handover(stored)).operation.state
        self.say(
            f"end: restarted {words.ids(state.record.done) or 'none'}. {state.halt.why if state.halt else ''}".strip()
        )

    def observe(self, _):
        running = self.cluster.clock.now() < self.hook_ends
        reports = {n: replace(r, job=r.job and replace(r.job, running=running)) for n, r in self.reports.items()}
        for node in self.followed:
            left = self.recovered_at.get(node, 0) - self.cluster.clock.now()
            identity = (
                str(self.asked[node] if self.manner == "queued" else self.cluster.nodes.starts(node))
                if self.identities
                else None
            )
            reports[node] = replace(
                reports.get(node, NodeReport()), identity=identity, recovery=Recovery(int(left)) if left > 0 else None
            )
        return reports

    def perform(self, action):
        if isinstance(action, Follow):
            self.followed = action.nodes
            return {}
        task = action.hook if isinstance(action, RunHook) else "restart"
        for node in action.nodes:
            self.asked[node] += task == "restart"
            self.report(node, job=Job(task, failure="exit status 1" if task == self.failing else None))
            if task == "restart" and self.manner in ("now", "later", "queued", "kill", "pause"):
                self.cluster.clock.after(
                    20 * (self.manner in ("later", "queued")), lambda node=node: self.restart(node)
                )
        refusal = {"forbidden": Cause.UNAVAILABLE, "lost": Cause.RETRY}.get(self.manner) if task == "restart" else None
        return dict.fromkeys(action.nodes, Rejection(refusal, "the driver says no")) if refusal else {}

    def close(self):
        pass

    def restart(self, node):
        nodes = self.cluster.nodes
        if self.manner == "pause":
            self.pause(node)
            return
        (nodes.kill if self.manner == "kill" else nodes.stop)(node)
        self.recovered_at[node] = self.cluster.clock.now() + self.slow.get(node, 0)
        self.report(node, stuck="crash-looping" if self.stays_stuck else None, outdated=False)
        nodes.start(node, 10**6 if self.stays_stuck else self.slow.get(node, 0))

    def pause(self, node):
        """It leaves and comes back, but is the same process."""
        logger = Resource("broker_logger", str(node))
        levels = self.cluster.overrides().get(logger, {})
        self.cluster.nodes.restart(node)
        self.cluster.clock.after(5, lambda: self.cluster.admin.alter_configs({logger: levels}))


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_scenario(path):
    story, told = Story(), []
    for block in path.read_text().rstrip("\n").split("\n\n"):
        commands, story.lines = block.partition("\n----")[0], []
        for line in commands.splitlines():
            if not line.startswith("#"):
                story.do(line)
        told.append("\n".join([commands, "----", *story.lines]))
    if os.environ.get("REWRITE"):
        path.write_text("\n\n".join(told) + "\n")
    assert "\n\n".join(told) + "\n" == path.read_text()
