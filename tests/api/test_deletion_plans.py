from tests.api.projects import import_model, parse_problem, populate_project, run_job
from tests.support.flows import build_patients_csv, parse_response, submit_training, upload_dataset


def list_resources(client):
    paths = ("/datasets", "/models", "/imputations", "/analyses")
    return [parse_response(client.get(path))["data"] for path in paths]


def test_a_dry_run_names_what_the_deletion_then_removes(client):
    resources = populate_project(client)
    path = f"/datasets/{resources.dataset}"
    other = parse_response(client.post("/datasets?name=other", content=build_patients_csv(20)), 201)
    filled = run_job(client, "/imputations", model="ward", dataset=other["id"])["id"]
    appended = parse_response(client.post(f"{path}/append", content=build_patients_csv(9)), 201)
    import_model(client, "ward", resources.file)
    before = list_resources(client)

    plain = parse_response(client.get(f"{path}/deletion"))
    assert (plain["deleted_versions"], plain["remaining_models"]) == ([], ["ward@1"])
    assert [row["id"] for row in plain["deleted_imputations"]] == [resources.imputation]
    assert [row["id"] for row in plain["remaining_datasets"]] == [appended["id"]]

    cascade = parse_response(client.get(f"{path}/deletion?cascade=true"))
    assert cascade["deleted_versions"] == [
        {"model": "ward@1", "status": "succeeded", "aliases": ["default"]}
    ]
    assert (cascade["models_losing_default"], cascade["deleted_model_names"]) == (["ward"], [])
    assert [
        (row["id"], row["dataset_name"], row["analyses"]) for row in cascade["deleted_imputations"]
    ] == [(resources.imputation, None, [resources.analysis]), (filled, "other", [])]

    whole_model = parse_response(client.get("/models/ward/deletion"))
    assert whole_model["deleted_model_names"] == ["ward"]
    assert len(whole_model["remaining_datasets"]) == 2
    refused = parse_response(client.get("/models/ward/versions/1/deletion"))["conflict"]
    problem = parse_problem(client.delete("/models/ward/versions/1"), 409, refused["code"])
    assert problem["detail"] == refused["detail"]
    assert parse_response(client.get("/models/ward/versions/2/deletion"))["conflict"] is None
    assert list_resources(client) == before

    assert parse_response(client.delete(f"{path}?cascade=true"))["effects"] == cascade
    assert list(map(len, list_resources(client))) == [2, 1, 0, 0]
    parse_problem(client.post("/impute", json={"model": "ward", "records": [{}]}), 404)


def test_a_dry_run_names_a_training_and_leaves_it_running(client):
    dataset = upload_dataset(client, build_patients_csv(20_000))
    job = submit_training(client, "slow", dataset)
    expected = [{"id": job, "kind": "train", "target": "slow@1"}]
    effects = parse_response(client.get(f"/datasets/{dataset}/deletion"))
    assert (effects["canceled_jobs"], effects["remaining_models"]) == (expected, [])
    assert parse_response(client.delete(f"/datasets/{dataset}"))["effects"] == effects
    assert parse_response(client.get(f"/jobs/{job}"))["status"] == "canceled"
