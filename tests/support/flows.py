"""The steps that a user takes over HTTP."""

import random

from tests.support.processes import COMPILE_SECONDS
from tests.support.waiting import wait_until

RECORD = {"age": 58, "sex": "f", "weight": 71.5, "pressure": None}


def build_patients_csv(rows=200, seed=0, ward="east"):
    """A synthetic table of related columns with about a tenth of its cells missing."""
    rng = random.Random(seed)
    lines = ["age,sex,ward,weight,pressure,glucose"]
    for _ in range(rows):
        age, male = rng.randint(20, 90), rng.random() < 0.5
        weight = rng.gauss(68 + 12 * male, 9)
        pressure = round(rng.gauss(80 + 0.5 * age + 0.3 * weight, 7))
        glucose = rng.gauss(3 + 0.03 * weight, 0.4)
        chosen_ward = rng.choice([ward, "west"])
        cells = [
            age,
            "m" if male else "f",
            chosen_ward,
            f"{weight:.1f}",
            pressure,
            f"{glucose:.2f}",
        ]
        lines.append(",".join("" if rng.random() < 0.1 else str(cell) for cell in cells))
    return "\n".join(lines).encode()


def build_pregnancy_csv():
    """A synthetic table in which men have no `pregnancies`, and `direct` is a part of `total`."""
    rng, lines = random.Random(0), ["sex,pregnancies,total,direct"]
    for _ in range(300):
        sex, total = rng.choice(["female", "male"]), rng.lognormvariate(0.5, 0.6)
        pregnancies = rng.randint(0, 5) if sex == "female" and rng.random() > 0.1 else ""
        lines.append(f"{sex},{pregnancies},{total:.2f},{total * rng.uniform(0.1, 1):.2f}")
    return "\n".join(lines).encode()


def parse_response(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def upload_dataset(client, content=None):
    """The new dataset's id."""
    return parse_response(client.post("/datasets", content=content or build_patients_csv()), 201)[
        "id"
    ]


def submit_training(client, name, dataset, **spec):
    """The job's id."""
    body = {"name": name, "dataset": dataset, **spec}
    return parse_response(client.post("/models", json=body), 202)["job"]["id"]


def wait_for_job(client, job_id):
    def get_finished_job():
        job = parse_response(client.get(f"/jobs/{job_id}?wait=10"))
        return job["status"] not in ("queued", "running") and job

    return wait_until(get_finished_job, f"the end of {job_id}", COMPILE_SECONDS)


def wait_for_success(client, job_id):
    job = wait_for_job(client, job_id)
    assert job["status"] == "succeeded", job


def train_and_wait(client, name, dataset, **spec):
    wait_for_success(client, submit_training(client, name, dataset, **spec))


def fill_dataset(client, model, dataset, **options):
    """The finished imputation's id."""
    body = {"model": model, "dataset": dataset, **options}
    imputation = parse_response(client.post("/imputations", json=body), 202)
    wait_for_success(client, imputation["job"]["id"])
    return imputation["id"]


def impute_record(client, model, record=RECORD, **options):
    body = {"model": model, "records": [record], "seed": 7, **options}
    return parse_response(client.post("/impute", json=body))
