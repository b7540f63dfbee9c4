"""The local journal: a folder for each cluster, with a file for each document."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from rackwise.formats.files import write_whole
from rackwise.formats.folders import state_home
from rackwise.journal.store import NO_EPOCH, Entry, Provenance
from rackwise.model.errors import BadInput, JournalUnwritable, Refused


class _File(Struct, omit_defaults=True):
    """Release 0.1.0 wrote only the first two keys."""

    format: int
    document: Raw
    at: float | None = None
    epoch: int = NO_EPOCH
    topic_id: str | None = None
    provenance: Provenance = Provenance.UNCLAIMED
    base: str | None = None
    off_record: bool = False


class Folder:
    def __init__(self, cluster_id: str) -> None:
        self.path = state_home() / f"cluster-{quote(cluster_id, safe='')}"

    def get(self, name: str) -> Entry | None:
        path = self._file(name)
        try:
            file = msgspec.json.decode(path.read_bytes(), type=_File)
            at = path.stat().st_mtime if file.at is None else file.at
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise BadInput(self.damaged(name, str(error))) from error
        base = None if file.base is None else file.base.encode()
        return Entry(
            bytes(file.document), at, file.epoch, file.topic_id, file.provenance, base, file.format, file.off_record
        )

    def put(self, name: str, entry: Entry) -> None:
        base = None if entry.base is None else entry.base.decode(errors="replace")
        file = _File(
            entry.format,
            Raw(entry.document),
            entry.at,
            entry.epoch,
            entry.topic_id,
            entry.provenance,
            base,
            entry.off_record,
        )
        with self._writable():
            write_whole(self._file(name), msgspec.json.encode(file) + b"\n", 0o600)

    def forget(self, name: str) -> None:
        with self._writable():
            self._file(name).unlink(missing_ok=True)

    def names(self, prefix: str) -> list[str]:
        written = {}
        for path in self.path.glob(f"{prefix}*.json"):
            with suppress(OSError):  # another command has just removed it
                written[path.stem] = path.stat().st_mtime_ns
        return sorted(written, key=written.__getitem__)

    def damaged(self, name: str, why: str) -> str:
        return f"Cannot read the journal {self._file(name)}: {why}. Repair it, or move it away."

    @contextmanager
    def locked(self, command: str) -> Iterator[None]:
        """Be this user's only command that changes this cluster. The lock ends with the process, however it ends."""
        with self._writable():
            lock = (self.path / "lock").open("a+")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                holder = lock.read().strip() or "Another rackwise"
                raise Refused(f"{holder} is already changing this cluster. Wait for it, or stop it first.") from None
            lock.truncate(0)
            lock.write(f"`rackwise {command}` (process {os.getpid()})\n")
            lock.flush()
            yield

    def _file(self, name: str) -> Path:
        return self.path / f"{quote(name, safe='')}.json"  # a name may come from the record, which others write

    @contextmanager
    def _writable(self) -> Iterator[None]:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
        except (OSError, BadInput) as error:
            cause = error.__cause__ or error
            reason = cause.strerror if isinstance(cause, OSError) else cause
            raise JournalUnwritable(
                f"Cannot write the journal in {self.path}: {reason}. Make it writable, or set RACKWISE_STATE_DIR to "
                "a writable folder and copy it there."
            ) from error
