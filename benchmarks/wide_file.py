"""From a cold start, read a 100 MB, 1,000-column Stata file and fit one logit, beside pandas and statsmodels.

python benchmarks/wide_file.py [--peer-python PYTHON_WITH_STATSMODELS]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

FORMULA = "voted ~ C(q1) + C(q2) + C(q3) + age + income"
SIMULATE = """
import numpy as np, pandas as pd
random, n = np.random.default_rng(1), 100_000
frame = pd.DataFrame(random.integers(1, 6, (n, 997), np.int8), columns=[f"q{i}" for i in range(997)])
labels = {name: dict(enumerate(["Never", "Rarely", "Sometimes", "Often", "Always"], 1)) for name in frame}
age, income = random.integers(18, 90, n, np.int8), random.lognormal(1, 0.6, n).astype(np.float32)
voted = (0.02 * age + 0.2 * frame["q1"] + random.logistic(size=n) > 1.5).astype(np.int8)
frame = frame.assign(age=age, income=income, voted=voted)
frame.to_stata("wide.dta", write_index=False, version=118, value_labels=labels)
"""
OGIVE = f"import ogive as og; print(og.logit({FORMULA!r}, og.read('wide.dta')).stats['loglik'])"
PEER = (
    "import pandas as pd, statsmodels.formula.api as smf; "
    f"print(smf.logit({FORMULA!r}, pd.read_stata('wide.dta', %s)).fit(disp=0).llf)"
)


def run(python: str, script: str, folder: str) -> tuple[float, float, float, str]:
    """Seconds, seconds of CPU, peak megabytes and output of a whole process."""
    start = time.perf_counter()
    with subprocess.Popen([python, "-c", script], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {script}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, output.strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    peer = parser.parse_args().peer_python
    scripts = {
        "Ogive": (sys.executable, OGIVE),
        "pandas, statsmodels": (peer, PEER % ""),
        "  without labels": (peer, PEER % "convert_categoricals=False"),
        "  with columns named": (peer, PEER % "columns=['voted', 'q1', 'q2', 'q3', 'age', 'income']"),
    }
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, SIMULATE, folder)
        for name, (python, script) in scripts.items():
            wall, cpu, peak, loglik = min(run(python, script, folder) for _ in range(3))
            print(f"{name:22}{wall:6.2f} s {cpu:6.2f} s of CPU {peak:6.0f} MB  log likelihood {loglik}")
