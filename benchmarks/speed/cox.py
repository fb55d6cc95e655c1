"""A Cox model on 5,000 rows and 15 columns with 20 draws, from training to pooling, beside R."""

import shutil
import subprocess
import time

import numpy as np
import pandas as pd

from benchmarks.analysis_coverage import run_analysis
from benchmarks.analysis_studies import COX, add_survival, simulate_covariates
from benchmarks.speed.bench import Bench, print_result
from kinfill.cores import get_thread_count

COVARIATES = "abcdefghijklm"
DRAW_COUNT = 20
R_SCRIPT = f"""
suppressMessages({{ library(mice); library(survival) }})
table <- read.csv(commandArgs(TRUE)[1])
seconds <- system.time({{
  imputed <- mice(table, m = {DRAW_COUNT}, printFlag = FALSE, seed = 1)
  pooled <- pool(with(imputed, coxph(Surv(time, event) ~ {"+".join(COVARIATES)})))
}})
cat(seconds[["elapsed"]], seconds[["user.self"]] + seconds[["sys.self"]], pooled$pooled$estimate[1])
"""


def simulate_table(row_count: int) -> pd.DataFrame:
    """A fifth of each covariate is missing. The log hazard ratio of `a` is 1."""
    rng = np.random.default_rng(0)
    covariates = simulate_covariates(rng, row_count, COVARIATES)
    table = add_survival(covariates, covariates.a + 0.5 * covariates.b, rng)
    table[list(COVARIATES)] = covariates.mask(rng.random(covariates.shape) < 0.2)
    return table.round(6)


def print_timing(label: str, seconds: float, cpu_seconds: float, estimate: float) -> None:
    print_result(
        label, f"{seconds:.1f} s elapsed, {cpu_seconds:.1f} s CPU, estimate {estimate:.3f}"
    )


def compare_cox_with_mice(bench: Bench) -> None:
    if not shutil.which("Rscript"):
        print_result("R", "not installed")
        return
    analysis, table = COX | {"terms": list(COVARIATES)}, simulate_table(5000)
    # This loads the libraries, which R's timing omits too.
    run_analysis(simulate_table(200), analysis, {}, 1, 2)
    started, cpu_started = time.perf_counter(), time.process_time()
    estimate = (
        run_analysis(table, analysis, {}, 1, DRAW_COUNT, get_thread_count()).terms["a"].estimate
    )
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    print_timing("kinfill, with training", seconds, cpu_seconds, estimate)
    table_path, script_path = bench.directory / "cox.csv", bench.directory / "cox.R"
    table.to_csv(table_path, index=False)
    script_path.write_text(R_SCRIPT)
    output = subprocess.check_output(["Rscript", script_path, table_path], text=True)
    r_seconds, r_cpu_seconds, r_estimate = map(float, output.split())
    print_timing("R mice", r_seconds, r_cpu_seconds, r_estimate)
    print_result(
        "ratio", f"{seconds / r_seconds:.2f} elapsed, {cpu_seconds / r_cpu_seconds:.2f} CPU"
    )
