"""A flow that is run by hand does not pass through `scheduling`."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys
from outfall.cli.app import main

assert main(["run", "sales.yaml"]) == 0
loaded = [name for name in sys.modules if name.startswith("outfall.scheduling")]
assert not loaded, loaded
"""


def test_it_loads_none_of_scheduling(outfall_home):
    Path("sales.yaml").write_text("steps:\n  - load: {data: [n: 1], output: {target: out.csv}}\n")
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
    assert Path("out.csv").exists()
    assert not (outfall_home / "scheduling.sqlite").exists()
