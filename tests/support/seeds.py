import pytest


def seeds(count):
    """So many cases, of which `make quick` runs the first fifth."""
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= count // 5)) for seed in range(count)]
