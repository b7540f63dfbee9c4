"""The manual, held to the product: its commands run, its output is real, and its flags and links exist.

Each page runs from top to bottom in a folder of its own, where `-b` reaches a simulated cluster.

- An `sh` block is run, a command to a line. A line that ends in `# exit 1` must exit 1.
- In a `console` block, each `$ rackwise ...` is run, and must print the lines below it. A line of `...` stands for
  any lines that are left out.
- A flag that is written after one of our commands must be that command's. So must those in the first column of a table
  that is headed "Flag of `COMMAND`". A flag that stands alone must be some command's.
- Another tool's flag is written after the name of one of `OTHER_TOOLS`, or is listed for its page in `OTHER_FLAGS`.
"""

import re
import shlex
import shutil
from unittest.mock import patch

import click
import pytest
from msgspec.structs import replace

from rackwise import api, read_snapshot
from rackwise.cli.main import root
from rackwise.serve.metrics import METRICS
from rackwise.topicmappr.flags import usage
from tests.support.machines import killed, machine
from tests.support.releases import running
from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {"log-dirs": "disks.json", "traffic": "hot-broker.json"}  # every other page has cluster.json
SAVED_AS = {"yaml": "policy.yaml", "properties": "wanted.properties"}
NEEDS_SERVERS = ("watch", "sandbox", "--kubernetes")  # these are only parsed here; the live tests run them
OTHER_TOOLS = ("kafka-", "kubectl ", "pip ", "pytest ", "python ")
OTHER_FLAGS = {
    "from-kafka-reassign-partitions": {"--generate", "--broker-list", "--execute", "--verify", "--list", "--cancel"},
    "files": {"--execute", "--verify", "--replication", "--status", "--topic-list"},
    "log-dirs": {"--bootstrap-controller"},
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Suggested commands, lines of progress and the rows of `history` may pass 80 columns.
NEVER_WRAPPED = re.compile(r"^ *`?(kafka-configs|rackwise) |^[\d:]+Z |^\d{4}-\d\d-\d\d ")
LONG_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def blocks(page):
    return FENCED.findall(page.read_text())


def transcript(block):
    """The commands of a `console` block, each with the output that is shown for it."""
    assert block.startswith("$ rackwise "), block
    return [tuple(each.split("\n", 1)) for each in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def abridges(shown, printed):
    lines = [r"(.*\n)+" if line == "..." else re.escape(line) + "\n" for line in shown.rstrip("\n").splitlines()]
    return re.fullmatch("".join(lines), printed) is not None


def commands(command=root, name=()):
    """Every command and group, by the words that name it after `rackwise`."""
    found = {name: command}
    context = click.Context(command)
    for word in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= commands(command.get_command(context, word), (*name, word))
    return found


COMMANDS = commands()


def name_in(words):
    return max((name for name in COMMANDS if tuple(words[: len(name)]) == name), key=len)


def flags_of(name):
    """A group has the flags of all its commands, so `rackwise` itself has every flag."""
    below = [command for other, command in COMMANDS.items() if other[: len(name)] == name]
    return {"--help", "-h"} | {flag for command in below for each in command.params for flag in each.opts}


def code_and_prose(text):
    """Split a page into its pieces of code, each on one line, and the rest."""
    code = [line for _, block in FENCED.findall(text) for line in block.splitlines()]
    text = FENCED.sub("", text)
    for name, rows in re.findall(r"^\| Flags? of `([^`]+)`.*\n((?:\|.*\n)+)", text, re.MULTILINE):
        code += [f"{name} {flag}" for row in rows.splitlines() for flag in LONG_FLAG.findall(row.split("|")[1])]
    indented = re.compile(r"^    .*", re.MULTILINE)
    code += indented.findall(text)
    parts = indented.sub("", text).split("`")
    return [" ".join(piece.split()).removeprefix("$ ") for piece in code + parts[1::2]], " ".join(parts[::2])


def unknown_flags(text):
    """Each flag that is not its command's, with the command that it was written after."""
    code, prose = code_and_prose(text)
    unknown = [("rackwise", flag) for flag in LONG_FLAG.findall(prose) if flag not in flags_of(())]
    for piece in code:
        if piece.startswith(OTHER_TOOLS):
            continue
        ours = re.sub(r"'[^']*'|\"[^\"]*\"| #.*", "", piece)  # what is quoted may be a hook, with flags of its own
        name = name_in(ours.removeprefix("rackwise ").split())
        flags = LONG_FLAG.findall(ours) + (re.findall(r" (-[a-zA-Z])\b", ours) if name else [])
        unknown += [(" ".join(name) or "rackwise", flag) for flag in flags if flag not in flags_of(name)]
    return unknown


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link within the repository, as its file and its anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def set_the_scene(page, simulate):
    """Put the cluster in the situation with which the page opens."""
    start = read_snapshot(f"examples/{EXAMPLES.get(page.stem, 'cluster.json')}")
    if page.stem == "upgrade":
        simulate(running(start, "3.9", 21, {1: "4.4"}))
    elif page.stem in ("record", "recover"):
        start = replace(start, cluster_id="test")  # whose record the tests' machines keep
        cluster = simulate(start)
        operator = machine(cluster)
        with (
            patch("getpass.getuser", return_value="ana"),
            patch("socket.gethostname", return_value="laptop"),
            patch("os.getpid", return_value=4711),
        ):
            killed(operator, lambda _: cluster.clock.now() > 1800, lambda: operator.apply(api.plan(start).plan))
        if page.stem == "recover":
            cluster.clock.sleep(120)  # until then, the run seems to be in progress
    else:
        simulate(start)


@pytest.fixture
def run(page, rackwise, simulate, tmp_path, monkeypatch):
    """Run one line of the page, among the files that the manual speaks of, and give what it printed."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name, sample in (("topics.txt", "topics-describe.txt"), ("sizes.txt", "log-dirs-describe.txt")):
        shutil.copy(ROOT / "tests" / "data" / "tool-output" / "kafka-4.4.0" / sample, tmp_path / name)
    (tmp_path / "client.properties").touch()
    set_the_scene(page, simulate)
    monkeypatch.setenv("RACKWISE_YES", "1")

    def run_line(line):
        arguments = shlex.split(line, comments=True)[1:]
        if set(arguments) & set(NEEDS_SERVERS):
            name = name_in(arguments)
            assert COMMANDS[name].make_context("rackwise", arguments[len(name) :]).params
            return ""
        return rackwise(*arguments, expect=int(line.endswith("# exit 1")), terminal=True).out

    return run_line


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_what_a_page_shows_runs(page, run, tmp_path):
    for language, text in blocks(page):
        if language in SAVED_AS:
            (tmp_path / SAVED_AS[language]).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "console":
            for line, output in transcript(text):
                printed = run(line)
                assert abridges(output, printed), f"{line}\n{printed}"
        elif language == "sh":
            for line in text.splitlines():
                prose = [each for each in run(line).splitlines() if not NEVER_WRAPPED.search(each)]
                assert "--print" in line or [each for each in prose if len(each) > 80] == [], line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_flag_belongs_to_its_command(page):
    others = {("rackwise", flag) for flag in OTHER_FLAGS.get(page.stem, ())}
    assert set(unknown_flags(page.read_text())) == others


def test_the_flags_of_topicmappr_exist():
    """They have one dash, and are not click's. The page also names one that is refused."""
    flag = re.compile(r"(?<![\w-])-[a-z][a-z-]+")
    shown = set(flag.findall((ROOT / "docs" / "from-topicmappr.md").read_text()))
    assert shown - set(flag.findall("\n".join(usage()))) == {"-help", "-sub-affinity"}


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("Use `plan --remove 3`, `--rollback` or `broker --unregister`.", []),
        ("Use `plan\n--rollback`.", [("plan", "--rollback")]),
        ("Use `rackwise broker demote 2 --unregister`.", [("broker demote", "--unregister")]),
        ("Use `--describe`, or --alter.", [("rackwise", "--alter"), ("rackwise", "--describe")]),
        ("Use `kafka-topics --describe`.", []),
        ("    $ rackwise top -y\n", [("top", "-y")]),
        ("```sh\nrackwise roll --restart 'systemctl --user restart kafka' --once\n```\n", [("roll", "--once")]),
        ("| Flag of `top` | Use |\n|---|---|\n| `--once`, `--out` | As `--json`. |\n", [("top", "--out")]),
    ],
)
def test_a_wrong_flag_is_found(text, unknown):
    assert unknown_flags(text) == unknown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_their_anchors_exist(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [f"{path.name}#{anchor}" for path, anchor in links(page) if anchor and anchor not in anchors(path)] == []


def test_the_readme_links_every_page():
    readme, *pages = PAGES
    assert set(pages) - {path for path, _ in links(readme)} == set()


def test_the_reference_is_whole():
    listed, metrics, python = ((ROOT / "docs" / f"{name}.md").read_text() for name in ("commands", "watch", "python"))
    assert [name for name in map(" ".join, COMMANDS) if f"`{name}" not in listed] == []
    assert [name for name in METRICS if f"`{name}" not in metrics] == []
    assert [name for name in api.__all__ if f"`{name}" not in python] == []
