"""Warnings on several draws that do not serve multiple imputation."""

from kinfill.db.tables.imputations import ImputationRow
from kinfill.engine.methods.registry import METHODS
from kinfill.schemas.imputations import ImputationOutcome


def add_draw_warning(outcome: ImputationOutcome, row: ImputationRow) -> ImputationOutcome:
    method = row.version.method
    if row.draws > 1 and row.mode == "best":
        warning = (
            f"The mode `best` gives the same table {row.draws} times. "
            "For multiple imputation, use the mode `draw`."
        )
    elif row.draws > 1 and not METHODS[method].fit_for_inference:
        warning = (
            f"Intervals pooled from draws of `{method}` can be too narrow. "
            "For inference, train with `auto` or `regression`."
        )
    else:
        return outcome
    return outcome.model_copy(update={"warnings": [warning, *outcome.warnings]})
