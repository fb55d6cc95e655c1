"""What `kinfill serve --demo` shows: a real clinical table, used over HTTP as any client would."""

import csv
import io
import json
import shlex
from typing import Any

import httpx

from kinfill.errors import KinfillError
from kinfill.services.runtime.bootstrap_key import load_bootstrap_secret
from kinfill.settings import Settings

MODEL = "diabetes"
# scikit-learn calls the serum measurements s1 to s6.
_COLUMNS = ("age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu")
_RECORD = {"age": 59, "sex": 2, "bmi": 32.1, "bp": 101, "tc": 157, "ldl": None, "hdl": 38}


def run_demo(base_url: str, settings: Settings) -> None:
    headers = {"Authorization": f"Bearer {load_bootstrap_secret(settings)}"}
    request = {"model": MODEL, "records": [_RECORD], "seed": 7}
    with httpx.Client(base_url=base_url, headers=headers, timeout=60, trust_env=False) as http:
        if http.get(f"/models/{MODEL}/versions/default").is_error:
            print("Training on scikit-learn's diabetes table (442 patients)...", flush=True)
            _train_model(http)
        response = _parse_response(http.post("/impute", json=request))

    # The shell reads the key, so that it stays out of a log that this output may be sent to.
    key_file = shlex.quote(str(settings.admin_key_path.resolve()))
    key = "$KINFILL_ADMIN_KEY" if settings.admin_key else f"$(cat {key_file})"
    (result,) = response["results"]
    print(
        f"\nSent:    {json.dumps(_RECORD)}"
        f"\nFilled:  {json.dumps(result['record'])}"
        f"\nImputed: {', '.join(result['imputed'])}\n\nTry it:\n\n"
        f'curl {base_url}/impute -H "Authorization: Bearer {key}" '
        f"-H 'Content-Type: application/json' -d {shlex.quote(json.dumps(request))}\n\n"
        f"The console is at {base_url}/ and the API's reference at {base_url}/docs. "
        "Ctrl+C stops the service.",
        flush=True,
    )


def _train_model(http: httpx.Client) -> None:
    from sklearn.datasets import load_diabetes

    table = io.StringIO()
    csv.writer(table).writerows([_COLUMNS, *load_diabetes(scaled=False).data.tolist()])
    dataset = _parse_response(
        http.post("/datasets", params={"name": MODEL}, content=table.getvalue())
    )
    job = _parse_response(http.post("/models", json={"name": MODEL, "dataset": dataset["id"]}))[
        "job"
    ]
    while job["status"] in ("queued", "running"):
        job = _parse_response(http.get(f"/jobs/{job['id']}?wait=1"))
    if job["status"] != "succeeded":
        raise KinfillError(f"The demo's training {job['status']}: see the job {job['id']}.")


def _parse_response(response: httpx.Response) -> Any:
    if response.is_error:
        raise KinfillError(f"The demo was refused: {response.json()['detail']}")
    return response.json()
