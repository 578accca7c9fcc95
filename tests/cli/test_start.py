import os
import subprocess
import sys
from pathlib import Path

import ogive as og

HEAVY = {"matplotlib", "docx", "xlsxwriter", "dask", "distributed", "pandas", "scipy.stats", "scipy.optimize"}


def test_importing_ogive_loads_no_plotting_word_or_dask_code():
    loaded = subprocess.run(
        [sys.executable, "-c", "import sys, ogive, ogive.cli; print(*sys.modules)"],
        env={**os.environ, "PYTHONPATH": str(Path(og.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()
    assert "ogive.tables" in loaded
    assert not HEAVY & set(loaded)
