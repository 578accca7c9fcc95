"""Time and peak memory of a design-based logit with marginal effects, on scanned files.

    python benchmarks/large_scan.py --rows 100_000_000

The files are simulated in a temporary folder (about 1 GB as Parquet), and deleted afterwards.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import ogive as og

FILE_ROWS = 2_000_000
FORMULA = "employed ~ educ + region + sex + age + I(age**2) + income"


def simulate(folder: Path, rows: int, extension: str) -> None:
    """Every one of 4,000 PSUs has rows in every file."""
    for number, start in enumerate(range(0, rows, FILE_ROWS)):
        random, n = np.random.default_rng(number), min(FILE_ROWS, rows - start)
        psu, educ, sex = (random.integers(0, size, n) for size in (4000, 5, 2))
        age, income = random.integers(18, 90, n), np.round(random.lognormal(1, 0.6, n), 2)
        latent = 0.3 * educ - 0.4 * sex - 0.001 * (age - 45) ** 2 + 0.1 * income + 0.3 * np.sin(psu)
        frame = pl.DataFrame(
            {
                "stratum": psu // 20,
                "psu": psu % 20,
                "weight": np.round(random.uniform(5, 40, n), 1),
                "educ": pl.Series(["None", "Primary", "School", "College", "Degree"]).gather(educ),
                "region": pl.Series([f"Region {i}" for i in range(10)]).gather(psu // 400),
                "sex": pl.Series(["Male", "Female"]).gather(sex),
                "age": age,
                "income": income,
                "employed": (latent + random.logistic(size=n) > 0).astype(np.int8),
            }
        )
        getattr(frame, f"write_{extension}")(folder / f"part{number:04}.{extension}")


def analyse(folder: Path) -> None:
    def report(step: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        wall, cpu = time.perf_counter() - start, time.process_time()
        print(f"{step:8} {wall:7.1f} s  {cpu:7.1f} s of CPU  {peak / 1e6:6.0f} MB at the peak", flush=True)

    start = time.perf_counter()
    data = og.scan(folder).survey(weights="weight", strata="stratum", psu="psu")
    report("design")
    model = og.logit(FORMULA, data)
    coefficients = model.coef()
    report("logit")
    effects = model.effects()
    report("effects")
    print(coefficients, effects, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, so that the peak is that of the analysis.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(simulate, Path(name), options.rows, options.format).result()
        analyse(Path(name))
