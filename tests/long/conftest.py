"""One long table and one FHIR export, each with a model on the shared server."""

import io
import json
import zipfile
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from benchmarks.lab_data import build_lab_table, iter_resources
from kinfill import Client
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.reading import read_table
from tests.api.projects import new_project


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "upload"

    def read(content, limits=None, **options):
        if isinstance(content, pl.DataFrame):
            content = content.write_csv()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), Limits(**limits or {}))

    return read


@pytest.fixture(scope="session")
def labs():
    """`masked` is `truth` without the values at `hidden`."""
    truth = build_lab_table(80)
    hidden = pl.Series(np.random.default_rng(1).random(truth.height) < 0.1)
    masked = truth.with_columns(truth["value"].set(hidden, None))
    return SimpleNamespace(truth=truth, hidden=hidden, masked=masked)


@pytest.fixture(scope="session")
def http(server):
    return new_project(server)


@pytest.fixture(scope="session")
def client(server, http):
    with Client(server.url, http.key_details["key"]) as client:
        yield client


@pytest.fixture(scope="session")
def fhir_export(client, labs):
    """The dataset of the model `fhir`. It has a coded variable too."""
    resources = list(iter_resources(labs.masked))
    for index, weight in enumerate(r for r in resources[:] if "29463-7" in json.dumps(r)):
        heavy = weight.get("valueQuantity", {}).get("value", 0) > 78
        coding = {"system": "urn:example:size", "code": str(int(heavy)), "display": "LH"[heavy]}
        common = {
            key: weight[key] for key in ("resourceType", "status", "subject", "effectiveDateTime")
        }
        code = {"coding": [{"system": "urn:example:tests", "code": "size"}]}
        resources.append(
            common | {"id": f"s{index}", "code": code, "valueCodeableConcept": {"coding": [coding]}}
        )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("export.ndjson", "".join(f"{json.dumps(r)}\n" for r in resources))
    dataset = client.datasets.upload(content.getvalue())
    client.models.train("fhir", dataset.id)
    return SimpleNamespace(dataset=dataset, resources=resources, content=content.getvalue())
