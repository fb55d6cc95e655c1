"""FHIR through the service: uploads, `format=fhir` and `/fhir/$impute`."""

import json
from datetime import timedelta

import polars as pl
import pytest

import kinfill
from benchmarks.lab_data import START, build_bundle, build_observation, iter_resources
from tests.api.projects import new_key, new_project
from tests.long.r4_validation import list_validation_errors

WEIGHT = "29463-7"


def list_resources(bundle, kind):
    resources = (entry["resource"] for entry in bundle.get("entry", ()))
    return [resource for resource in resources if resource["resourceType"] == kind]


def get_interval(observation):
    (found,) = (e["valueRange"] for e in observation["extension"] if "valueRange" in e)
    return found["low"]["value"], found["high"]["value"]


@pytest.fixture(scope="module")
def estimates(client, http, fhir_export):
    imputation = client.imputations.create("fhir", fhir_export.dataset.id, mode="best", seed=1)
    response = http.get(f"/imputations/{imputation.id}/content?format=fhir")
    assert response.headers["content-type"] == "application/fhir+ndjson"
    return [json.loads(line) for line in response.text.splitlines()]


@pytest.fixture(scope="module")
def patient(labs):
    """A Bundle of a patient who weighs about 95 kg."""
    visits = labs.truth.head(30).with_columns(patient_id=pl.lit("new"))
    weights = pl.when(pl.col("test") == "weight").then(95.0 + pl.int_range(pl.len()) % 3)
    return build_bundle(iter_resources(visits.with_columns(value=weights.otherwise("value"))))


def test_each_absent_value_gets_a_labelled_observation_and_a_provenance(estimates, fhir_export):
    sources = {f"Observation/{r['id']}": r for r in fhir_export.resources}
    absent = [r for r in fhir_export.resources if "dataAbsentReason" in r]
    assert len(estimates) == 2 * len(absent)
    covered = 0
    for source, estimate, provenance in zip(absent, estimates[::2], estimates[1::2], strict=True):
        assert f"Observation/{estimate['id']}" not in sources
        assert estimate["meta"]["security"][0]["code"] == "AIAST"
        for key in ("subject", "effectiveDateTime", "code"):
            assert estimate[key] == source[key]
        evidence = [sources[item["reference"]] for item in estimate["derivedFrom"]]
        assert evidence[0] is source
        assert all(item["subject"] == source["subject"] for item in evidence)
        assert provenance["target"] == [{"reference": f"Observation/{estimate['id']}"}]
        assert provenance["contained"][0]["deviceName"][0]["name"] == "fhir@1"
        low, high = get_interval(estimate)
        covered += low <= estimate["valueQuantity"]["value"] <= high
    assert covered == len(absent)


def test_a_second_imputation_has_the_same_ids(client, estimates, fhir_export, tmp_path):
    imputation = client.imputations.create("fhir", fhir_export.dataset.id, mode="best")
    client.imputations.download(imputation.id, tmp_path / "again.fhir.ndjson")
    lines = (tmp_path / "again.fhir.ndjson").read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == [r["id"] for r in estimates]


def test_estimates_that_come_back_are_not_measurements(client, estimates, fhir_export):
    stripped = [{k: v for k, v in r.items() if k != "meta"} for r in estimates[:2]]
    lines = map(json.dumps, [*fhir_export.resources, *estimates, *stripped])
    dataset = client.datasets.upload("\n".join(lines).encode())
    assert dataset.variables == fhir_export.dataset.variables
    reason = "Observation: a machine-made estimate, not a measurement"
    assert dataset.skipped[reason] == len(estimates) // 2 + 1


def test_a_bundle_gets_the_values_that_the_whole_table_gets(client, estimates, fhir_export):
    own = [r for r in fhir_export.resources if "P00003" in json.dumps(r)]
    answer = client.fhir.impute("fhir", build_bundle(own), seed=1)
    expected = [r for r in estimates[::2] if r["subject"] == {"reference": "Patient/P00003"}]
    assert list_resources(answer, "Observation") == expected != []


def test_a_code_is_estimated_from_the_patients_history(client, fhir_export, patient):
    at = START + timedelta(days=200)
    answer = client.fhir.impute("fhir", patient, codes=f"http://loinc.org|{WEIGHT}", at=at)
    (estimate,) = list_resources(answer, "Observation")
    assert estimate["effectiveDateTime"] == at.isoformat()
    assert estimate["valueQuantity"]["value"] == pytest.approx(96, abs=4)
    assert estimate["valueQuantity"]["code"] == "kg"
    assert (answer["type"], len(answer["entry"])) == ("collection", 2)
    latest = client.fhir.impute("fhir", patient, codes=[WEIGHT])["entry"][0]["resource"]
    assert latest["effectiveDateTime"] == patient["entry"][-1]["resource"]["effectiveDateTime"]


def test_a_withheld_value_is_never_estimated_and_an_unknown_one_is_explained(client, fhir_export):
    masked, unknown = (build_observation(n, "new", START, "weight", None) for n in range(2))
    masked["dataAbsentReason"]["coding"][0]["code"] = "masked"
    unknown["code"] = {"text": "Rare test"}
    answer = client.fhir.impute("fhir", build_bundle([masked, unknown]))
    (outcome,) = (entry["resource"] for entry in answer["entry"])
    assert "1 of 'Rare test' not estimated" in outcome["issue"][0]["diagnostics"]


def test_errors_are_operation_outcomes_without_values(server, http, client, fhir_export, patient):
    broken = json.loads(json.dumps(patient))
    broken["entry"][3]["resource"]["valueQuantity"]["value"] = "SECRET"
    path, impute_only = "/fhir/$impute?model=fhir", new_key(server, http, scope="impute")
    responses = {
        "invalid_resource": (422, http.post(path, json=broken)),
        "unknown_code": (422, http.post(f"{path}&code=0-0", json=patient)),
        "invalid_request": (422, http.post(f"{path}&mode=worst", json=patient)),
        "model_not_found": (404, http.post(f"{path}2", json=patient)),
        "unauthorized": (401, http.post(path, headers={"Authorization": "Bearer x"})),
    }
    for code, (status, response) in responses.items():
        assert (response.status_code, response.headers["content-type"]) == (
            status,
            "application/fhir+json",
        )
        assert response.json()["issue"][0]["details"]["coding"][0]["code"] == code
        assert "SECRET" not in response.text
    assert impute_only.post(f"{path}&code={WEIGHT}", json=patient).status_code == 200
    with pytest.raises(kinfill.InvalidInputError, match=r"entry\[3\].*valueQuantity.value"):
        client.fhir.impute("fhir", broken)


def test_a_model_holds_sex_and_age_but_no_name_or_patient_id(client, http, fhir_export):
    fields = client.models.version("fhir").fields
    assert [field.name for field in fields if field.role == "predictor"] == ["sex", "age"]
    exported = http.get("/models/fhir/versions/1/export").content
    assert b"Synthetic" not in exported
    assert b"P000" not in exported
    assert WEIGHT.encode() in exported


def test_appended_observations_get_the_age_of_a_known_patient(client, fhir_export, labs):
    added = build_observation(10**6, "P00000", START + timedelta(days=731), "weight", 70.5)
    appended = client.datasets.append(fhir_export.dataset.id, json.dumps(added).encode())
    imputation = client.imputations.create("fhir", appended.id)
    row = client.imputations.read(imputation.id).row(-1, named=True)
    assert (float(row["value"]), row["age"]) == (
        70.5,
        pytest.approx(labs.truth["age"][0] + 2, abs=0.03),
    )


def test_everything_written_is_valid_r4(http, client, estimates, patient, fhir_export):
    unknown = build_observation(0, "new", START, "weight", None) | {"code": {"text": "Rare"}}
    written = [
        *estimates[:20],
        client.fhir.impute("fhir", patient, codes=[WEIGHT, "size"], at="2025"),
        client.fhir.impute("fhir", build_bundle([unknown])),
        client.fhir.impute("fhir", patient),
        http.post("/fhir/$impute").json(),
    ]
    coded = list_resources(written[20], "Observation")[1]["valueCodeableConcept"]
    assert coded == {"coding": [{"system": "urn:example:size", "code": "1"}], "text": "H"}
    invalid = [
        estimates[0] | {"effectiveDateTime": "noon"},
        estimates[0] | {"dataAbsentReason": {"text": "x"}},
    ]
    errors = list_validation_errors(written + invalid)
    assert errors[: len(written)] == [[]] * len(written)
    assert all(errors[len(written) :])


def test_an_erasure_removes_a_patient_from_the_dataset_the_model_and_the_estimates(server, labs):
    with kinfill.Client(server.url, new_project(server).key_details["key"]) as client:
        dataset = client.datasets.upload(list(iter_resources(labs.masked.head(600))))
        client.models.train("erased", dataset.id, method="regression")
        imputation = client.imputations.create("erased", dataset.id)
        client.erasures.create("patient", ["P00003"])
        erased = client.datasets.get(dataset.id)
        assert (erased.rows, erased.long) == (570, dataset.long)
        assert sum(variable.count + variable.missing for variable in erased.variables) == 570
        assert client.models.report("erased").rows == 570
        filled = client.imputations.read(imputation.id)
        assert "P00003" not in filled["patient"]
        assert (
            filled["value_imputed"].sum() == labs.hidden.head(600).sum() - labs.hidden[90:120].sum()
        )
