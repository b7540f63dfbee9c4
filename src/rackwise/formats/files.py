"""Reading a user's file, and writing one whole or not at all."""

import os
import secrets
import stat
import sys
from pathlib import Path

from rackwise.model.errors import BadInput

FilePath = str | os.PathLike[str]


def name_of(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def read_bytes(path: FilePath) -> bytes:
    """A text file's content as UTF-8; `-` is standard input."""
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {name_of(path)}: {error.strerror}. Check the path.") from error


def read_text(path: FilePath) -> str:
    return read_bytes(path).decode()


def write_whole(path: FilePath, content: bytes, mode: int = 0o666) -> None:
    """Replace the file in one step, durably; `-` is standard output. A link is followed, a pipe just written to."""
    if path == "-":
        sys.stdout.buffer.write(content)
        return
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(content)
        else:
            _replace(Path(path).resolve(), content, mode)
    except OSError as error:
        raise BadInput(f"Cannot write {os.fspath(path)}: {error.strerror}. Choose another path.") from error


def _replace(target: Path, content: bytes, mode: int) -> None:
    partial = target.with_name(f".rackwise-{secrets.token_hex(6)}")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if target.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
