"""An installed rackwise, outside the checkout."""

import shutil
import subprocess
import sys

import click
import pytest

from rackwise import __version__
from rackwise.cli.main import root
from tests.support.command import PROGRAM, without_waiting
from tests.support.servers import ROOT


def call(*command, cwd=None, check=True, **more):
    ran = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False, **more)
    assert ran.returncode == 0 or not check, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


@pytest.mark.slow
@pytest.mark.needs("git")
def test_a_wheel_and_a_git_url_each_run_the_main_job(tmp_path):
    source, pip = (
        tmp_path / "source",
        (tmp_path / "env" / "bin" / "pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt"),
    )
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    for step in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"]):
        call("git", *step, cwd=source)
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    call(sys.executable, "-m", "venv", tmp_path / "env")
    program, at = tmp_path / "env" / "bin" / "rackwise", ("--snapshot", ROOT / "examples" / "cluster.json")
    for origin in ([next(tmp_path.glob("*.whl"))], ["--force-reinstall", "--no-deps", f"git+{source.as_uri()}"]):
        call(*pip, *origin)
        assert "No plan is shorter" in " ".join(call(program, "plan", *at, "--out", "p.json", cwd=tmp_path).split())
        assert "Changed" in call(program, "apply", "p.json", *at, "--yes", cwd=tmp_path)
        assert "<svg" in call(program, "report", *at, "--out", "-") and "$schema" in call(program, "policy", "schema")
    (tmp_path / "k.p12").write_bytes(b"\x30\x82")
    extras = {
        "kubernetes": ["roll", "-b", "127.0.0.1:1", "--kubernetes", "a=b"],
        "zookeeper": ["topicmappr", "-rebuild-topics=t", "-brokers=1"],
        "keystores": [
            "status",
            "-b",
            "127.0.0.1:1",
            "-X",
            "security.protocol=SSL",
            "-X",
            "ssl.truststore.location=k.p12",
        ],
    }
    for extra, arguments in extras.items():
        assert f"pip install 'rackwise[{extra}]'" in call(program, *arguments, cwd=tmp_path, check=False)


def command_paths(group=root, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield (*path, name)
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from command_paths(command, (*path, name))


@pytest.mark.parametrize("path", list(command_paths()), ids=" ".join)
def test_every_help_has_an_example_and_fits(rackwise, path):
    out = rackwise(*path, "--help").out
    assert f"rackwise {' '.join(path)}" in out.partition("Example")[2] and max(map(len, out.splitlines())) <= 80


def test_version_and_completion():
    assert __version__ in call(*PROGRAM, "--version")
    words = {"_RACKWISE_COMPLETE": "bash_complete", "COMP_WORDS": "rackwise plan --balance s", "COMP_CWORD": "3"}
    assert call(*PROGRAM, env=words) == "plain,storage\nplain,storage,traffic\n"


def test_help_loads_nothing_heavy():
    loaded = call(sys.executable, "-X", "importtime", "-m", "rackwise", "--help")
    heavy = ("numpy", "kafka", "yaml", "jinja2", "charset_normalizer", "javaproperties")
    assert not any(f" {module}\n" in loaded for module in heavy)


def test_a_closed_pipe_and_a_plain_locale_change_nothing(tmp_path):
    (tmp_path / "s.json").write_text('{"brokers": [{"id": 1, "rack": "\\u00e9"}], "partitions": []}')
    command = [*PROGRAM, "status", "--snapshot", tmp_path / "s.json"]
    assert "\\xe9" in call(*command, env={"PYTHONIOENCODING": "ascii"})
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (without_waiting(process.stderr.read().decode()), process.wait()) == ("", 0)
