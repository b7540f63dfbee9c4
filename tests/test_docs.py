"""The commands that the docs show, run page by page on a simulated cluster."""

import re
import shlex
import shutil

import click
import pytest

from rackwise import api, read_snapshot
from rackwise.cli.main import root
from rackwise.serve.metrics import METRICS
from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAVED_AS = {"yaml": "policy.yaml", "properties": "wanted.properties"}
KAFKAS_FLAGS = '"--bootstrap-controller" "--ignore-formatted"'
NEEDS_SERVERS = ("watch", "sandbox", "--kubernetes")  # these are only parsed here; the live tests run them


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def parse(arguments, command=root):
    while isinstance(command, click.Group):
        command, arguments = command.get_command(click.Context(command), arguments[0]), arguments[1:]
    assert command.make_context("rackwise", arguments).params


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_what_a_page_shows_runs(page, rackwise, simulate, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name, sample in (("topics.txt", "topics-describe.txt"), ("sizes.txt", "log-dirs-describe.txt")):
        shutil.copy(ROOT / "tests" / "data" / "tool-output" / "kafka-4.4.0" / sample, tmp_path / name)
    (tmp_path / "client.properties").touch()
    simulate(read_snapshot(f"examples/{'disks' if page.stem == 'log-dirs' else 'cluster'}.json"))
    monkeypatch.setenv("RACKWISE_YES", "1")
    for language, text in blocks(page):
        if language in SAVED_AS:
            (tmp_path / SAVED_AS[language]).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "console":
            command, _, output = text.partition("\n")
            assert rackwise(*shlex.split(command)[2:], terminal=True).out == output
        for line in text.splitlines() if language == "sh" else ():
            arguments = shlex.split(line, comments=True)[1:]
            if set(arguments) & set(NEEDS_SERVERS):
                parse(arguments)
            else:
                ran = rackwise(*arguments, expect=int(line.endswith("# exit 1")), terminal=True)
                prose = [each for each in ran.out.splitlines() if not each.startswith("  kafka-configs ")]
                assert "--print" in line or all(len(each) <= 80 for each in prose), ran.out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_flags_exist(page):
    text = page.read_text()
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []
    if "kafka-reassign" not in text and page.stem != "figures":
        known = KAFKAS_FLAGS + "".join(path.read_text() for path in (ROOT / "src" / "rackwise" / "cli").glob("*.py"))
        assert [flag for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]+", text) if f'"{flag}"' not in known] == []


def test_the_reference_is_whole():
    commands, metrics, python = ((ROOT / "docs" / f"{name}.md").read_text() for name in ("commands", "watch", "python"))
    assert [name for name in root.list_commands(click.Context(root)) if f"`{name}" not in commands] == []
    assert [name for name in METRICS if f"`{name}" not in metrics] == []
    assert [name for name in api.__all__ if f"`{name}" not in python] == []
