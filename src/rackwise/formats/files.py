"""Reading a user's file as it was really saved, and writing one whole or not at all."""

import codecs
import errno
import io
import json
import os
import secrets
import stat
import sys
import zlib
from pathlib import Path
from typing import IO, TextIO

from rackwise.model import words
from rackwise.model.errors import BadInput, Unfinished

FilePath = str | os.PathLike[str]

LARGEST = 2**30  # bytes of a snapshot or a plan, after gzip is undone
LARGEST_SETTINGS = 4 * 2**20  # bytes of a file that people write by hand

_CHUNK = 2**20
_GZIP = b"\x1f\x8b"


def name_of(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def read_binary(path: FilePath, limit: int = LARGEST) -> bytes:
    """A file's bytes as they are, for a key store and the like; `-` is standard input."""
    try:
        if path == "-":
            return _bounded(sys.stdin.buffer, path, limit)
        with Path(path).open("rb") as file:
            found = os.fstat(file.fileno())
            if found.st_size > limit:
                raise _too_large(path, limit)
            return file.read() if stat.S_ISREG(found.st_mode) else _bounded(file, path, limit)
    except OSError as error:
        raise BadInput(f"Cannot read {name_of(path)}: {error.strerror or error}. Check the path.") from error


def read_bytes(path: FilePath, limit: int = LARGEST) -> bytes:
    """A text file's bytes, with gzip undone and no UTF-8 byte-order mark. A clean file is not copied."""
    return unzipped(read_binary(path, limit), path, limit).removeprefix(codecs.BOM_UTF8)


def read_text(path: FilePath, limit: int = LARGEST) -> str:
    """A text file's content, with every line ending in a line feed alone."""
    return as_text(read_bytes(path, limit), name_of(path))


def as_text(content: bytes, name: str) -> str:
    """Decode what `read_bytes` gave, as the first that fits of Unicode, Windows-1252 and Latin-1."""
    from charset_normalizer import from_bytes

    # A password looks like no language, so the library gets no sample to judge by (`chunk_size=0`): with one, it reads
    # short passwords as Chinese. It cannot then tell the forms of Unicode apart, so only one form is offered to it.
    encodings = [json.detect_encoding(content).removesuffix("-sig"), "cp1252", "latin_1"]
    text = str(from_bytes(content, cp_isolation=encodings, steps=1, chunk_size=0, preemptive_behaviour=False)[0])
    if "\0" in text[:4096]:
        raise BadInput(f"{name} is not text, or is cut short. Give it as UTF-8 or UTF-16, plain or with gzip.")
    if "\r" in text:  # a terminal that records a Windows program doubles the carriage return
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves byte-order marks inside, and DOS ends a file with Ctrl-Z.
    return text.replace("\ufeff", "").removesuffix("\x1a")


def unzipped(content: bytes, path: FilePath, limit: int = LARGEST) -> bytes:
    """Content that is not gzip is returned as it is."""
    if not content.startswith(_GZIP):
        return content
    import gzip

    try:
        with gzip.open(io.BytesIO(content)) as file:
            # Measured before anything is kept, so that a file that swells past the limit costs no memory.
            if file.seek(limit + 1) > limit:
                raise _too_large(path, limit)
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error):
        raise BadInput(f"{name_of(path)} is a gzip file that is damaged or cut short. Copy it again.") from None


def _bounded(file: IO[bytes], path: FilePath, limit: int) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        content.write(chunk)
        if content.tell() > limit:
            raise _too_large(path, limit)
    return content.getvalue()


def _too_large(path: FilePath, limit: int) -> BadInput:
    return BadInput(
        f"{name_of(path)} holds more than {words.size(limit)}, the limit for this kind of file. Check the path."
    )


def write_whole(path: FilePath, content: bytes, mode: int = 0o666) -> None:
    """Replace the file in one step, durably; `-` is standard output. A link is followed, a pipe just written to."""
    if path == "-":
        write_stream(sys.stdout, content)
        return
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(content)
        else:
            _replace(Path(path).resolve(), content, mode)
    except OSError as error:
        raise BadInput(f"Cannot write {os.fspath(path)}: {error.strerror}. Choose another path.") from error


def write_stream(stream: TextIO, content: bytes) -> None:
    """Write to standard output or standard error.

    A closed pipe, a lost terminal and any failure of standard error are ignored, so the work goes on. Any other failure
    to write a result, such as a full disk, is an error.
    """
    try:
        stream.flush()
        stream.buffer.write(content)
        stream.flush()
    except OSError as error:
        hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(stream.fileno()).st_mode)
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not (stream is sys.stderr or hung_up or isinstance(error, ConnectionError)):
            raise Unfinished(f"Cannot write to standard output: {error.strerror}. Send it elsewhere.") from error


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
