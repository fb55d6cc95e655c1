import json
import pickle
import re
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

import kinfill
from kinfill.client import connection
from tests.support.flows import build_patients_csv
from tests.support.receivers import Receiver

DOCUMENT = Path(__file__).parents[2] / "openapi" / "openapi.json"


def use_datasets(client):
    dataset = client.datasets.upload(b"NA\n" + build_patients_csv(60), name="tour", skip_rows=1)
    assert client.datasets.get(dataset.id) == dataset
    assert client.datasets.list(limit=1)[0].name == "tour"
    assert client.datasets.gaps(dataset.id).columns[0] == "age"
    appended = client.datasets.append(dataset.id, build_patients_csv(5))
    assert client.datasets.preview(appended.id).row_count == 65
    assert client.datasets.preview_upload([{"a": 1}]).rows == [["1"]]
    assert client.datasets.plan_deletion(appended.id).remaining_datasets[0].id == dataset.id
    return dataset.id


def use_models(client, dataset, directory):
    training = client.models.train("tour", dataset, method="regression", k_max=20)
    assert client.jobs.list(status="succeeded")[0] == training.job
    with pytest.raises(kinfill.ConflictError):
        client.jobs.cancel(training.job.id)
    assert client.models.version("tour").spec.k_max == 20
    assert client.models.report("tour@1").rows == 60
    assert client.models.record_schema("tour")["title"] == "TourRecord"
    (fault,) = client.models.check(dataset, columns={"age": {"min": 2, "max": 1}}).errors
    assert fault.pointer == "/columns/age/min"
    client.models.export_version("tour", directory / "tour.kinfill")
    assert client.models.import_version("tour", directory / "tour.kinfill").version == 2
    client.models.set_alias("tour", "staging", 2)
    assert client.models.get("tour").aliases == {"default": 1, "staging": 2}
    assert client.impute("tour@staging", {"age": 50}).model == "tour@2"
    assert client.models.drift("tour@2", hours=1).records == 1
    assert client.models.plan_deletion("tour@2").conflict.code == "version_in_use"
    assert client.models.plan_deletion("tour").deleted_model_names == ["tour"]
    client.models.delete_alias("tour", "staging")
    client.models.delete_version("tour@2")
    assert [version.version for version in client.models.versions("tour")] == [1]
    assert client.models.list()[0].name == "tour"


def use_imputations(client, dataset):
    imputation = client.imputations.create("tour", dataset, draws=3)
    assert client.imputations.list()[0].id == imputation.id
    analysis = client.analyses.create(imputation.id, "mean", "weight")
    assert client.analyses.list()[0] == analysis
    long_form = client.imputations.read(imputation.id, "pandas")
    weights = long_form[long_form[".imp"] > 0].groupby(".imp")["weight"]
    estimates, variances = ([{"w": x} for x in xs] for xs in (weights.mean(), weights.sem() ** 2))
    (term,) = analysis.terms.values()
    assert client.pool(estimates, variances)["w"].std_error == pytest.approx(term.std_error)
    client.analyses.delete(analysis.id)
    client.imputations.delete(imputation.id)


def use_long_tables(client):
    dataset = client.datasets.upload(b"patient_id,day,test,value\n1,0,Na,140\n1,0,K,4\n")
    assert client.datasets.pivot(dataset.id).rows == 1
    assert "entry" not in client.fhir.impute("tour", {"resourceType": "Patient", "id": "new"})


def use_keys(client):
    key = client.keys.create("tour", expires_at=datetime(2999, 1, 1, tzinfo=UTC))
    client.keys.revoke(key.id)
    assert client.keys.list()[0].revoked_at
    assert client.audit(action="key.revoke")[0].key_id == client.keys.me().id
    assert "kinfill_requests_total" in client.metrics()
    assert client.is_live()
    assert client.is_ready()


def use_webhooks(client, receiver):
    webhook = client.webhooks.create(receiver.url, ["job.canceled"])
    assert webhook.secret.startswith("whsec_")
    assert client.webhooks.list() == [client.webhooks.get(webhook.id)]
    assert client.webhooks.list_deliveries(webhook.id, status="failed") == []
    client.webhooks.delete(webhook.id)


def test_every_route_of_the_api_has_a_method(relayed, relay, tmp_path, auto_close):
    dataset = use_datasets(relayed)
    use_models(relayed, dataset, tmp_path)
    use_imputations(relayed, dataset)
    use_long_tables(relayed)
    use_keys(relayed)
    erasure = relayed.erasures.create("tour number", "A-17")
    assert relayed.erasures.list()[0].unmatched == erasure.unmatched == [0]
    use_webhooks(relayed, auto_close(Receiver()))
    assert relayed.datasets.delete(dataset).remaining_models == ["tour@1"]
    relayed.models.delete("tour")

    called = "\n".join(f"{sent.method.lower()} {sent.url.path}" for sent in relay.requests)
    for path, methods in json.loads(DOCUMENT.read_text())["paths"].items():
        pattern = re.sub(r"{\w+}", r"[\\w.-]+", path.replace("$", r"\$"))
        for method in methods:
            assert re.search(f"(?m)^{method} {pattern}$", called)


def test_a_list_reads_every_page(client, monkeypatch):
    created = [client.keys.create("paged").id for _ in range(5)][::-1]
    monkeypatch.setattr(connection, "_PAGE_ROWS", 2)
    assert [key.id for key in client.keys.list()][:5] == created
    assert [key.id for key in client.keys.list(limit=3)] == created[:3]


def test_records_can_be_uploaded(client):
    dataset = client.datasets.upload([{"a": 1.5, "b": "x"}, {"a": float("nan")}, {"b": "x"}])
    assert [column.missing for column in dataset.columns] == [2, 1]


def test_rejections_come_as_the_exception_tree(client, dataset, tmp_path):
    with pytest.raises(kinfill.InvalidInputError) as raised:
        client.models.train("typo", dataset, k_maks=9)
    assert raised.value.code == "invalid_request"
    assert raised.value.faults[0].pointer == "/k_maks"
    with pytest.raises(kinfill.ForbiddenError):
        client.keys.create("more", scope="operator")
    (tmp_path / "junk").write_bytes(b"junk")
    with pytest.raises(kinfill.CorruptModelError):
        client.models.import_version("junk", tmp_path / "junk")


def test_a_failed_job_is_raised_with_its_cause(client):
    tiny = client.datasets.upload(b"a,b\n1,2\n3,\n")
    with pytest.raises(kinfill.JobFailedError) as failure:
        client.models.train("tiny", tiny.id)
    assert failure.value.job.error.detail in str(failure.value)
    assert pickle.loads(pickle.dumps(failure.value)).job == failure.value.job


@pytest.mark.parametrize(
    ("status", "error"),
    [("running", kinfill.WaitTimeoutError), ("canceled", kinfill.JobFailedError)],
)
def test_a_wait_ends_at_its_timeout_or_a_cancellation(client, relayed, relay, model, status, error):
    job = client.models.version(model).job.model_copy(update={"status": status})
    relay.inject_fault = lambda request, send: httpx.Response(200, text=job.model_dump_json())
    seen = []
    with pytest.raises(error, match=status):
        relayed.jobs.wait(job.id, timeout=0, on_progress=seen.append)
    assert seen == [job]
