"""Taking a sandbox down when the process that owns it dies, even by SIGKILL.

A small second process waits on a pipe that only the owner writes to. The kernel closes the pipe however the owner
ends, and the watcher then takes the sandbox down, with any node that another command has restarted meanwhile.
"""

import subprocess
import sys
from pathlib import Path

_WATCH = """
import sys
sys.stdin.read()
sys.path[:0] = sys.argv[2:]
from rackwise.sandbox import Sandbox
Sandbox(sys.argv[1]).down()
"""


class Tether:
    def __init__(self, folder: Path) -> None:
        self._watcher = subprocess.Popen(
            [sys.executable, "-P", "-c", _WATCH, str(folder), str(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of a Ctrl-C meant for the owner
        )

    def cut(self) -> None:
        self._watcher.kill()
        self._watcher.communicate()
