"""What a caller who may not read the dataset gets from each method."""

import gzip
from collections import Counter
from functools import cache

import numpy as np
import polars as pl
import pytest

from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.policy import build_encoded
from kinfill.engine.imputation.filling import fill_encoded
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.model import artifact
from kinfill.engine.model.artifact import dump_model, load_model
from kinfill.identity import headers
from tests.deployment.make_fixture import DATA_DIRECTORY, STORED_DIRECTORY
from tests.engine.tables import build_clinic_frame, fit_model, impute_records

VISIT_COUNT = 3


@cache
def train_on_visits(method):
    patients = build_clinic_frame(120).drop("packs", "bmi")
    visits = pl.concat([patients] * VISIT_COUNT).with_columns(
        pl.col("sbp") + pl.int_range(pl.len()) // 120
    )
    return fit_model(
        visits, method=method, columns={"sbp": {"together": "bp"}, "dbp": {"together": "bp"}}
    )


def find_donor_people(model, values, restricted):
    """(record_count, column_count): each filled cell's person, or -1."""
    salts = np.arange(len(values), dtype=np.uint64)
    encoded = build_encoded(model.schema, values, salts)
    filled = fill_encoded(model, encoded, FillOptions(1, restricted=restricted))
    assert not np.isnan(filled.values).any()
    return np.where(filled.source >= 0, model.method.shared.donors.person[filled.source], -1)


def count_largest_donation(people):
    return max(max(Counter(row[row >= 0].tolist()).values(), default=0) for row in people)


def test_one_person_gives_at_most_three_cells(method):
    model = train_on_visits(method)
    empty = np.full((300, len(model.schema.names)), np.nan)
    assert 2 <= count_largest_donation(find_donor_people(model, empty, True)) <= 3
    if model.method.donates_blocks:
        assert count_largest_donation(find_donor_people(model, empty, False)) > 3


@pytest.mark.parametrize("rounding_error", [0.0, 0.003])
def test_a_person_never_donates_to_their_own_record(method, rounding_error):
    model = train_on_visits(method)
    donors, known = model.method.shared.donors, ["age", "sex", "height", "weight", "crp"]
    values = np.where(np.isin(model.schema.names, known), donors.values, np.nan)
    values[:, model.schema.indices["crp"]] += rounding_error
    assert (find_donor_people(model, values, False) == donors.person[:, None]).any()
    assert not (find_donor_people(model, values, True) == donors.person[:, None]).any()


def test_a_record_that_many_people_match_excludes_no_one():
    model = train_on_visits("tree")
    values = np.where(np.array(model.schema.names) == "sex", 0.0, np.nan)[None]
    assert (model.disclosure.find_excluded_people(values) == -1).all()


def test_explanations_list_no_level_of_fewer_than_five_people(method):
    """`rare` has 40 rows, but they are of 4 people."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(12), 10)
    ward = np.where(person < 4, "rare", "common")
    frame = pl.DataFrame({"patient_id": person, "ward": ward, "x": (person < 4) + rng.random(120)})
    model = fit_model(frame, method=method)
    records = [{}, {"x": 1.95}]
    full, restricted = (
        [
            r["explain"]["ward"]
            for r in impute_records(model, records, explain=True, restricted=flag)
        ]
        for flag in (False, True)
    )
    assert full[1]["predicted"] == "rare"
    assert "rare" not in str(restricted)
    assert restricted[0]["probabilities"]["common"] > 0.3


@pytest.mark.parametrize("origin", ["trained", "format 1"])
def test_a_model_holds_and_fills_no_identity(origin):
    frame = pl.read_csv(DATA_DIRECTORY / "faults/repeated_names.csv")
    stored = gzip.decompress((STORED_DIRECTORY / "0.1.0/names.kinfill.gz").read_bytes())
    model = fit_model(frame) if origin == "trained" else load_model(stored)
    identities = frame.select("name", "email", "note").unpivot()["value"].drop_nulls().unique()
    assert all(text.encode() in stored for text in identities)
    assert not any(text.encode() in dump_model(model) for text in identities)

    sent = frame.drop_nulls().row(0, named=True) | {"sbp": None}
    empty, known = impute_records(load_model(dump_model(model)), [{}, sent], explain=True)
    assert empty["imputed"] == list(empty["explain"]) == ["ward", "sbp"]
    assert empty["unfilled"].keys() == {"name", "email", "note"}
    assert known["record"] | {"sbp": None} == sent
    assert (known["unfilled"], known["warnings"]) == ({}, [])
    filled = fill_frame(model, frame, FillOptions(1))
    assert filled.draws[0].drop("ward", "sbp").equals(frame.drop("ward", "sbp"))
    assert filled.draws[0]["sbp"].null_count() == 0
    assert filled.warnings == []


@pytest.mark.parametrize("origin", ["trained", "format 1"])
@pytest.mark.parametrize(("name", "is_filled"), [("Date of birth", False), ("admitted", True)])
def test_a_date_of_birth_predicts_but_is_not_filled(origin, name, is_filled, monkeypatch):
    days = np.random.default_rng(0).integers(-10_000, 10_000, 200)
    frame = pl.DataFrame({name: pl.Series(days).cast(pl.Date), "sbp": 130 - days // 500})
    with monkeypatch.context() as patch:
        if origin == "format 1":
            patch.setattr(headers, "is_birth_header", lambda name: False)
        model = fit_model(frame, method="neural", discover=False)
        if origin == "format 1":
            patch.setattr(artifact, "_HEAD", artifact._MARK + (1).to_bytes(2))
        stored = dump_model(model)
    records = [{"sbp": 120}, {name: "1950-01-01"}]
    unknown, known = impute_records(load_model(stored), records, mode="best")
    assert (unknown["record"][name] is not None) == is_filled
    assert known["record"]["sbp"] == pytest.approx(145, abs=2)
