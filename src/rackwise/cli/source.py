"""The flags that name a command's cluster."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn

import click
from click.core import ParameterSource

from rackwise.cli.options import RACKS, SETTING, option, with_flags
from rackwise.model import words
from rackwise.model.by_label import labels_in
from rackwise.model.connection import Connection
from rackwise.model.errors import BadInput
from rackwise.operations.source import Source, source_named
from rackwise.report.terminal import REHEARSAL, note, warn

if TYPE_CHECKING:
    from rackwise.operations.findings import Findings
    from rackwise.operations.session import Session

__all__ = ["Source", "opened", "warn_beside", "with_source"]

_CONNECTION_FLAGS = [
    option("-b", "--bootstrap-server", metavar="HOST:PORT", help="Brokers to connect to, with commas between."),
    option("-F", "--command-config", metavar="FILE", help="Client properties, as Kafka's own tools take them."),
    click.option("-X", "settings", type=SETTING, multiple=True, help="One client property. Repeatable."),
]
_ONE_CONTEXT = option("--context", multiple=True, metavar="NAME", help="A cluster named in the config file.")
_MANY_CONTEXTS = option(
    "--context", multiple=True, metavar="NAME", help="A cluster in the config file, or a glob such as '*'. Repeatable."
)
_OTHER_FLAGS = [
    option(
        "--snapshot",
        multiple=True,
        metavar="FILE",
        type=click.Path(readable=False),
        help="Work offline, from these files.",
    ),
    option("--racks", type=RACKS, help="Racks that the files lack, as 1-3=a,4-6=b."),
    option("--min-isr", type=click.IntRange(1, 32_767), metavar="N", help="The min ISR that the files lack."),
    option("--debug", is_flag=True, help="Log each request to standard error."),
]
_POLICY_FLAGS = [
    option("--policy", metavar="FILE", help="The placement policy; by default, the context's."),
    option("--no-policy", is_flag=True, help="Ignore the context's policy."),
    option("--cluster", metavar="NAME", help="What the policy calls this cluster; by default, the context's name."),
]
_JOURNAL_FLAG = option(
    "--journal",
    type=click.Choice(["cluster", "local"]),
    default="cluster",
    help="local does without the record in the topic _rackwise.",
)
_PLACES = ("bootstrap_server", "context", "snapshot")


def with_source(
    *, policy: bool = False, journal: bool = False, many: bool = False, own_labels: bool = False
) -> Callable[[Callable[..., int | None]], Callable[..., int | None]]:
    """Give a command the source flags. It receives `source`, or with `many` the list `sources`.

    Labels among its ids have been replaced by ids. With `own_labels` they are left, for a command of many clusters
    that calls `labels.resolved` for each.
    """

    def decorate(command: Callable[..., int | None]) -> Callable[..., int | None]:
        @wraps(command)
        def call(debug: bool, **given: Any) -> int | None:
            if debug:
                _log_requests()
            _prefer_flags_to_variables(given)
            names = given.pop("context")
            flags = {key: given.pop(key) for key in inspect.getfullargspec(source_named).kwonlyargs if key in given}
            sources = _sources(names, many, flags) if names else [source_named(None, **flags)]
            note(*(warning for source in sources for warning in source.warnings))
            if not own_labels and any(labels_in(tuple(given.values()))):
                from rackwise.cli.labels import resolved_alike

                sources, pairs = resolved_alike(sources, tuple(given.items()))
                given = dict(pairs)
            return command(sources=sources, **given) if many else command(source=sources[0], **given)

        always = [*_CONNECTION_FLAGS, _MANY_CONTEXTS if many else _ONE_CONTEXT, *_OTHER_FLAGS]
        return with_flags(call, [*always, *(_POLICY_FLAGS if policy else ()), *([_JOURNAL_FLAG] if journal else ())])

    return decorate


@contextmanager
def opened(source: Source, command: str, dry_run: bool) -> Iterator[Session]:
    """For a command that changes things. The local journal is locked before anything is read from it."""
    with source.session(catch_signals=True) as session:
        if source.rehearsal:
            note(REHEARSAL)
        with nullcontext() if dry_run else session.reserved(command):
            yield session


def warn_beside(session: Session, source: Source, found: Findings, changes: bool, verbose: bool = False) -> None:
    """Of other runs and their leavings, and of the record. `changes` is whether there is anything to do."""
    from rackwise.report.runs import beside

    warn(*beside(found, session.cluster.clock.now(), source.flags, verbose), *session.record_notes(changes))


@dataclass(frozen=True)
class _Unusable(Source):
    """A context that a glob took in, and whose settings are wrong. That is told in place of its answer."""

    reason: str = ""

    def cluster(self) -> NoReturn:
        raise BadInput(f"Context {self.context!r}: {self.reason}")


def _sources(given: Sequence[str], many: bool, flags: dict[str, Any]) -> list[Source]:
    """A glob stands for several clusters even if it matches one, so that a new context changes no script's output."""
    from rackwise.formats.contexts import Contexts

    if len(given) > 1 and not many:
        raise BadInput("This command takes one --context.")
    contexts = Contexts(given[0])
    matches = {glob: contexts.matching(glob) for glob in given if contexts.is_glob(glob)}
    if matches and not many:
        raise BadInput(
            f"This command takes one cluster, so --context cannot be a glob. Name one: {given[0]!r} matches "
            f"{words.some(matches[given[0]], 8)}."
        )

    def source(name: str) -> Source:
        try:
            return source_named(name, len(given) > 1 or bool(matches), contexts, **flags)
        except BadInput as error:
            if name in given:
                raise
            return _Unusable(Connection(()), name=name, context=name, one_of_several=True, reason=str(error))

    sources = [source(name) for name in dict.fromkeys(name for each in given for name in matches.get(each, [each]))]
    reasons = [each.reason for each in sources if isinstance(each, _Unusable)]
    if len(reasons) == len(sources) and len(set(reasons)) == 1:  # as when the flags are at fault
        raise BadInput(reasons[0])
    return sources


def _prefer_flags_to_variables(given: dict[str, Any]) -> None:
    """A cluster named on the command line is never mixed with one left in the environment."""
    origin = click.get_current_context().get_parameter_source
    if any(origin(key) is ParameterSource.COMMANDLINE for key in _PLACES):
        given.update({key: () for key in _PLACES if origin(key) is ParameterSource.ENVIRONMENT})


def _log_requests() -> None:
    import logging

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("rackwise")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    click.get_current_context().call_on_close(lambda: logger.removeHandler(handler))
