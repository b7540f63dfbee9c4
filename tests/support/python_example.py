"""The example with which docs/python.md opens, run as it is written."""

import re
from pathlib import Path

from tests.support.servers import ROOT


def run_the_example():
    """In the current folder. Returns its variables."""
    Path("client.properties").write_text("security.protocol=PLAINTEXT\n")
    variables = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[1], variables)
    return variables
