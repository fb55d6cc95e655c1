"""Long tables through the service."""

import io

import numpy as np
import polars as pl
import pytest

import kinfill
from kinfill.estimator import UnfilledWarning
from tests.api.projects import parse_problem

OTHER_COLUMNS = ["patient_id", "age", "time", "test", "unit"]


def read_text(content):
    return pl.read_csv(io.BytesIO(content), infer_schema=False)


def download_csv(http, imputation):
    return read_text(http.get(f"/imputations/{imputation.id}/content").raise_for_status().content)


def measure_error(labs, values, test):
    is_scored = labs.hidden & (labs.truth["test"] == test)
    return (values - labs.truth["value"]).filter(is_scored).abs().mean()


@pytest.fixture(scope="module")
def dataset(client, labs):
    dataset = client.datasets.upload(labs.masked.write_csv().encode())
    client.models.train("labs", dataset.id)
    return dataset


@pytest.fixture(scope="module")
def filled(client, http, dataset):
    imputation = client.imputations.create("labs", dataset.id, mode="best", seed=1)
    return imputation, download_csv(http, imputation)


def fill_table(client, table, **options):
    dataset = client.datasets.upload(table.write_csv().encode())
    imputation = client.imputations.create(
        "labs", dataset.id, **{"mode": "best", "seed": 1} | options
    )
    return client.imputations.read(imputation.id), imputation.outcome


def test_each_variable_is_a_field_with_a_report_line(client, dataset, labs):
    assert dict(dataset.long) == {
        "subject": "patient_id",
        "time": "time",
        "variable": "test",
        "value": "value",
        "unit": "unit",
    }
    fields = {field.name: field for field in client.models.version("labs").fields}
    assert (fields["weight"].unit, fields["age"].role) == ("kg", "predictor")
    report = client.models.report("labs")
    assert {column.name for column in report.columns} == set(labs.truth["test"])
    assert all(0.05 < column.missing_share < 0.15 for column in report.columns)
    assert report.rows == labs.truth.height


def test_the_output_is_the_input_with_empty_values_filled_and_flagged(filled, labs):
    imputation, output = filled
    sent = read_text(labs.masked.write_csv().encode())
    assert output.columns == [*sent.columns, "value_imputed"]
    assert output[OTHER_COLUMNS].equals(sent[OTHER_COLUMNS])
    assert (output["value_imputed"] == "true").to_list() == labs.hidden.to_list()
    assert output["value"].filter(~labs.hidden).equals(sent["value"].drop_nulls())
    assert sum(imputation.outcome.filled.values()) == labs.hidden.sum()


def test_other_tests_other_visits_and_age_predict(filled, labs):
    values = filled[1]["value"].cast(pl.Float64)
    # The mean would be off by 3.6, 9.6 and 0.16.
    assert measure_error(labs, values, "haematocrit") < 1.2
    assert measure_error(labs, values, "weight") < 2
    assert measure_error(labs, values, "creatinine") < 0.08


def test_tests_minutes_apart_inform_each_other(client, dataset, labs):
    minutes = pl.Series(np.random.default_rng(0).integers(0, 20, labs.masked.height))
    jittered = labs.masked.with_columns(pl.col("time") + pl.duration(minutes=minutes))
    assert measure_error(labs, fill_table(client, jittered)[0]["value"], "haematocrit") < 1.2


def test_a_subjects_draws_depend_on_no_other_subject_and_on_no_order(client, dataset, labs):
    keys = ["patient_id", "time", "test"]
    whole, _ = fill_table(client, labs.masked, mode="draw")
    part, _ = fill_table(client, labs.masked.head(300).reverse(), mode="draw")
    assert part.sort(keys).equals(whole.head(300).sort(keys))


def test_a_row_is_filled_in_its_own_unit_or_not_at_all(client, filled, labs):
    is_weight, is_creatinine = pl.col("test") == "weight", pl.col("test") == "creatinine"
    unit = pl.when(is_weight).then(pl.lit("lb")).when(is_creatinine).then(pl.lit("umol/L"))
    converted = labs.masked.with_columns(
        value=pl.when(is_weight).then(pl.col("value") / 0.45359237).otherwise("value"),
        unit=unit.otherwise("unit"),
    )
    output, outcome = fill_table(client, converted)
    pounds = output.filter(is_weight, "value_imputed")["value"]
    assert pounds.mean() == pytest.approx(78 / 0.4536, rel=0.1)
    assert output.filter(is_creatinine)["value_imputed"].sum() == 0
    (reason,) = outcome.unfilled["creatinine"]
    assert "does not convert" in reason


def test_records_and_frames_get_the_values_of_the_whole_table(client, filled, labs):
    expected = filled[1]["value"].cast(pl.Float64)
    assert client.fill("labs", labs.masked, mode="best", seed=1)["value"].equals(expected)
    index = labs.hidden.arg_true()[0]
    history = labs.masked.filter(patient_id=labs.masked["patient_id"][index])
    record = labs.masked.row(index, named=True)
    (result,) = client.impute("labs", record, history=history, mode="best", explain=True).results
    assert (result["imputed"], result["record"]["value"]) == (["value"], expected[index])
    low, high = result["explain"]["value"]["interval"]
    assert low <= expected[index] <= high
    rare = client.impute("labs", record | {"test": "rare"}, draws=2).results[0]
    assert (list(rare["unfilled"]), rare["draws"]) == (["value"], [{}, {}])


def test_the_scikit_learn_imputer_fills_each_variable_on_its_own_scale(labs):
    imputer = kinfill.Imputer(method="regression", add_indicator=True).fit(labs.masked)
    output = imputer.transform(labs.masked)
    assert output[OTHER_COLUMNS].equals(labs.masked[OTHER_COLUMNS])
    assert measure_error(labs, output["value"], "creatinine") < 0.15
    with pytest.warns(UnfilledWarning, match="too rare"):
        imputer.transform(labs.masked.with_columns(pl.col("test").replace("sodium", "rare")))


def test_several_draws_come_in_the_long_form(client, dataset, labs):
    imputation = client.imputations.create("labs", dataset.id, draws=2)
    output = client.imputations.read(imputation.id)
    assert output.group_by(".imp").agg(pl.col("value").null_count()).sort(".imp")[
        "value"
    ].to_list() == [labs.hidden.sum(), 0, 0]
    with pytest.raises(kinfill.InvalidInputError, match="Pivot it"):
        client.analyses.create(imputation.id, "mean", "weight")


def test_an_exported_model_still_takes_long_tables(client, filled, dataset, tmp_path, http):
    client.models.export_version("labs", tmp_path / "model")
    client.models.import_version("copy", tmp_path / "model")
    imputation = client.imputations.create("copy", dataset.id, mode="best", seed=1)
    assert download_csv(http, imputation).equals(filled[1])


def test_a_pivot_is_a_dataset_that_the_same_model_fills(client, dataset):
    pivoted = client.datasets.pivot(dataset.id)
    assert (pivoted.rows, pivoted.long) == (480, None)
    assert [column.role for column in pivoted.columns[:2]] == ["subject", "time"]
    imputation = client.imputations.create("labs", pivoted.id)
    assert client.imputations.read(imputation.id)["weight"].null_count() == 0
    with pytest.raises(kinfill.InvalidInputError) as error:
        client.datasets.pivot(pivoted.id)
    assert error.value.code == "not_long"


def test_appended_rows_are_counted_in_their_variables(client, dataset, labs):
    added = labs.truth.head(5).with_columns(patient_id=pl.lit("P99999"))
    appended = client.datasets.append(dataset.id, added.write_csv().encode())
    assert appended.long == dataset.long
    assert sum(v.count for v in appended.variables) == sum(v.count for v in dataset.variables) + 5


def test_rules_name_variables_and_not_the_value_column(client, dataset):
    assert client.models.check(dataset.id, columns={"weight": {"min": 30}}).errors == []
    with pytest.raises(kinfill.InvalidInputError, match="name a variable instead"):
        client.models.train("refused", dataset.id, columns={"value": {"min": 0}})


def test_fhir_output_needs_fhir_input(http, filled):
    response = http.get(f"/imputations/{filled[0].id}/content?format=fhir")
    assert "read from FHIR" in parse_problem(response, 422)["detail"]
