"""Append and erasure for long, pivoted and FHIR datasets, and for models with a time."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from kinfill.engine.model.artifact import load_model
from kinfill.schemas.pivots import PivotRequest
from kinfill.services.erasure.donor_table import build_donor_table
from kinfill.services.resources.pivots import pivot_dataset
from tests.support.local_project import InlineFilePool, LocalProject
from tests.support.planted import (
    MRN,
    build_visit_rows,
    find_planted_values,
    has_planted_value,
    plant_person,
    to_csv,
)

VISITS = pl.read_csv(to_csv(plant_person(build_visit_rows(20))))
DAYS = {visit: date(2026, 1, 1) + timedelta(days=visit**3) for visit in (1, 2, 3)}
MEASUREMENTS = (
    VISITS.select("mrn", "ward", "weight", "pressure", date=pl.col("visit").replace_strict(DAYS))
    .unpivot(index=["mrn", "date"], variable_name="test", value_name="result")
    .sort("date", "mrn", "test")
)


@pytest.fixture
def project(tmp_path, auto_close):
    return auto_close(LocalProject(f"sqlite:///{tmp_path}/kinfill.db", tmp_path))


def to_ndjson(measurements):
    lines = []
    for index, (mrn, day, test, result) in enumerate(measurements.iter_rows()):
        observation = {
            "resourceType": "Observation",
            "id": f"{mrn}-{day}-{index}",
            "status": "final",
            "subject": {"reference": f"Patient/{mrn}"},
            "effectiveDateTime": day.isoformat(),
            "code": {"coding": [{"system": "urn:example", "code": test}]},
        }
        if result is None:
            observation["dataAbsentReason"] = {"text": "unknown"}
        elif test == "ward":
            observation["valueCodeableConcept"] = {"coding": [{"system": "urn:w", "code": result}]}
        else:
            observation["valueQuantity"] = {"value": float(result)}
        lines.append(json.dumps(observation))
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("encode", "column", "format"),
    [(pl.DataFrame.write_csv, "mrn", "csv"), (to_ndjson, "patient", "fhir")],
)
def test_a_person_leaves_a_long_dataset_its_pivot_and_its_models(project, encode, column, format):
    # The first file has only numbers, and the second only words.
    first, second = (
        encode(MEASUREMENTS.filter((pl.col("test") == "ward") == w)) for w in (False, True)
    )
    dataset = project.upload_file(second, project.upload_file(first).id)
    assert {variable.name for variable in dataset.variables} == {"ward", "weight", "pressure"}
    pivoted = pivot_dataset(project.context, InlineFilePool(), dataset.id, PivotRequest())
    project.submit_training("labs", dataset.id)
    project.run_jobs()
    assert has_planted_value(project.export_version("labs"))
    project.import_version("copy", project.export_version("labs"))
    filled = [project.submit_imputation(name, dataset.id).id for name in ("labs", "copy")]
    project.run_jobs()

    erasure = project.erase_people(MRN, column=column)
    actions = {entry.id: entry.action for entry in erasure.rewritten}
    expected = dict.fromkeys([dataset.id, pivoted.id], "rows_removed")
    expected |= {"labs@1": "retrained", "copy@1": "rebuilt"}
    assert actions.items() >= (expected | dict.fromkeys(filled, "recomputed")).items()
    assert find_planted_values(project.database) == set()
    for content in (project.download_imputation(id, format) for id in filled):
        assert b"ZQ-01" in content
        assert not has_planted_value(content)


@pytest.mark.parametrize(
    "times", [{1: 0.5, 2: 7.25, 3: 400.0}, {1: "0:30", 2: "7:15", 3: "47:59"}, DAYS]
)
def test_a_table_of_donors_has_the_times_between_their_rows(project, times):
    visits = VISITS.with_columns(pl.col("visit").replace_strict(times))
    project.submit_training("ward", project.upload_file(visits.write_csv()).id)
    project.run_jobs()
    model = load_model(project.export_version("ward"))
    table, _, rows = build_donor_table(model, [])
    recovered, expected = table.frame["visit"], visits["visit"].gather(rows)
    if times is DAYS:
        recovered, expected = recovered - recovered.min(), expected - expected.min()
    elif expected.dtype == pl.String:
        expected += ":00"
        recovered = recovered.str.strip_prefix("0")
    assert recovered.count() > 0.9 * visits.height
    assert np.all((recovered == expected).drop_nulls().to_numpy())
