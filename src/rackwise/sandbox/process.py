"""One node's process, which any later command can find.

The process holds a lock on its pid file for as long as it lives. So a pid is believed only while the file is locked,
and a stale one, which may by now be a stranger's, is never signalled.
"""

import fcntl
import os
import re
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


class Process:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "server.log"
        self._pid_file = folder / "pid"

    def launch(self, command: Sequence[str]) -> None:
        # The locked file is the child's standard input, and the child writes its own pid there: we may be killed at
        # any point without leaving a process that nobody can find.
        with self._pid_file.open("wb+") as pid_file, self.log.open("ab") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            child = subprocess.Popen(
                ["/bin/sh", "-c", 'echo $$ >&0 && exec "$@"', "sh", *command],
                cwd=self.folder,
                stdin=pid_file,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=child.wait, daemon=True).start()

    def pid(self) -> int | None:
        with suppress(FileNotFoundError), self._pid_file.open("rb", buffering=0) as file:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    return None
                if written := os.pread(file.fileno(), 32, 0):
                    return int(written)
                time.sleep(0.005)
        return None

    def signal(self, number: int) -> None:
        if pid := self.pid():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def last_error(self) -> str:
        """The line of the log that best says why the process ended."""
        with self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - 200_000, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()
        causes = [line for line in lines if re.match(r"(Caused by: |Exception in .*)?[\w.$]+(Exception|Error)\b", line)]
        return (causes or lines or ["its log is empty"])[-1].removeprefix("Caused by: ")[:300]
