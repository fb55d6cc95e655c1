"""How often the 95% intervals of `/analyses` cover the truth, in simulated studies.

python -m benchmarks.analysis_coverage --repetitions 200 quadratic cox
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.analysis_studies import STUDIES, Study
from benchmarks.engine import as_table
from benchmarks.studies import summarise_intervals
from kinfill.analysis_results import AnalysisResult
from kinfill.analysis_spec import AnalysisSpec
from kinfill.engine.analysis.compatible.candidates import Imputer
from kinfill.engine.analysis.runner import analyse_tables
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.training import train_model
from kinfill.spec import ModelSpec


def run_analysis(
    frame: pd.DataFrame, analysis: dict, columns: dict, seed: int, draw_count: int, threads: int = 1
) -> AnalysisResult:
    """Trains, imputes, fits and pools."""
    table = as_table(frame.round(6))
    model = train_model(table, ModelSpec(columns=columns), threads=threads)
    draws = fill_frame(
        model, table.frame, FillOptions(seed, draws=draw_count, threads=threads)
    ).draws
    return analyse_tables(
        Imputer(model, seed, threads), AnalysisSpec(**analysis), table.frame, draws
    )


def measure_interval(
    study: Study, repetition: int, args: argparse.Namespace
) -> tuple[float, float]:
    """The pooled estimate's error, and its interval's half-width."""
    frame = study.simulate(np.random.default_rng([77, repetition]))
    analysis = study.analysis | {"compatible": not args.stored}
    *_, term = run_analysis(frame, analysis, study.columns, repetition, args.draws).terms.values()
    return term.estimate - study.truth, term.ci_high - term.estimate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(STUDIES), help="all by default")
    parser.add_argument("--repetitions", type=int, default=200)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--stored", action="store_true", help="set `compatible` to false")
    args = parser.parse_args()
    for name in args.studies or STUDIES:
        intervals = [measure_interval(STUDIES[name], i, args) for i in range(args.repetitions)]
        print(name, summarise_intervals(intervals), flush=True)


if __name__ == "__main__":
    main()
