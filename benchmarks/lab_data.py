"""Synthetic laboratory results, as a long table and as FHIR resources."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

# By test: its LOINC code, its UCUM unit, its mean and standard deviation, and its decimals.
TESTS = {
    "haemoglobin": ("718-7", "g/dL", 13.5, 1.5, 1),
    "haematocrit": ("4544-3", "%", 40.5, 4.5, 1),
    "sodium": ("2951-2", "mmol/L", 140, 3, 0),
    "creatinine": ("2160-0", "mg/dL", 1.0, 0.2, 2),
    "weight": ("29463-7", "kg", 78, 12, 1),
}
START = datetime(2024, 1, 1, 8, tzinfo=UTC)


def build_lab_table(patient_count, visit_count=6, seed=0):
    """Haematocrit follows the same visit's haemoglobin, creatinine age, and weight the patient."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patient_count):
        age, levels = int(rng.integers(20, 90)), rng.normal(size=len(TESTS))
        for visit in range(visit_count):
            time = START + timedelta(days=30 * visit + int(rng.integers(10)))
            noise = rng.normal(size=len(TESTS))
            scores = 0.6 * levels + 0.8 * noise
            scores[1] = scores[0] + 0.1 * noise[1]
            scores[3] = (age - 55) / 22 + 0.3 * noise[3]
            scores[4] = levels[4] + 0.08 * noise[4]
            for (test, (_, unit, mean, sd, decimals)), score in zip(
                TESTS.items(), scores, strict=True
            ):
                value = float(round(mean + sd * score, decimals))
                rows.append((f"P{patient:05}", age, time, test, value, unit))
    return pl.DataFrame(rows, ["patient_id", "age", "time", "test", "value", "unit"], orient="row")


def build_observation(number, patient, time, test, value):
    """In the shape and size of a Bulk Data export's. A `value` of None is absent."""
    code, unit = TESTS[test][:2]
    category = "http://terminology.hl7.org/CodeSystem/observation-category"
    observation = {
        "resourceType": "Observation",
        "id": f"00000000-0000-4000-8000-{number:012}",
        "meta": {"versionId": "1", "lastUpdated": "2025-01-01T00:00:00.000+00:00"},
        "status": "final",
        "category": [
            {"coding": [{"system": category, "code": "laboratory", "display": "Laboratory"}]}
        ],
        "code": {
            "coding": [{"system": "http://loinc.org", "code": code, "display": test}],
            "text": test,
        },
        "subject": {"reference": f"Patient/{patient}"},
        "encounter": {"reference": f"Encounter/00000000-0000-4000-9000-{number // 5:012}"},
        "effectiveDateTime": time.isoformat(),
        "issued": time.isoformat(timespec="milliseconds"),
    }
    if value is None:
        system = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
        return observation | {"dataAbsentReason": {"coding": [{"system": system, "code": "error"}]}}
    quantity = {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}
    return observation | {"valueQuantity": quantity}


def iter_resources(table, first_number=0):
    """The Patients, then the Observations, of a table from `build_lab_table`."""
    for patient, age in table.select("patient_id", "age").unique(maintain_order=True).iter_rows():
        yield {
            "resourceType": "Patient",
            "id": patient,
            "name": [{"family": f"Synthetic{patient}"}],
            "gender": "female" if age % 2 else "male",
            "birthDate": f"{START.year - age}-01-01",
        }
    rows = table.select("patient_id", "time", "test", "value").iter_rows()
    for number, row in enumerate(rows, start=first_number):
        yield build_observation(number, *row)


def build_bundle(resources):
    entries = [{"resource": resource} for resource in resources]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}
