"""A table gets the warnings and unfilled reasons that its rows get as records."""

import json
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.policy import count_repeats
from kinfill.engine.imputation.frames import count_occurrences, fill_frame
from kinfill.engine.imputation.partitioning import partition_rows
from kinfill.estimator import Imputer, InputWarning
from kinfill.services.storage.outcomes import merge_outcomes, summarise_chunk
from tests.engine.tables import build_clinic_frame, fit_model, hide_cells, impute_records

COLUMNS = ["age", "sex", "site", "height", "weight", "bmi", "sbp", "dbp", "crp"]
RULES = {
    "bmi": {"formula": "weight / (height / 100) ** 2"},
    "crp": {"min": 0},
    "sex": {"match": "exact", "role": "predictor"},
}
QUICK = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def model():
    """No row has both `sbp` and `dbp`, so no donor can give both."""
    is_even = pl.int_range(pl.len()) % 2 == 0
    frame = build_clinic_frame(200).select(COLUMNS)
    frame = frame.with_columns(sbp=pl.when(is_even).then("sbp"), dbp=pl.when(~is_even).then("dbp"))
    return fit_model(frame, method="tree", columns=RULES)


@pytest.fixture(scope="module")
def frame():
    rows = build_clinic_frame(12, seed=3).select(COLUMNS).to_dicts()
    for row in (0, 5, 11):
        rows[row] |= {"site": "moon"}
    for row in (1, 10):
        rows[row] |= {"age": 400}
    rows[2] |= {"age": -300, "crp": -1.0}
    rows[3] |= {"sbp": None, "dbp": None}
    rows[4] |= {"bmi": 90.0, "weight": None, "height": 190.0}
    rows[6] = dict.fromkeys(COLUMNS)
    return pl.DataFrame(rows)


@pytest.mark.parametrize("chunk_rows", [1, 5, 12])
def test_counts_add_up_across_chunks(model, frame, chunk_rows):
    occurrences = count_occurrences(model, frame)
    outcome = merge_outcomes(
        summarise_chunk(
            fill_frame(model, frame[rows], FillOptions(7), occurrences[rows]), rows.start
        )
        for rows in partition_rows(frame.height, chunk_rows)
    )
    counts = Counter()
    for warning in outcome.warning_counts:
        counts[warning.code, warning.column] += warning.rows
    assert counts == {
        ("unseen_level", "site"): 3,
        ("out_of_range", "age"): 2,
        ("impossible_value", "age"): 1,
        ("out_of_range", "bmi"): 1,
        ("impossible_value", "crp"): 1,
        ("violated_rule", "bmi"): 1,
        ("split_block", None): 2,
        ("little_evidence", None): 1,
        ("empty_class", "sex"): 1,
    }
    assert outcome.warnings[1] == "In 2 rows: 'age' is far outside the training range."
    assert len(outcome.warnings) == len(outcome.warning_counts)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_table_agrees_with_its_records(model, frame, threads):
    frame = hide_cells(pl.concat([frame] * 50), 0.2)
    filled = fill_frame(model, frame, FillOptions(7, draws=2, threads=threads))
    results = impute_records(model, json.loads(frame.write_json()), draws=2)
    messages = Counter(message for result in results for message in result["warnings"])
    assert {w.message: count for w, count in filled.warning_counts.items()} == messages
    assert Counter(item for result in results for item in result["unfilled"].items()) == {
        (name, reason): count
        for name, reasons in filled.unfilled.items()
        for reason, count in reasons.items()
    }


def test_an_infinity_in_a_table_is_counted(model, frame):
    table = frame[7:9].with_columns(crp=pl.Series([math.inf, 1.0]))
    ((warning, count),) = fill_frame(model, table, FillOptions(7)).warning_counts.items()
    assert (warning.code, warning.column, count) == ("not_finite", "crp", 1)


def test_the_estimator_issues_input_warnings_and_logs_the_rest(frame, caplog, recwarn):
    imputer = Imputer("regression").fit(build_clinic_frame(60).select(COLUMNS))
    imputer.transform(frame[6:8])
    assert not recwarn
    assert "In 1 row: The record has too little evidence" in caplog.text
    with pytest.warns(InputWarning, match="In 3 rows: 'site' has an unseen level"):
        imputer.transform(frame)


@QUICK
@given(st.lists(st.sampled_from([0, 1, 2, 2**64 - 1]), max_size=20))
def test_repeats_are_counted_in_order(keys):
    expected = [keys[:index].count(key) for index, key in enumerate(keys)]
    assert count_repeats(np.array(keys, np.uint64)).tolist() == expected


@QUICK
@given(st.integers(0, 50), st.integers(1, 40), st.integers(1, 9), st.integers(1, 20))
def test_partitions_cover_each_row_once_within_the_limits(row_count, max_cells, width, stored_rows):
    ranges = [range(row_count)[s] for s in partition_rows(row_count, max_cells, width, stored_rows)]
    assert [row for rows in ranges for row in rows] == list(range(row_count))
    for rows in ranges:
        assert len(rows) == 1 or len(rows) * width <= max_cells
        assert rows[0] // stored_rows == rows[-1] // stored_rows
