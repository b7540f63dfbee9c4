import pytest

from rackwise.formats.properties import parse_properties, read_properties
from rackwise.model.errors import BadInput


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("a=b", "a", "b"),
        ("  a : b", "a", "b"),
        ("a\tb c", "a", "b c"),
        ("a", "a", ""),
        ("a==b", "a", "=b"),
        ("a=b # not a comment", "a", "b # not a comment"),
        (r"a\ b\=c=d\:e", "a b=c", "d:e"),
        (r"a=\t\n\u00e9\q\\", "a", "\t\néq\\"),
        (r"a=\ud83d\ude00", "a", "\U0001f600"),
        ("a=one \\\n    two \\\n  # three", "a", "one two # three"),
        ("# comment \\\n! another\na=b", "a", "b"),
        ("a=b\\", "a", "b"),
        ("a=b \t", "a", "b"),
        ("a=b \\\n  \\\n\n", "a", "b"),
        (r"a=b\u0020 ", "a", "b "),
        ("a=b\\\\ ", "a", "b\\"),
        ("a=b\\  ", "a", "b "),
        ("a=b\u2028c", "a", "b\u2028c"),
    ],
)
def test_entries_read_as_in_java(text, key, value):
    assert parse_properties(text, "f") == {key: value}


def test_no_break_spaces_are_blanks_up_to_a_value_and_are_kept_within_it():
    text = "\xa0 security.protocol\xa0=\xa0SSL\npassword=a\xa0b\\\n\xa0\xa0c\n"
    assert parse_properties(text, "f") == {"security.protocol": "SSL", "password": "a\xa0bc"}


def test_the_last_value_wins(tmp_path):
    path = tmp_path / "client.properties"
    path.write_bytes("# c\r\na=1\\\r\n  2\r\n\r\nb=é\r\na=3".encode("latin-1"))
    assert read_properties(path) == {"a": "3", "b": "é"}


@pytest.mark.parametrize("escape", [r"\user", r"\u12", r"\ud83d"])
def test_a_bad_escape_gives_the_line_and_not_the_value(escape):
    with pytest.raises(BadInput, match="f, line 5: ") as caught:
        parse_properties(f"# c\na=b \\\n  c \\\n\npassword=hunter2{escape}", "f")
    assert "hunter2" not in str(caught.value)
