"""The `rackwise` command, and the one place where errors become exit statuses."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import click

from rackwise import __version__
from rackwise.model.errors import BadInput, Interrupted, RackwiseError, Refused
from rackwise.report.silence import breaking_silence

# A command's module is imported only when it runs, so its one-line summary is kept here.
COMMANDS = {
    "Look": {
        "status": "Show load, skew and health, by broker and rack.",
        "top": "Show which brokers are hot, and why.",
        "snapshot": "Save the cluster as one JSON file.",
        "check": "List what breaks the policy or the rack rule.",
        "what-if": "Say what survives a loss, and how many brokers are needed.",
        "history": "List who changed what, when, and how it ended.",
        "report": "Write one self-contained HTML page.",
    },
    "Move": {
        "plan": "Find the fewest moves that reach a goal.",
        "apply": "Carry out a plan, or resume one.",
        "cancel": "Stop moves in flight, and clear our throttles.",
        "throttle": "Change the pace of the moves in progress.",
        "elect": "Hand partitions back to their preferred leaders.",
        "broker": "Retire, replace, rebuild, demote or reinstate a broker.",
        "topicmappr": "Take topicmappr's flags, and give its output.",
    },
    "Restart": {
        "ok-to-stop": "Say whether these nodes may be down together now.",
        "roll": "Restart nodes in the fewest safe batches.",
        "reconfigure": "Change broker settings with the fewest restarts.",
        "features": "Show who runs which release, and finalize an upgrade.",
    },
    "Keep": {
        "policy": "Start a policy file, or export one for the plugin.",
        "topic": "Create or grow a topic, placed by policy.",
        "watch": "Serve metrics and admission, and repair violations.",
    },
    "Try": {
        "sandbox": "Run a real Kafka cluster on this machine.",
        "demo": "Relieve a hot broker and add three, under a producer.",
    },
}
NAMES = [name for section in COMMANDS.values() for name in section]
ONGOING = {"status", "top", "watch", "sandbox", "demo"}  # once one has spoken, it may rightly be quiet for long


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in NAMES:
            return None
        command: click.Command = import_module(f"rackwise.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(max(map(len, NAMES))), line) for name, line in section.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="rackwise %(version)s")
def root() -> None:
    """Place, move and police Kafka replicas, and restart the brokers under them, without failing a write.

    \b
    Example:
      rackwise plan -b kafka1:9092 --out plan.json
      rackwise apply -b kafka1:9092 plan.json
    """


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. A command returns 1 for a no that it has already explained."""
    try:
        return int(root.main(list(arguments), "rackwise", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        context = error.ctx if isinstance(error, click.UsageError) else None
        message = " ".join(error.format_message().split())
        stop = "" if message.endswith((".", "?", "?)")) else "."
        return _fail(2, f"{message}{stop} See `{context.command_path if context else 'rackwise'} --help`.")
    except Interrupted as error:
        return _fail(128 + error.signal, str(error))
    except (KeyboardInterrupt, click.Abort):
        return _fail(128 + signal.SIGINT, "Interrupted.")
    except RackwiseError as error:
        return _fail(status_of(error), str(error))
    except Exception as error:
        if os.environ.get("RACKWISE_TRACEBACK"):
            raise
        # Only the kind is shown: a stranger's message may quote a secret.
        return _fail(3, f"A bug in rackwise ({type(error).__name__}). Set RACKWISE_TRACEBACK=1 and report the output.")


def status_of(error: RackwiseError) -> int:
    return 1 if isinstance(error, Refused) else 2 if isinstance(error, BadInput) else 3


def _fail(status: int, message: str) -> int:
    from rackwise.report.terminal import note

    note(f"rackwise: {message}")
    return status


def _terminated(number: int, _: object) -> NoReturn:
    if signal.getsignal(signal.SIGHUP) is _terminated:  # hangups come in twos and threes, and must not cut cleaning up
        signal.signal(signal.SIGHUP, lambda *_: None)
    raise Interrupted("Terminated." if number == signal.SIGTERM else "Hung up.", number)


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's thread pool only slows our start
    gc.set_threshold(200_000)  # a large snapshot is millions of objects, and none of them is in a cycle
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # we were started with it closed
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    alias = ["topicmappr"] if Path(sys.argv[0]).name == "topicmappr" else []
    try:
        signal.signal(signal.SIGTERM, _terminated)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(signal.SIGHUP, _terminated)
        arguments = [*alias, *sys.argv[1:]]
        with breaking_silence(until_output=not ONGOING.isdisjoint(arguments[:1])):
            status = run(arguments)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    except Interrupted as error:  # while another error was being told
        status = 128 + error.signal
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with suppress(OSError):  # what `--debug` could not write would be tried again on the way out, for a status of 120
        sys.stderr.close()
    gc.freeze()  # objects need not be freed one by one on the way out
    sys.exit(status)
