"""Large tables, and large panels at two sizes to show how time and memory grow.

usage: python benchmarks/large_shapes.py [--rscript PATH]

Each job runs in its own process. Memory is what it adds to the loaded data (Linux only).
"""

import argparse
import re
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import ogive as og

X = "x + z + educ"
UNIDIFF = "layer*origin + layer*destination + unidiff(origin, destination, layer)"
RC = "origin + destination + rc(origin, destination, dims=2)"
GNM = "library(gnm); job <- function() vcov(gnm(n ~ {}, family = poisson, data = df, verbose = FALSE, {}))"


def people(n, groups):
    random = np.random.default_rng(1)
    group, firm = np.arange(n) * groups // n, random.integers(0, n // 100, n)
    x, z, educ = random.normal(size=n), random.normal(size=n), random.integers(0, 5, n)
    eta = 0.3 * x + 0.1 * educ + random.normal(0, 0.7, groups)[group]
    columns = {"group": group, "firm": firm, "x": x, "z": z, "educ": np.array([*"abcde"])[educ]}
    return pl.DataFrame({**columns, "y": eta + random.normal(size=n), "yes": eta > random.logistic(size=n)})


def table(layers):
    random = np.random.default_rng(1)
    layer, a, b = np.indices((layers, 11, 11)).reshape(3, -1)
    u, v = random.normal(size=(2, 2, 11))
    pattern = 0.3 * u[0, a] * v[0, b] + 0.15 * u[1, a] * v[1, b] + (a == b) * (layers > 1)
    counts = random.poisson(50 * np.exp(random.uniform(0.6, 1.4, layers)[layer] * pattern))
    names = {"layer": layer, "origin": a, "destination": b}
    return pl.DataFrame({**{k: np.char.add("k", code.astype(str)) for k, code in names.items()}, "n": counts})


def jobs():
    """The title, the frame, Ogive's call, and R's packages and call if it has a peer."""
    for n in (100_000, 1_000_000):
        panel = people(n, n // 5)
        yield f"{n // 5:,} persons by 5 waves, linear", panel, ("regress", f"y ~ {X} + (1 | group)", {}), None
        yield f"{n // 5:,} persons by 5 waves, logit", panel, ("logit", f"yes ~ {X} + (1 | group)", {}), None
        peer = f"library(fixest); job <- function() feols(y ~ {X} | group + firm, df, vcov = 'iid')"
        yield f"{n:,} rows, two absorbed", panel, ("regress", f"y ~ {X}", {"absorb": ["group", "firm"]}), peer
    for n in (2_000, 20_000):
        nations = people(30 * n, 30)
        yield f"30 countries of {n:,}, linear", nations, ("regress", f"y ~ {X} + (1 + x | group)", {}), None
        yield f"30 countries of {n:,}, logit", nations, ("logit", f"yes ~ {X} + (1 | group)", {}), None
    peer = GNM.format("destination + instances(Mult(origin, destination), 2)", "eliminate = origin")
    yield "RC(2), 11 x 11", table(1), ("loglinear", RC, {"freq": "n"}), peer
    peer = GNM.format("layer*destination + Mult(Exp(layer), origin:destination)", "eliminate = layer:origin")
    yield "UNIDIFF, 11 x 11 x 30 x 2", table(60), ("loglinear", UNIDIFF, {"freq": "n"}), peer


def ours(path, function, formula, options):
    def megabytes(name):
        return int(re.search(name + r":\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    frame, runs = pl.read_csv(path), []
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    for _ in range(2):
        start = time.perf_counter()
        getattr(og, function)(formula, frame, **options).coef()
        runs.append(time.perf_counter() - start)
    return min(runs), megabytes("VmHWM") - before


def theirs(rscript, path, peer):
    script = (
        f"df <- read.csv('{path}', stringsAsFactors = TRUE); {peer}; time <- function() system.time(job())[[3]]; "
        "first <- time(); cat('', if (first > 10) first else min(first, time(), time()))"
    )
    done = subprocess.run([rscript, "-e", script], capture_output=True, text=True, check=True)
    return f"{float(done.stdout.split()[-1]):.2f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", help="an Rscript that has fixest and gnm")
    rscript = parser.parse_args().rscript
    with tempfile.TemporaryDirectory() as folder:
        for title, frame, call, peer in jobs():
            frame.write_csv(path := Path(folder) / "data.csv")
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, memory = pool.submit(ours, path, *call).result()
            other = theirs(rscript, path, peer) if rscript and peer else ""
            print(f"| {title} | {seconds:.2f} s | {memory:.0f} MB | {other} |", flush=True)
