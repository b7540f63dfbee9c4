import gzip
import io
import os
import threading

import pytest

from rackwise.formats.files import read_binary, read_text, write_whole
from rackwise.model.errors import BadInput

TEXT = "rack: zürich\nid: 1\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(path, encoding, ending, pack):
    path.write_bytes(pack(TEXT.replace("\n", ending).encode(encoding)))
    assert read_text(path) == TEXT


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    "secret", ["", "x", "é", "ab", "pä", "pässwörd", "a=§€¿°µ™", "ÅØñçß#$%&*+!", "# coding: utf-7 é"]
)
def test_a_short_secret_is_not_mistaken_for_another_encoding(path, secret, encoding):
    path.write_bytes(secret.encode(encoding))
    assert read_text(path) == secret


@pytest.mark.parametrize("secret", ["密码", "пароль", "🔑x", "Ã©"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_secret_in_any_script_reads_as_it_was_written(path, secret, encoding):
    path.write_bytes(secret.encode(encoding))
    assert read_text(path) == secret


@pytest.mark.parametrize("padding", [0, 11_000_000])  # the library takes another path past ten million bytes
@pytest.mark.parametrize(("content", "text"), [(b"\x80\xe9", "€é"), (b"\x80\x81\xe9", "\x80\x81é")])
def test_latin_1_is_used_only_where_windows_1252_does_not_fit(path, padding, content, text):
    path.write_bytes(b"x" * padding + content)
    assert read_text(path)[padding:] == text


def test_latin_1_that_was_added_to_a_file_with_a_mark_is_read(path):
    path.write_bytes("a=b\n".encode("utf-8-sig") + "c=é".encode("latin-1"))
    assert read_text(path) == "a=b\nc=é"


def test_marks_inside_joined_files_are_dropped(path):
    path.write_bytes(TEXT.encode("utf-8-sig") * 2 + b"\x1a")
    assert read_text(path) == TEXT * 2


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_limit_is_on_the_content_and_is_exact(path, pack):
    path.write_bytes(pack(b"x" * 2048))
    assert len(read_text(path, 2048)) == 2048
    with pytest.raises(BadInput, match=r"holds more than 2\.0 KiB"):
        read_text(path, 2047)


def test_standard_input_is_read_and_bounded(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    assert read_text("-") == TEXT
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"x" * 11)))
    with pytest.raises(BadInput, match="standard input holds more than 10 B"):
        read_text("-", 10)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (gzip.compress(TEXT.encode(), mtime=0)[:-6], "gzip file that is damaged or cut short"),
        (b"PK\x03\x04\x14\0\0\0", "is not text"),
        (TEXT.encode("utf-16")[:-1], "is not text, or is cut short"),
    ],
)
def test_what_is_not_whole_text_is_refused(path, content, said):
    path.write_bytes(content)
    with pytest.raises(BadInput, match=said):
        read_text(path)
    assert read_binary(path) == content


def test_a_missing_file_or_a_folder_is_named(path):
    with pytest.raises(BadInput, match=f"Cannot read {path}: No such file"):
        read_text(path)
    with pytest.raises(BadInput, match="Is a directory"):
        read_text(path.parent)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BadInput, match="No space left"):
        write_whole(path, b"new")
    assert [(p, p.read_text()) for p in path.parent.iterdir()] == [(path, "old")]


def test_writing_follows_a_link_and_keeps_the_mode(path):
    path.write_text("old")
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    write_whole(link, b"new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_a_pipe_is_written_to_and_read_from(path):
    os.mkfifo(path)
    writer = threading.Thread(target=write_whole, args=(path, TEXT.encode()))
    writer.start()
    assert read_text(path) == TEXT
    writer.join()
