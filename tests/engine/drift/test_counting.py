import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from kinfill.engine.core.options import FillOptions
from kinfill.engine.drift import counting
from kinfill.engine.drift.assessment import assess_drift
from kinfill.engine.drift.counting import count_frame, count_records
from kinfill.engine.imputation.records import fill_records
from tests.engine.drift.laboratory import build_laboratory_frame, get_laboratory_model
from tests.engine.tables import hide_cells

NUMBERS = st.none() | st.floats(-1e99, 1e99) | st.sampled_from([0.0, 1.0, 2.0, 37.0, 98.6, 5e-324])
RECORDS = st.fixed_dictionaries(
    dict.fromkeys(("weight", "temperature", "diabetic", "bilirubin"), NUMBERS)
    | {"sex": st.sampled_from([None, "F", "M", "1", "2"])}
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(RECORDS, min_size=1, max_size=4), st.integers(1, 20))
def test_requests_give_the_counts_of_one_table_and_finite_figures(records, request_count):
    model = get_laboratory_model()
    reference, batch = model.drift_reference, fill_records(model, records, FillOptions(0)).batch
    counts = count_records(reference, [batch] * request_count)
    assert np.array_equal(counts, count_frame(reference, pl.DataFrame(records * request_count)))
    for column in assess_drift(reference, counts).values():
        assert column.factor is None or 0 < column.factor < np.inf
        assert 0 <= column.missing_share <= 1
        assert "nan" not in (column.reason or "")


def test_chunks_add_up_to_the_whole_table(monkeypatch):
    reference = get_laboratory_model().drift_reference
    frame = hide_cells(build_laboratory_frame(100, seed=1))
    expected = count_frame(reference, frame)
    monkeypatch.setattr(counting, "CHUNK_CELLS", 300)
    assert np.array_equal(count_frame(reference, frame), expected)
