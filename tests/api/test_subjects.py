"""Every interface fills a subject's rows together, whatever their order and the chunk size."""

import json
import subprocess
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from kinfill import Client, InvalidInputError, LimitExceededError
from kinfill.cli.fill import pipeline
from kinfill.client import batching
from kinfill.engine.core.options import FillOptions
from kinfill.estimator import Imputer
from kinfill.formats.options import ReadOptions
from kinfill.schemas.impute import MAX_SUBJECT_ROWS
from kinfill.spec import ModelSpec
from tests.engine.history.panels import hide_values, simulate_visits
from tests.support.flows import parse_response
from tests.support.processes import KINFILL, Server, build_environment

SEED, CHUNK_ROWS = 4, 100
VISITS = hide_values(simulate_visits(60)).sample(fraction=1, shuffle=True, seed=0)
SPEC = {"method": "regression", "seed": SEED}


@pytest.fixture(scope="module")
def chunking_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("subjects")
    with closing(Server(directory, imputation_chunk_rows=CHUNK_ROWS)) as server:
        yield server.wait_until_ready()


@pytest.fixture(scope="module")
def client(chunking_server):
    with Client(chunking_server.url, chunking_server.key) as client:
        client.models.train("visits", client.datasets.upload(VISITS).id, **SPEC)
        yield client


def fill_by_job(client, frame, model="visits", **options):
    dataset = client.datasets.upload(frame).id
    imputation = client.imputations.create(model, dataset, seed=SEED, **options)
    return client.imputations.read(imputation.id, flags=False), imputation


def list_draws(long_form):
    return [draw.select(VISITS.columns).to_dicts() for draw in long_form.partition_by(".imp")[1:]]


def test_every_interface_gives_the_same_draws(chunking_server, client, tmp_path, monkeypatch):
    imputer = Imputer("regression", random_state=SEED).fit(VISITS)
    expected = [draw.to_dicts() for draw in imputer.draws(VISITS, 2)]
    assert expected[0] != expected[1]

    body = {"model": "visits", "records": VISITS.to_dicts(), "seed": SEED, "draws": 2}
    results = parse_response(chunking_server.client.post("/impute", json=body))["results"]
    assert [[r["record"] | r["draws"][draw] for r in results] for draw in (0, 1)] == expected

    assert list_draws(fill_by_job(client, VISITS, draws=2)[0]) == expected

    monkeypatch.setattr(batching, "MAX_RECORDS", CHUNK_ROWS)
    assert client.fill("visits", VISITS, seed=SEED).to_dicts() == expected[0]
    assert client.draws("visits", VISITS.to_dicts(), 2, seed=SEED) == expected

    monkeypatch.setattr(pipeline, "_CHUNK_CELLS", CHUNK_ROWS * VISITS.width)
    VISITS.write_csv(tmp_path / "in.csv")
    output = pipeline.Output(tmp_path / "out.csv", "csv", False, True)
    options = FillOptions(SEED, draws=2)
    pipeline.fill_file(tmp_path / "in.csv", ReadOptions(), ModelSpec(**SPEC), options, output)
    assert list_draws(pl.read_csv(output.path)) == expected


def test_the_client_fills_a_subject_of_100_000_rows_as_the_transformer_does(client):
    frame = VISITS.sample(100_000, with_replacement=True, seed=0).with_columns(
        patient_id=1, day=pl.int_range(100_000)
    )
    imputer = Imputer("regression", mode="best", random_state=SEED).fit(VISITS)
    filled = client.fill("visits", frame, mode="best")
    assert filled["marker"].null_count() == 0 < frame["marker"].null_count()
    assert filled.equals(imputer.transform(frame))


def test_a_job_lists_unreadable_cells_by_their_row_in_the_table(client):
    rows = [7, 150, 151, 420]
    marker = VISITS["marker"].cast(pl.String).scatter(rows, "high")
    _, imputation = fill_by_job(client, VISITS.with_columns(marker))
    assert [problem.row - 1 for problem in imputation.outcome.problems] == rows


def test_a_subject_of_more_than_a_batch_is_sent_whole(client):
    long = hide_values(simulate_visits(140, seed=2)).with_columns(
        patient_id=pl.lit(7, pl.Int64), day=pl.int_range(pl.len())
    )
    table = pl.concat([long, VISITS]).sample(fraction=1, shuffle=True, seed=1)
    assert client.fill("visits", table, seed=SEED).equals(fill_by_job(client, table)[0])


def test_a_batch_is_halved_between_subjects(client, monkeypatch):
    expected, send = client.fill("visits", VISITS, seed=SEED), client._connection.send

    def limit_size(method, path, **options):
        if len(options.get("content") or b"") > 5000:
            raise LimitExceededError("The body is too large.")
        return send(method, path, **options)

    monkeypatch.setattr(client._connection, "send", limit_size)
    assert client.fill("visits", VISITS, seed=SEED).equals(expected)


@pytest.mark.parametrize("days_per_step", [1, 100], ids=["distinct times", "tied times"])
def test_history_gives_the_result_of_the_whole_table(client, monkeypatch, days_per_step):
    complete = simulate_visits(30, seed=3).with_columns(pl.col("day") // days_per_step)
    is_record = np.arange(complete.height) % 8 == 4
    records = complete.filter(is_record).with_columns(pl.lit(None, pl.Float64).alias("marker"))
    history = complete.filter(~is_record)
    whole = client.impute("visits", pl.concat([records, history]), seed=SEED).results
    assert client.impute("visits", records, history=history, seed=SEED).results == whole[:30]
    assert client.impute("visits", records, seed=SEED).results != whole[:30]
    monkeypatch.setattr(batching, "MAX_RECORDS", 7)
    assert client.impute("visits", records, history=history, seed=SEED).results == whole[:30]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"day": 1}, "the subject 'patient_id' is missing"),
        ({"patient_id": 2, "day": "soon"}, "the time 'day'"),
        ({"patient_id": 2, "marker": "high"}, "'marker'"),
    ],
)
def test_an_invalid_history_row_is_named(client, monkeypatch, row, cause):
    monkeypatch.setattr(batching, "MAX_RECORDS", 2)
    history = [{"patient_id": 1, "day": day} for day in range(3)] + [row]
    with pytest.raises(InvalidInputError, match=f"In `history` item 3, {cause}"):
        client.impute("visits", {"patient_id": 2, "day": 5}, history=history)


def test_an_unknown_key_in_the_history_is_reported(client):
    response = client.impute("visits", {"patient_id": 1}, history={"patient_id": 1, "markr": 50})
    assert any("`history`: 'markr'" in warning for warning in response.results[0]["warnings"])


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"history": [{}] * (MAX_SUBJECT_ROWS + 1)}, 422, "`history` holds at most 120,000"),
        ({"records": [{"patient_id": 1}] * 1000 + [{"patient_id": 2}]}, 422, "1,000 records"),
        ({"history": [{}] * MAX_SUBJECT_ROWS, "draws": 100}, 413, "at most 20,000,000"),
        ({"history": [{"patient_id": 1}] * 35_000, "explain": True}, 413, "100,000 with `explain`"),
    ],
)
def test_limits(chunking_server, body, status, cause):
    body = {"model": "visits", "records": [{"patient_id": 1}]} | body
    response = chunking_server.client.post("/impute", json=body)
    assert cause in parse_response(response, status)["detail"]


def test_the_commands_take_a_direction_and_a_history(chunking_server, client, tmp_path):
    def run_command(*arguments):
        environment = build_environment(url=chunking_server.url, key=chunking_server.key)
        command = [KINFILL, *map(str, arguments)]
        return subprocess.check_output(command, env=environment, text=True)

    dataset = client.datasets.upload(VISITS).id
    assert "The time is 'day'." in run_command("datasets", "show", dataset)
    run_command("models", "train", "live", dataset, "--method=regression", "--direction=past")
    assert "Direction: past." in run_command("models", "show", "live@1")
    history = [{"patient_id": 1, "day": day, "marker": 70} for day in (10, 20)]
    (tmp_path / "history.json").write_text(json.dumps(history))
    flags = ["--history", tmp_path / "history.json", "--seed", SEED, "--json"]
    printed = json.loads(run_command("impute", "live", "patient_id=1", "day=21", *flags))
    expected = client.impute("live", {"patient_id": 1, "day": 21}, history=history, seed=SEED)
    assert printed["results"] == expected.results


def test_history_needs_a_subject(populated_project):
    body = {"model": "ward", "records": [{}], "history": [{"age": 50}]}
    response = populated_project.client.post("/impute", json=body)
    assert "the role `subject`" in parse_response(response, 422)["detail"]
