import pytest

from rackwise.formats.values import parse_duration
from rackwise.formats.yaml_tree import parse_tree, read_tree
from rackwise.model.errors import BadInput


def plain(node):
    if isinstance(node.value, dict):
        return {key: plain(inner) for key, inner in node.value.items()}
    return [plain(inner) for inner in node.value] if isinstance(node.value, list) else node.value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1:2:3, no, 010, 1e3, 'null', ~]", ["1:2:3", "no", "010", "1e3", "null", None]),
        ('\t{\n\t"a":[1,true],\n\t"b":"x\\/y"\n}', {"a": ["1", "true"], "b": "x/y"}),
        ("---\na: 1\n---\n", {"a": "1"}),
        ("# nothing\n", None),
        ("a:\n\xa0\xa0b: 1", {"a": {"b": "1"}}),
        ("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}", {"a": {"p": "1", "q": "2"}, "b": {"p": "1", "q": "3"}}),
    ],
)
def test_scalars_stay_as_they_were_written(text, value):
    assert plain(parse_tree(text, "f")) == value


def test_a_fence_from_markdown_is_named():
    with pytest.raises(BadInput, match=r"line 1: .* Take out the lines of ``` around it"):
        parse_tree("```yaml\nversion: 1\n```\n", "f")


def test_accessors_give_types_and_values_know_their_line(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_text("n: 010\nflag: No\nmode: Warning\nwait: 2m\none: a\nmany:\n  - a\n  - b\n", encoding="utf-16")
    top = read_tree(path).fields(["n"], ["flag", "mode", "wait", "one", "many", "absent"])
    assert (top["n"].integer(), top["flag"].boolean(), top["mode"].choice("error", "warning")) == (10, False, "warning")
    assert (top["wait"].parsed(parse_duration), top["one"].texts(), top["many"].texts()) == (120, ("a",), ("a", "b"))
    assert [node.line for node in (top["many"], *top["many"].items())] == [6, 7, 8]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 10))
LADDER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: `a` is repeated from line 1"),
        ("a:\n\tb: 1", "line 2: .* Indent with spaces"),
        ("a: 1\nb: [hunter2,\nc: 1\nd: 2", "line 2: this is not valid YAML"),
        ("a: 1\nb: 'hunter2\n\n", "line 2: this is not valid YAML"),
        ("a: *hunter2", "line 1: .* Put quotes around a value that starts with \\*"),
        ("a: [*.logs]", "line 1: .* Put quotes around a value that starts with \\*"),
        ("a: &x [*x]", "no finished anchor"),
        ("a: !hunter2", "tags are not read"),
        ("a: 1\n---\nb: 2", "line 3: a second document"),
        ("a: 1\nb: \x1b", "line 2: there is a control character"),
        ("{[a]: 1}", "a key must be a single value"),
        pytest.param("[" * 100_000, "nested more than 32 deep", id="brackets"),
        pytest.param(LADDER, "nested more than 32 deep", id="ladder"),
        pytest.param(LAUGHS, "line 6: there are more than 200,000 values", id="laughs"),
    ],
)
def test_a_broken_file_gets_one_line_with_the_place_and_no_value(text, said):
    with pytest.raises(BadInput, match=said) as caught:
        parse_tree(text, "f")
    assert "hunter2" not in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "read", "said"),
    [
        ("a: 1\ntopcs: 2", lambda n: n.fields(["a", "topics"]), "line 2: `topcs` is not .* Did you mean 'topics'"),
        ("{pw:hunter2}", lambda n: n.fields(["a", "b"]), r"`pw\.\.\.` is not a key of the file. It takes a and b"),
        ("", lambda n: n.fields(["a"]), "the file lacks `a`"),
        ("a: [x]", lambda n: n.mapping()["a"].items()[0].mapping(), "an entry of `a` must be a mapping"),
        ("a:", lambda n: n.mapping()["a"].text(), "`a` has no value"),
        ("x", lambda n: n.items(), "must be a list"),
        ("0", lambda n: n.integer(1, 9), "whole number from 1 to 9"),
        ("maybe", lambda n: n.boolean(), "true or false"),
        ("warn", lambda n: n.choice("error", "warning"), "Did you mean 'warning'"),
        ("soon", lambda n: n.parsed(parse_duration), "line 1: 'soon' is not a duration"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(text, read, said):
    with pytest.raises(BadInput, match=said):
        read(parse_tree(text, "f"))
