"""Writes a model's report: what training noted, then the scores of held-out cells."""

from typing import Any

import numpy as np
import polars as pl

from kinfill.engine.encoding.frames import encode_frame
from kinfill.engine.evaluation.holdout import run_holdout
from kinfill.engine.evaluation.scores import score_column
from kinfill.engine.methods.base import Fit, Method
from kinfill.engine.model.model import Model
from kinfill.engine.sampling.sample import TrainingSample
from kinfill.engine.schema.column_statistics import FittedColumn, count_common_patterns
from kinfill.engine.schema.schema import Schema
from kinfill.results import GapPattern, Report

PATTERN_COUNT = 10
MAX_MISSING_FRACTION = 0.7


def begin_report(
    schema: Schema, fitted_columns: list[FittedColumn], method: Method[Any], notes: list[str]
) -> Report:
    """A report with no columns. Scoring them takes a model, which needs a report."""
    row_count, donors = len(fitted_columns[0].missing_mask), method.shared.donors
    warnings = [method.result_warning] if method.result_warning else []
    warnings += notes + [warning for column in fitted_columns for warning in column.warnings]
    warnings += [
        f"Column '{field.name}' is not filled. {field.unfilled_reason}"
        for field in schema.fields
        if field.unfilled_reason and field.role == "impute"
    ]
    sizes = np.bincount(donors.group, schema.together_mask)
    for leader in np.flatnonzero(sizes > donors.max_cells[0]):
        warnings.append(
            f"The group '{schema.modelled[leader].together}' has more columns than one donor may "
            "give, so it is split. Raise `max_donor_share` to keep it whole."
        )
    return Report(
        method=method.spec.method,
        rows=row_count,
        donors=len(donors.values),
        fit_for_inference=method.fit_for_inference,
        columns=[],
        patterns=[
            GapPattern(columns=names, rows=count, share=count / row_count)
            for names, count in count_common_patterns(fitted_columns, PATTERN_COUNT)
        ],
        warnings=warnings,
    )


def finish_report(
    model: Model,
    frame: pl.DataFrame,
    fitted_columns: list[FittedColumn],
    sample: TrainingSample,
    fit: Fit[Any],
) -> Report:
    """`model.report` with the columns' scores and verdicts."""
    schema, columns, warnings = model.schema, [], model.report.warnings.copy()
    targets = [index for index, field in enumerate(schema.modelled) if field.role == "impute"]
    if not targets:
        return model.report
    table = encode_frame(schema, frame[sample.shared.donors.row], None).encoded
    holdout = run_holdout(model, table, sample, fit)
    missing = {column.field.name: float(column.missing_mask.mean()) for column in fitted_columns}
    for index in targets:
        name, values = schema.names[index], sample.values[:, index]
        column, verdicts = score_column(
            model, index, values[~np.isnan(values)], missing[name], holdout
        )
        columns.append(column)
        warnings += verdicts
        if missing[name] > MAX_MISSING_FRACTION:
            warnings.append(describe_mostly_missing(name, missing[name]))
    return model.report.model_copy(update={"columns": columns, "warnings": warnings})


def describe_mostly_missing(name: str, fraction: float) -> str:
    return (
        f"Column '{name}' is {fraction:.0%} missing. "
        "If it applies only to some rows, give it an `applies_if` rule."
    )
