"""An operator's command line, with `{id}`, `{host}` and `{rack}` as data.

The command runs in `sh`. Each placeholder becomes a quoted variable, so that shell never parses a value. A second shell
would, as with ssh or `sh -c '...'`, so there a value that is not plain is refused.

It has a session of its own and writes to files, never to our terminal or a pipe. So neither Ctrl-C, a hangup nor our
own death cuts a restart in half.
"""

import math
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath

from rackwise.drivers.places import Places
from rackwise.model.errors import BadInput, Unfinished

RELAY_SECONDS = 0.2
LONGEST_LINE = 2**16  # bytes; a longer one is shown in parts
_TOKEN = re.compile(r"""(?<!\$)\{(id|host|rack)\}|\\.|['"]""", re.DOTALL)
_PLAIN = re.compile(r"(?!-)[\w.:/@+=,-]*")
_SECOND_SHELLS = {"ssh", "eval", "su", "ansible", "pdsh", "watch", "xargs", "gcloud", "tsh"}


class ShellCommand:
    def __init__(self, flag: str, template: str, places: Places, show: Callable[..., None] | None = None) -> None:
        """`show(*lines)` is given the command's standard output as it comes."""
        try:
            words = shlex.split(template)
        except ValueError as error:
            raise BadInput(f"{flag}: {str(error).lower()}. Check its quotes.") from None
        if not words:
            raise BadInput(f"{flag} is empty. Give a command.")
        self._flag, self._places, self._show = flag, places, show
        self._script = _with_variables(template)
        self._used = {match[1] for match in _TOKEN.finditer(template) if match[1]}
        inside_text = any(re.search(r"[\s;|&]", word) and re.search(r"\{(host|rack)\}", word) for word in words)
        after_c = any(re.fullmatch(r"-\w*c", a) and "{" in b for a, b in pairwise(words))
        self._parsed_again = inside_text or after_c or any(PurePath(word).name in _SECOND_SHELLS for word in words)

    def check(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self._variables(node)

    def run(self, node: int, seconds: float | None = None) -> str:
        """Run the command for this node, and return its standard output."""
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen(
                ["/bin/sh", "-c", self._script],
                env=os.environ | self._variables(node),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            deadline, shown = math.inf if seconds is None else time.monotonic() + seconds, 0
            while process.returncode is None:
                if time.monotonic() >= deadline:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                    raise Unfinished(f"it gave no answer in {seconds:g} s")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(RELAY_SECONDS)
                shown = self._relay(node, out.fileno(), shown, ended=process.returncode is not None)
            if status := process.returncode:
                err.seek(max(0, err.seek(0, os.SEEK_END) - 300))
                last = err.read().decode(errors="replace").strip().splitlines()[-1:]
                raise Unfinished(": ".join([f"exit status {status}", *last]))
            out.seek(0)
            return out.read(65_536).decode(errors="replace").strip()

    def _relay(self, node: int, file: int, shown: int, ended: bool) -> int:
        """Show the lines that follow the first `shown` bytes, and return how many have been shown now."""
        size = os.fstat(file).st_size
        if size < shown:  # `> /dev/stdout` starts the file again
            shown = 0
        while self._show and shown < size:
            chunk = os.pread(file, LONGEST_LINE, shown)
            whole = chunk[: chunk.rfind(b"\n") + 1] or (chunk if ended or len(chunk) == LONGEST_LINE else b"")
            if not whole:
                break
            shown += len(whole)
            lines = (line.decode(errors="replace").expandtabs() for line in whole.splitlines())
            with suppress(OSError, ValueError):  # the terminal has gone, which is no failure of the command
                self._show(*(f"[{self._flag} {node}] {line}" for line in lines))
        return shown

    def _variables(self, node: int) -> dict[str, str]:
        place = self._places.of(node)
        values = {"id": str(node), "host": place.host or "", "rack": place.rack or ""}
        for name in sorted(self._used):
            value = self._places.value(node, name)
            if value.startswith("-") or (self._parsed_again and not _PLAIN.fullmatch(value)):
                raise BadInput(
                    f"{self._flag}: the {name} of node {node}, {value!r}, could be read as syntax there. "
                    f"Use a script that reads $RACKWISE_NODE_{name.upper()}."
                )
        return {f"RACKWISE_NODE_{name.upper()}": value.replace("\0", "") for name, value in values.items()}


def _with_variables(template: str) -> str:
    """Replace each placeholder with a shell variable, quoted to suit the quotes that it stands in."""
    quote = ""

    def replaced(match: re.Match[str]) -> str:
        nonlocal quote
        if match[1]:
            variable = f"${{RACKWISE_NODE_{match[1].upper()}}}"
            return {"": f'"{variable}"', '"': variable, "'": f"'\"{variable}\"'"}[quote]
        if quote == "'":
            quote = "" if match[0].endswith("'") else quote  # a backslash escapes nothing here
        elif match[0] in ("'", '"') and quote in ("", match[0]):
            quote = "" if quote else match[0]
        return match[0]

    return _TOKEN.sub(replaced, template)
