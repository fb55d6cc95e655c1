import gzip

from tests.api.projects import import_model, list_pointers, parse_problem
from tests.support.flows import (
    build_patients_csv,
    fill_dataset,
    parse_response,
    submit_training,
    upload_dataset,
)


def test_an_appended_dataset_is_filled_as_one_file_of_its_rows_is(client, populated_project):
    header, *rows = build_patients_csv(40).split(b"\n")
    old = parse_response(
        client.post("/datasets?name=a", content=b"\n".join([header, *rows[:30]])), 201
    )
    added = gzip.compress(b"\n".join([header, *rows[30:]]))
    new = parse_response(client.post(f"/datasets/{old['id']}/append", content=added), 201)
    assert (new["name"], new["rows"]) == ("a", 40)
    assert parse_response(client.get(f"/datasets/{old['id']}")) == old
    mismatch = client.post(f"/datasets/{old['id']}/append", content=header + b"\nold,f,a,b,1,1")
    assert list_pointers(mismatch) == ["/columns/age", "/columns/weight"]
    client.delete(f"/datasets/{old['id']}").raise_for_status()

    import_model(client, "ward", populated_project.file)
    appended, whole = (
        client.get(f"/imputations/{fill_dataset(client, 'ward', dataset, seed=1)}/content").text
        for dataset in (new["id"], upload_dataset(client, build_patients_csv(40)))
    )
    assert appended == whole
    assert len(whole.splitlines()) == 41


def test_a_new_version_reuses_a_spec_under_what_it_is_given(client):
    dataset = upload_dataset(client, build_patients_csv(30))
    rules = {"age": {"min": 18}, "weight": {"role": "weight"}}
    submit_training(client, "ward", dataset, method="regression", columns=rules, seed=3)
    submit_training(
        client, "ward", dataset, spec_from="ward@1", columns={"age": {"max": 99}}, seed=0
    )
    spec = parse_response(client.get("/models/ward/versions/2"))["spec"]
    assert (spec["method"], spec["seed"]) == ("regression", 0)
    assert spec["columns"]["weight"]["role"] == "weight"
    assert (spec["columns"]["age"]["min"], spec["columns"]["age"]["max"]) == (None, 99)
    body = {"name": "ward", "dataset": dataset, "columns": {"age": {"role": "weight"}}}
    parse_problem(client.post("/models", json=body | {"spec_from": "ward@1"}), 422, "invalid_spec")
    parse_problem(client.post("/models", json=body | {"spec_from": "ward@9"}), 404)
