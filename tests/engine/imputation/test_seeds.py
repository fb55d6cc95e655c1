import pytest

from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.records import fill_records
from tests.engine.tables import build_clinic_frame, fit_model, hide_cells, impute_records


@pytest.mark.parametrize("restricted", [False, True])
def test_records_with_their_own_seeds_get_the_results_that_they_get_alone(method, restricted):
    frame = hide_cells(build_clinic_frame(200), 0.3)
    model = fit_model(frame, method=method, columns={"sbp": {"delta": 5, "delta_if": "age > 50"}})
    records = frame[:20].to_dicts() * 2
    seeds = [2**63 - 1 - index**2 for index in range(len(records))]
    options = FillOptions(0, draws=2, restricted=restricted)
    assert fill_records(model, records, options, [0] * len(records), seeds=seeds).results == [
        impute_records(model, [record], seed, draws=2, restricted=restricted)[0]
        for record, seed in zip(records, seeds, strict=True)
    ]
