"""Which tables are read as long, and their variables."""

import numpy as np
import polars as pl
import pytest

from benchmarks.lab_data import build_lab_table
from kinfill.errors import InvalidInputError
from kinfill.formats.long.cells import read_cells
from kinfill.formats.long.covariates import find_covariates
from kinfill.formats.long.times import read_times
from kinfill.formats.long.units import IDENTITY, find_conversion

LABS = build_lab_table(12, 4)
ROLES = ["subject", "time", "variable", "value", "unit"]


def get_variables(dataset):
    return {variable.name: variable for variable in dataset.table.dialect.variables}


def build_results(values, units=None, test="crp"):
    """A long table in which `test` has `values`, each from another patient."""
    return pl.DataFrame(
        {
            "mrn": [f"M{index}" for index in range(len(values))] * 2,
            "day": 1,
            "test": [test] * len(values) + ["other"] * len(values),
            "result": [*values, *["1000"] * len(values)],
            "units": [*(units or ["mg/L"] * len(values)), *["U/L"] * len(values)],
        }
    )


@pytest.mark.parametrize(
    "names",
    [
        "subject_id charttime itemid valuenum valueuom",
        "USUBJID LBDTC LBTESTCD LBORRES LBORRESU",
        "person_id measurement_datetime measurement_concept_id value_as_number unit_source_value",
        "PatientenNr Abnahmezeit Analyt Messwert Einheit",
        "MRN COLLECTED COMPONENT_NAME ORD_VALUE REFERENCE_UNIT",
        "patient_id when what amount measured_in",
    ],
)
@pytest.mark.parametrize("order", [["patient_id", "time"], ["test"]])
def test_exports_are_recognised_in_any_order_of_rows_and_columns(read, names, order):
    table = LABS.sort(order).drop("age")
    table.columns = names.split()
    long = read(table[:, ::-1]).table.dialect.long
    assert dict(long) == dict(zip(ROLES, names.split(), strict=True))


def test_the_other_columns_of_an_export_are_not_mistaken_for_its_parts(read):
    table = LABS.select(
        row_id=pl.int_range(pl.len()),
        birth_date=pl.date(2024 - pl.col("age"), 1, 1),
        patient_id="patient_id",
        encounter_id=pl.format("E{}{}", "patient_id", pl.col("time").dt.ordinal_day()),
        unit=pl.format("ward {}", pl.col("age") % 3),
        stored_at=pl.col("time") + pl.duration(minutes=pl.int_range(pl.len())),
        collected_at="time",
        code=pl.col("test").rank("dense") + 50900,
        test_name="test",
        ref_low=pl.col("value").min().over("test"),
        result="value",
        uom="unit",
    )
    dataset = read(table)
    expected = ["patient_id", "collected_at", "code", "result", "uom"]
    assert dataset.table.dialect.long.names == expected
    assert get_variables(dataset)["50905"].label == "weight"


def test_labels_of_visits_are_a_time_and_a_constant_age_is_none(read):
    visits = pl.Series(["Baseline", "Day 8", "Week 2", "Month 1"]).gather(np.arange(240) // 5 % 4)
    table = read(LABS.drop("time").with_columns(visit=visits)).table
    times = read_times(table, table.dialect.long.time).values[:20:5]
    assert times[0] < 0
    assert times[1:].tolist() == [8, 14, 30.4375]
    assert read(LABS.drop("time")).table.dialect.long.time is None


def test_what_describes_a_subject_or_an_occasion_is_a_covariate(read):
    labs = build_lab_table(60, 5)
    is_high = pl.col("value") > pl.col("value").quantile(0.97).over("test")
    labs = labs.with_columns(
        smoker=pl.col("age") % 2,
        dialysis=pl.col("patient_id") == "P00001",
        fasting=pl.col("time").dt.day() % 2,
        flag=pl.when(is_high).then(pl.lit("high")).otherwise(pl.lit("normal")),
        upper_limit=pl.col("value").max().over("test"),
    )
    table = read(labs).table
    columns = table.dialect.long
    times = read_times(table, columns.time).values
    covariates = find_covariates(table, columns, read_cells(table, columns), times)
    assert [column.name for column in covariates] == ["age", "smoker", "dialysis", "fasting"]


def test_a_wide_table_with_a_category_is_not_long(read):
    wide = LABS.pivot("test", index=["patient_id", "time"], values="value")
    is_high = pl.Series(np.arange(wide.height) % 3)
    wide = wide.with_columns(
        drug=is_high.cast(pl.String) + "x", dose=10**is_high + wide["sodium"] % 2
    )
    assert read(wide).table.dialect.long is None
    classes = pl.format("class {}", pl.col("sodium").rank() // 10)
    assert (
        read(wide.select("patient_id", "time", "sodium", band=classes)).table.dialect.long is None
    )
    arms = wide.select("patient_id", "time", type=pl.col("patient_id").str.tail(1), value="weight")
    assert read(arms).table.dialect.long is None


def test_options_settle_or_prevent_the_detection(read):
    table = LABS.drop("age", "unit").rename({"patient_id": "who"})
    table = table.with_columns(pl.col("who").str.tail(2).cast(pl.Int32))
    dataset = read(table)
    assert dataset.table.dialect.long is None
    assert any("`subject`" in warning for warning in dataset.warnings)
    assert read(table, subject="who").table.dialect.long.names == ["who", "time", "test", "value"]
    assert read(LABS, long=False).table.dialect.long is None
    with pytest.raises(InvalidInputError, match="`value` names no column"):
        read(LABS, value="result")
    with pytest.raises(InvalidInputError, match="set `variable` and `value`"):
        read("a,b\n1,2\n3,4\n", long=True)


def test_each_variable_has_its_own_type(read):
    numbers = [f"{index}.5" for index in range(20)]
    table = pl.concat(
        [
            build_results([*numbers, "<0.5", "haemolysed", "-", None]),
            build_results(["negative", "Negative", "positive", "-", "++"] * 4, test="dipstick"),
            build_results([*numbers, *["not detected"] * 10], test="viral load"),
            build_results([f"Seen by doctor {index}" for index in range(20)], test="remark"),
            build_results(numbers, test="NA"),
        ]
    )
    dataset = read(table)
    found = {name: (v.type, v.count, v.missing) for name, v in get_variables(dataset).items()}
    assert found == {
        "crp": ("number", 22, 2),
        "dipstick": ("category", 20, 0),
        "viral load": ("number", 30, 0),
        "remark": ("text", 20, 0),
        "NA": ("number", 20, 0),
        "other": ("number", 114, 0),
    }
    assert any(w.startswith("1 of the values of 'crp'") for w in dataset.warnings)


@pytest.mark.parametrize("word_count", [0, 60])
def test_decimal_commas_are_read_however_many_words_stand_beside_them(read, word_count):
    values = ["1,5", "12,25", "< 0,5", "1.250,5", *["negativ"] * word_count]
    table = read(build_results(values).write_csv(separator=";")).table
    cells = read_cells(table, table.dialect.long).head(4)
    assert cells["number"].to_list() == [1.5, 12.25, None, 1250.5]
    assert cells["text"][2].replace(" ", "") == "<0.5"


def test_units_are_converted_or_kept_apart_and_never_silently(read):
    units = ["mg/dL"] * 6 + ["MG/DL", "g/L", "mmol/L", "mmol/l", None]
    dataset = read(build_results(["1.5"] * len(units), units, "glucose"))
    found = {name: (v.unit, v.count) for name, v in get_variables(dataset).items()}
    assert found["glucose"] == ("mg/dL", 9)
    assert found["glucose [mmol/L]"] == ("mmol/L", 2)
    text = " ".join(dataset.warnings)
    for part in ("converted from g/L to mg/dL", "modelled apart", "that have none are not used"):
        assert part in text


@pytest.mark.parametrize(
    ("unit", "target", "expected"),
    [
        ("g/L", "mg/dL", 10_000),
        ("[lb_av]", "kg", 45.359237),
        ("°F", "Cel", 37.777778),
        ("cells/mm3", "10*9/L", 0.1),
        ("mm[Hg]", "kPa", 13.332237),
        ("umol/l", "mM", 0.1),
        ("mg/24h", "g/d", 0.1),
        ("mg/dL", "mmol/L", None),
        ("%", "mmol/mol", None),
        ("mEq/L", "mmol/L", None),
        ("G/L", "10^9/L", None),
        ("mL/min", "mL/min/{1.73_m2}", None),
        ("9**9**9**9", "kg", None),
    ],
)
def test_a_hundred_of_one_unit_in_another(unit, target, expected):
    conversion = find_conversion(unit, target)
    assert (conversion and conversion.apply(100)) == (expected and pytest.approx(expected))


@pytest.mark.parametrize(
    "spellings",
    [
        ["10*3/uL", "K/uL", "x10^9/L", "10⁹/L", "x10E3/µL", "/nL"],
        ["m[IU]/L", "uIU/mL", "mU/L"],
        ["ug/L", "ng/mL", "mcg/l", "UG/L"],
        ["/min", "bpm", "beats/minute", "{beats}/min"],
    ],
)
def test_spellings_of_one_unit_are_equal(spellings):
    assert {find_conversion(unit, spellings[0]) for unit in spellings} == {IDENTITY}
