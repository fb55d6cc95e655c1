"""Training the default method."""

import multiprocessing
import os
import shutil
import signal
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.cases import Case, make_case
from benchmarks.engine import as_table, fit_model
from benchmarks.peers import PEERS, Filling, run_miceforest
from benchmarks.speed.bench import Bench, measure_seconds, print_result
from benchmarks.speed.rivals import HAS_MICEFOREST
from benchmarks.speed.tables import generate_table, generate_visits, to_miceforest_frame
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.warmup import warm_up_training
from kinfill.formats.profiling.profile import profile_frame

TIMEOUT_FACTOR = 8  # a peer may take this many times as long


def compare_with_peers(bench: Bench) -> None:
    """On all the rows of each table given, with a fifth of the cells hidden."""
    installed = {"missForest": shutil.which("Rscript"), "miceforest": HAS_MICEFOREST}
    tables = {path.stem: pd.read_csv(path) for path in bench.tables}
    for name, truth in (
        tables or {"made up": to_miceforest_frame(generate_table(5000, gaps=0))}
    ).items():
        case = make_case(name, truth, "mcar", len(truth))
        table, started = as_table(case.table), time.process_time()
        fit_model(table)
        kinfill_seconds = time.process_time() - started
        print_result(f"{name}, {len(truth):,} rows", f"{kinfill_seconds:.1f} CPU s")
        for peer, present in installed.items():
            result = _time_peer(PEERS[peer], case, kinfill_seconds) if present else "not installed"
            print_result(f"  {peer}", result)
            if peer == "miceforest" and result.startswith("failed"):
                # Its default matching takes log-odds, which fails on a probability of 0 or 1.
                fast = partial(run_miceforest, mean_match_strategy="fast")
                print_result(
                    "    with its `fast` matching", _time_peer(fast, case, kinfill_seconds)
                )


def _time_peer(peer: Callable[[Case], Filling], case: Case, kinfill_seconds: float) -> str:
    with multiprocessing.get_context("spawn").Pool(1, os.setsid) as fresh:
        group = fresh.apply(os.getpid)
        fresh.apply(warnings.simplefilter, ("ignore",))
        try:
            peer_seconds = fresh.apply_async(peer, (case,)).get(
                TIMEOUT_FACTOR * kinfill_seconds + 5
            )[1]
        except multiprocessing.TimeoutError:
            os.killpg(group, signal.SIGKILL)  # R too
            return f"stopped at {TIMEOUT_FACTOR}x"
        except Exception as error:  # a peer that fails is a result too
            return f"failed with {type(error).__name__}"
    return f"{peer_seconds:.1f} CPU s; {peer_seconds / kinfill_seconds:.1f}x"


def _read_peak_megabytes() -> float:
    """getrusage would give the peak of the process that started this one."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _measure_cost(rows: int, columns: int) -> tuple[float, float]:
    warm_up_training()
    table = profile_frame(generate_table(rows, columns)).table
    return measure_seconds(lambda: fit_model(table), 1), _read_peak_megabytes()


def measure_growth(bench: Bench) -> None:
    for rows, columns in [(1000, 20), (10_000, 20), (100_000, 20), (1_000_000, 20), (2000, 500)]:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            seconds, megabytes = fresh.apply(_measure_cost, (rows, columns))
        print_result(
            f"{rows:,} rows, {columns} columns", f"{seconds:.1f} s, peak {megabytes:,.0f} MiB"
        )


def _measure_visits_cost(subject_count: int, visit_count: int) -> tuple[float, float, float]:
    warm_up_training()
    table = profile_frame(generate_visits(subject_count, visit_count)).table
    idle_megabytes, start_time = _read_peak_megabytes(), time.perf_counter()
    model = fit_model(table)
    training_seconds = time.perf_counter() - start_time
    filling_seconds = measure_seconds(lambda: fill_frame(model, table.frame, FillOptions(0)), 1)
    return training_seconds, filling_seconds, _read_peak_megabytes() - idle_megabytes


def measure_subject_growth(bench: Bench) -> None:
    for shape in [(200, 10), (2000, 10), (20_000, 10), (1, 10_000), (1, 100_000)]:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            training, filling, megabytes = fresh.apply(_measure_visits_cost, shape)
        print_result(
            "{:,} subjects of {:,} rows".format(*shape),
            f"training {training:.1f} s, one draw {filling:.2f} s, {megabytes:,.0f} MiB more",
        )
