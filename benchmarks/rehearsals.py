"""Rehearsals as whole commands: `apply` against the time that its plan took to make, and the memory of both kinds."""

import compileall
import tempfile
from pathlib import Path

import rackwise
from benchmarks import shapes
from benchmarks.speed import measure
from rackwise.formats.snapshot import encode_snapshot

SMALL, LARGE = 10_000, 100_000
TIMES_THE_PLAN, TIMES_THE_SMALL, MEGABYTES = 20, 12, 1000  # the targets
COMMANDS = {"plan": ("--out", "plan.json"), "apply": ("plan.json", "--yes"), "roll": ("--yes",)}


def measured(partitions: int) -> dict[str, tuple[float, int]]:
    """For each command, CPU seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        plain = shapes.cluster(shapes.SHAPES["plain"], partitions, traffic=False)
        Path(folder, "s.json").write_bytes(encode_snapshot(plain))
        return {
            name: measure(folder, "-m", "rackwise", name, *flags, "--snapshot", "s.json")[1:]
            for name, flags in COMMANDS.items()
        }


def against(figure: float, target: float, unit: str) -> str:
    return f"{figure:.3g} {unit} ({'within' if figure <= target else 'OVER'} the target of {target:,})"


def rows(options):
    compileall.compile_dir(Path(rackwise.__file__).parent, quiet=1)  # as an installation does
    yield "command", "partitions", "CPU seconds", "peak MB", "result"
    small = measured(SMALL)
    for name, (cpu, peak) in small.items():
        result = against(cpu / small["plan"][0], TIMES_THE_PLAN, "times the plan") if name == "apply" else ""
        yield name, f"{SMALL:,}", f"{cpu:.2f}", peak, result
    for name, (cpu, peak) in measured(LARGE).items() if options.largest >= LARGE else ():
        growth = against(cpu / small[name][0], TIMES_THE_SMALL, f"times that of {SMALL:,}")
        result = "" if name == "plan" else f"{growth}; {against(peak, MEGABYTES, 'MB')}"
        yield name, f"{LARGE:,}", f"{cpu:.2f}", peak, result
