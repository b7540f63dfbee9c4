"""Formatting a KRaft node's log dirs without starting a JVM for each.

Kafka's storage tool writes two things: `meta.properties`, which is a few lines of text, and the records that a new
cluster starts from, which name no node and no cluster. So the tool runs once for a Kafka version, and its records are
copied from the cache.
"""

import base64
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rackwise.model.errors import Unfinished
from rackwise.sandbox.jvm import Jvm
from rackwise.sandbox.layout import CONTROLLER, HOST
from rackwise.sandbox.settings import as_properties


def new_id() -> str:
    """One of Kafka's ids. Its first byte is fixed so that it never starts with a dash and reads as a flag."""
    return base64.urlsafe_b64encode(b"\xb0" + secrets.token_bytes(15)).decode().rstrip("=")


def format_node(jvm: Jvm, cluster_id: str, node: int, log_dirs: Sequence[Path], voter: bool) -> None:
    """The first of `log_dirs` is the one that holds the metadata log."""
    if voter:
        shutil.copytree(_first_records(jvm), log_dirs[0], dirs_exist_ok=True)
    for log_dir in log_dirs:
        log_dir.mkdir(parents=True, exist_ok=True)
        identity = {"version": "1", "cluster.id": cluster_id, "node.id": str(node), "directory.id": new_id()}
        (log_dir / "meta.properties").write_text(as_properties(identity))


def _first_records(jvm: Jvm) -> Path:
    kept = jvm.cache / "formatted"
    if kept.exists():
        return kept
    with tempfile.TemporaryDirectory(dir=jvm.cache) as scratch:
        settings = {  # the tool wants an address, but opens no socket
            "process.roles": "controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{HOST}:9093",
            "controller.listener.names": CONTROLLER,
            "listeners": f"{CONTROLLER}://{HOST}:9093",
            "log.dirs": f"{scratch}/formatted",
        }
        file = Path(scratch, "server.properties")
        file.write_text(as_properties(settings))
        command = jvm.command("kafka.tools.StorageTool", "format", "--cluster-id", new_id(), "--config", str(file))
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if ran.returncode:
            said = (ran.stderr + ran.stdout).strip().partition("\n")[0]
            raise Unfinished(f"The storage tool of Kafka {jvm.distribution.version} failed: {said}")
        Path(scratch, "formatted", "meta.properties").unlink()
        with suppress(OSError):  # another sandbox was quicker
            Path(scratch, "formatted").rename(kept)
    return kept
