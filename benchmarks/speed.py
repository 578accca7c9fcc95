"""Time the workloads in workloads.toml beside their peers, and print a table with the worst ratio first.

usage: python benchmarks/speed.py [PATTERN ...] [--rows 1000 100000 1000000] [--rscript PATH] [--python PATH]

Each contender runs in its own process. It loads the data, warms up, and then the best of up to five runs
counts. A snippet's lines before "---" are not timed. A peer skips a size if the one before says that it
would take more than --limit seconds. Peak memory is what the job adds to the loaded data (Linux only).
"""

import argparse
import fnmatch
import json
import math
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from population import make

PYTHON = """
import json, re, sys, time, warnings
import polars as pl
warnings.simplefilter("ignore")
job = json.load(open("job.json"))
def megabytes(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
def pick(table, term="pay", column="estimate"):
    return table.frame.filter(term=term)[column][0]
exec(job["imports"])
for rows in job["rows"]:
    frame = pl.read_parquet(f"{rows}.parquet", columns=job["columns"])
    if re.search(r"\\bdf\\b", job["setup"] + job["code"]):
        df = frame.to_pandas().astype({c: "category" for c in frame.select(pl.col(pl.String)).columns})
    out, runs = None, []
    exec(job["setup"])
    open("/proc/self/clear_refs", "w").write("5")
    before = megabytes("VmRSS")
    while len(runs) < 5 and sum(runs) < 2:
        start = time.perf_counter()
        exec(job["code"])
        runs.append(time.perf_counter() - start)
        peak = megabytes("VmHWM") - before if len(runs) == 1 else peak
    print("RESULT", rows, min(runs), "nan" if out is None else out, peak, flush=True)
    if min(runs) * job["growth"][str(rows)] > job["limit"]:
        break
"""
R = """
job <- jsonlite::fromJSON("job.json")
suppressMessages(for (p in strsplit(job$package, "+", fixed = TRUE)[[1]]) library(p, character.only = TRUE))
if (startsWith(job$package, "fixest")) { setFixest_nthreads(parallel::detectCores()); setFixest_notes(FALSE) }
for (rows in job$rows) {
  df <- as.data.frame(data.table::fread(paste0(rows, ".csv"), select = job$columns, stringsAsFactors = TRUE))
  out <- NaN; runs <- c()
  eval(parse(text = job$setup))
  while (length(runs) < 5 && sum(runs) < 2) {
    start <- Sys.time(); eval(parse(text = job$code))
    runs <- c(runs, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat("\\nRESULT", format(rows, scientific = FALSE), min(runs), format(out, digits = 10), "nan\\n"); flush(stdout())
  if (min(runs) * job$growth[[format(rows, scientific = FALSE)]] > job$limit) break
}
"""
COMMAND = """
import sys
from ogive.cli import main
status = main()
sys.stderr.write(open("/proc/self/status").read())
sys.exit(status)
"""
IMPORTS = {
    "ogive": "import ogive as og",
    "statsmodels": "import statsmodels.api as sm, statsmodels.formula.api as smf",
}


def measure(contender, snippet, folder, columns, args):
    """Seconds, answer and megabytes, by the number of rows."""
    language, _, package = contender.rpartition(":")
    setup, _, code = snippet.rpartition("---\n")
    words = set(re.findall(r"\w+", snippet))
    limit = args.limit if language else 1_000
    job = {"setup": setup, "code": code, "package": package, "rows": args.rows, "limit": limit}
    job["imports"] = IMPORTS.get(package, f"import {package}")
    job["columns"] = [name for name in columns if name in words]
    job["growth"] = {a: b / a / 2 for a, b in zip(args.rows, [*args.rows[1:], 0])}
    if args.rows[0] < 10_000:  # the time of a small job is mostly overhead, and says little of a large one's
        job["growth"][args.rows[0]] /= 10
    (folder / "job.json").write_text(json.dumps(job))
    (folder / "job").write_text(R if language == "r" else PYTHON)
    program = {"r": args.rscript, "py": args.python, "": sys.executable}[language]
    try:
        done = subprocess.run([program, "job"], cwd=folder, capture_output=True, timeout=3 * limit)
    except subprocess.TimeoutExpired as stopped:
        done = stopped
    else:
        if done.returncode:
            print(f"{contender} failed: {done.stderr.decode()[-300:]}", file=sys.stderr)
    found = re.findall(r"RESULT (\d+) (\S+) (\S+) (\S+)", (done.stdout or b"").decode())
    return {int(rows): tuple(math.nan if v == "NA" else float(v) for v in rest) for rows, *rest in found}


def command_line(arguments, folder, rows):
    """Seconds and peak megabytes of a whole process, reading included."""
    command = [part.replace("FILE", f"{rows}.parquet") for part in arguments]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *command], cwd=folder, capture_output=True, check=True
    )
    return time.perf_counter() - start, int(re.search(rb"VmHWM:\s+(\d+)", done.stderr)[1]) / 1024


def row(title, timed, commands, sizes):
    """The workload's worst ratio, and its line of the table."""
    ours, cells, worst = timed.pop("ogive"), [], math.inf
    for rows in sizes:
        peers = sorted((each[rows][0], name, each[rows][1]) for name, each in timed.items() if rows in each)
        cell = f"{ours[rows][0]:.2g} s" if rows in ours else ""
        if peers and rows in ours:
            seconds, name, answer = peers[0]
            ratio = seconds / ours[rows][0]
            differs = abs(answer - ours[rows][1]) > 2e-2 * abs(answer)
            cell += f", {ratio:.1f}x {name.partition(':')[2]}{' (answers differ)' * differs}"
            worst = min(worst, ratio)
        cells.append(cell)
    memory = f"{max(ours[max(ours)][2], 0):.0f}" if ours else ""
    whole = f"{', '.join(f'{s:.1f}' for s, _ in commands)} s; {commands[-1][1]:.0f} MB" if commands else ""
    return worst, f"| {title} | {' | '.join(cells)} | {memory} | {whole} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--rscript", help="an Rscript that has the R peers; without it they are left out")
    parser.add_argument("--python", help="a Python that has the Python peers")
    parser.add_argument("--limit", type=float, default=20)
    args = parser.parse_args()
    text = Path(__file__).with_name("workloads.toml").read_text()
    for name, value in tomllib.loads(text)["names"].items():
        text = text.replace(f"${name}", value)
    workloads, lines = tomllib.loads(text)["workloads"], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for rows in args.rows:
            frame = make(rows)
            frame.write_parquet(folder / f"{rows}.parquet")
            if args.rscript:
                frame.write_csv(folder / f"{rows}.csv")
        for title, snippets in workloads.items():
            if not any(fnmatch.fnmatch(title, pattern) for pattern in args.patterns):
                continue
            arguments, present = (
                snippets.pop("command", None),
                {"r": args.rscript, "py": args.python, "": True},
            )
            timed = {
                name: measure(name, code, folder, frame.columns, args)
                for name, code in snippets.items()
                if present[name.rpartition(":")[0]]
            }
            commands = [command_line(arguments, folder, rows) for rows in timed["ogive"]] if arguments else []
            lines.append(row(title, timed, commands, args.rows))
            print(lines[-1][1], file=sys.stderr, flush=True)
    print("| workload |", " | ".join(f"{rows:,} rows" for rows in args.rows), "| MB | command line |")
    print("| --- |" + " --- |" * (len(args.rows) + 2))
    print("\n".join(line for _, line in sorted(lines)))


if __name__ == "__main__":
    main()
