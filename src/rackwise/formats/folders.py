"""Where this user's state is kept: journals, and the sandbox."""

import os
from pathlib import Path


def state_home() -> Path:
    if chosen := os.environ.get("RACKWISE_STATE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "rackwise"
