import os
import subprocess
import sys
from pathlib import Path

import ogive as og

HEAVY = {"matplotlib", "docx", "xlsxwriter", "dask", "distributed", "pandas", "scipy"}
HEAVY |= {f"ogive.fitting.{name}" for name in ("mixed", "tables", "trees")}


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


def test_a_function_that_names_an_unused_lazy_import_can_be_sent_to_a_worker():
    script = "import cloudpickle as c, ogive.sources.cluster; from ogive.inference.scales import SCALES; "
    script += "print(c.loads(c.dumps(SCALES['logit'])).back(0.0))"
    env = {**os.environ, "PYTHONPATH": str(Path(og.__file__).parents[1])}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "0.5\n"
