"""Finds the unfilled cells and the warnings of filled rows, for records and tables alike."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import (
    NO_VALID_VALUE,
    NOT_APPLICABLE,
    SKIPPED,
    TOO_FEW_DONORS,
    UNDECIDED,
)
from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.impossible_values import ImpossibleCells
from kinfill.engine.encoding.policy import Encoded
from kinfill.engine.history.sequences import sort_sequences
from kinfill.engine.imputation.filling import get_max_cells
from kinfill.engine.imputation.findings import (
    CAPPED_SPLIT,
    EMPTY_CLASS,
    LITTLE_EVIDENCE,
    MIN_OBSERVED_FRACTION,
    OUT_OF_RANGE,
    SPLIT,
    UNUSABLE_LEVEL,
    UNUSABLE_NUMBER,
    VIOLATED_RULE,
    scan_rows,
)
from kinfill.engine.imputation.rule_loop import Filled
from kinfill.engine.imputation.sequence_cells import broadcast_values
from kinfill.engine.model.model import Model
from kinfill.spec import MIN_POOL

NO_VIOLATIONS = np.empty(0, np.int64)
UNKNOWN_CLASS = "The record's exact-match class was not seen in training, so it has no donors."
REASONS = {
    TOO_FEW_DONORS: f"Fewer than {MIN_POOL} donors that suit this record have a legal value.",
    NO_VALID_VALUE: "No legal value exists within its bounds.",
    NOT_APPLICABLE: "It does not apply to this record: its `applies_if` rule is false.",
    SKIPPED: (
        "It does not apply to this record: training never observed it in such records. To fill "
        "it, give it the rule `applies_if: 'true'`, or put its `skip` rule in `disabled_rules`."
    ),
    UNDECIDED: "A column that its rule needs has no value.",
}
_TEMPLATES = {
    UNUSABLE_LEVEL: ("unseen_level", "'{}' has an unseen level, so it was not used to predict."),
    UNUSABLE_NUMBER: ("not_finite", "'{}' is not a finite number, so it was not used to predict."),
    EMPTY_CLASS: ("empty_class", "'{}' is empty, so donors came from every class."),
    VIOLATED_RULE: ("violated_rule", "No legal fill agrees with the rule of '{}'."),
}
_SPLIT_CAUSES = {
    SPLIT: "too few donors have all of it",
    CAPPED_SPLIT: "one donor may give only a share of a record",
}


class RowWarning(NamedTuple):
    code: str
    column: str | None
    message: str


def diagnose_rows(
    model: Model,
    encoded: Encoded,
    filled: Filled,
    options: FillOptions,
    row_count: int | None = None,
) -> Array:
    """The findings of `scan_rows`, for the first `row_count` rows. The rest are history."""
    donors = model.method.shared.donors
    findings = scan_rows(
        encoded.values[:row_count],
        encoded.states,
        filled.values[: row_count and row_count * options.draws],
        filled.source,
        NO_VIOLATIONS if filled.violated_rule is None else filled.violated_rule,
        model.usual_ranges,
        donors.exact,
        donors.group,
        model.schema.together_mask,
        model.method.donates_blocks,
        get_max_cells(model, options),
    )
    if encoded.positions is None or not len(findings):
        return findings
    is_sparse = findings[:, 1] == LITTLE_EVIDENCE
    if is_sparse.any():
        is_sparse &= _find_informed_rows(model, encoded)[findings[:, 0]]
    return np.asarray(findings[~is_sparse])


def _find_informed_rows(model: Model, encoded: Encoded) -> Array:
    """(row_count,) bool: whether enough columns are observed somewhere in the row's sequence."""
    assert encoded.positions is not None
    is_causal, is_informed = model.spec.direction == "past", np.empty(len(encoded.values), bool)
    order, sequences = sort_sequences(encoded.positions, encoded.content, is_causal)
    merged = broadcast_values(encoded.values.take(order, 0), sequences.first, is_causal)
    is_informed[order] = (~np.isnan(merged)).mean(axis=1) >= MIN_OBSERVED_FRACTION
    return is_informed


def describe_unfilled(model: Model, column_index: int, source: int) -> str:
    return model.schema.read[column_index].unfilled_reason or REASONS.get(source, UNKNOWN_CLASS)


def describe_warning(model: Model, kind: int, column_index: int, detail: int) -> RowWarning:
    """The arguments are those of a finding whose kind is not `UNFILLED`."""
    field = model.schema.read[column_index]
    if kind == LITTLE_EVIDENCE:
        message = "The record has too little evidence to go on: few of its fields are observed."
        return RowWarning("little_evidence", None, message)
    if kind in _SPLIT_CAUSES:
        block = "The block of gaps" if column_index < 0 else f"The group '{field.together}'"
        message = f"{block} was split between {detail} donors, as {_SPLIT_CAUSES[kind]}."
        return RowWarning("split_block", None, message)
    if kind != OUT_OF_RANGE:
        code, template = _TEMPLATES[kind]
    elif model.usual_ranges[column_index, detail] == (field.min, field.max)[detail]:
        code, template = "out_of_bounds", "'{}' is outside its declared bounds."
    else:
        code, template = "out_of_range", "'{}' is far outside the training range."
    return RowWarning(code, field.name, template.format(field.name))


def count_impossible_warnings(impossible: ImpossibleCells) -> Counter[RowWarning]:
    return Counter(
        {RowWarning("impossible_value", *key): n for key, n in impossible.counts.items()}
    )


def format_warning_count(message: str, row_count: int) -> str:
    return f"In {row_count:,} row{'s' * (row_count != 1)}: {message}"
