"""Erasure from models and outputs, with crashes and concurrent jobs. Jobs run in this process."""

import gzip
from contextlib import closing, contextmanager, suppress
from itertools import count

import polars as pl
import pytest
from sqlalchemy import update

from kinfill.db.blobs import Blob, BlobChunk
from kinfill.db.tables.jobs import Job
from kinfill.engine.model.artifact import load_model
from kinfill.errors import ConflictError, InvalidInputError, UnavailableError
from kinfill.schemas.analyses import AnalysisRequest
from kinfill.services.erasure.erasure_run import ErasureRun
from kinfill.services.jobs.execution import execute_job
from kinfill.services.jobs.kind import JobContext
from kinfill.services.jobs.state_machine import JobStateMachine
from kinfill.services.resources import analyses, datasets, erasures, job_status, models
from kinfill.services.storage import dataset_store
from kinfill.services.tasks import erasure_job
from kinfill.services.tasks.job_kinds import KINDS
from tests.deployment.make_fixture import STORED_DIRECTORY
from tests.support.local_project import LocalProject
from tests.support.planted import (
    MRN,
    build_visit_rows,
    find_planted_values,
    plant_person,
    to_csv,
)

ROWS = build_visit_rows()


class SimulatedCrash(BaseException):
    pass


@pytest.fixture(autouse=True)
def skip_cache_wait(monkeypatch):
    monkeypatch.setattr(erasure_job, "_CACHE_SECONDS", 0)


@pytest.fixture
def project(tmp_path, auto_close):
    return auto_close(
        LocalProject(f"sqlite:///{tmp_path}/a.db", tmp_path, imputation_chunk_rows=50)
    )


@pytest.fixture
def worker(project, auto_close):
    return auto_close(JobStateMachine(project.settings, KINDS))


def populate_project(project, rows):
    """A dataset, a model, and outputs of the model for that dataset and for other people."""
    dataset = project.upload_file(to_csv(rows)).id
    others = project.upload_file(to_csv(build_visit_rows(20, first_person=500))).id
    project.submit_training("ward", dataset, method="tree")
    project.run_jobs()
    filled = [project.submit_imputation("ward", id, draws=2).id for id in (dataset, others)]
    project.run_jobs()
    request = AnalysisRequest(imputation=filled[0], family="mean", outcome="weight")
    analysis = analyses.submit_analysis(project.context, request).id
    project.run_jobs()
    return dataset, filled, analysis


def read_results(project, dataset, filled, analysis):
    return (
        datasets.get_dataset(project.context, dataset).columns,
        project.export_version("ward"),
        [project.download_imputation(id) for id in filled],
        analyses.get_analysis(project.context, analysis).terms,
    )


@pytest.fixture(scope="module")
def expected_results(tmp_path_factory):
    """Of a project that never had the person."""
    directory = tmp_path_factory.mktemp("clean")
    url = f"sqlite:///{directory}/a.db"
    with closing(LocalProject(url, directory, imputation_chunk_rows=50)) as project:
        return read_results(project, *populate_project(project, ROWS))


def run_until_crash(worker, monkeypatch, step_count):
    """Run the next job, and crash in the transaction after `step_count`. Returns its claim."""
    begin_step, steps = ErasureRun.begin_step, count()

    @contextmanager
    def begin_crashing_step(run):
        with begin_step(run) as step:
            yield step
            if next(steps) == step_count:
                raise SimulatedCrash

    claim = worker.claim_next_job()
    with monkeypatch.context() as patch, suppress(SimulatedCrash):
        patch.setattr(ErasureRun, "begin_step", begin_crashing_step)
        execute_job(worker, claim, lambda fraction: None, {})
    return claim


def read_database_files(request, project):
    paths = project.directory.glob("kinfill.db*")
    if not project.database.is_sqlite:
        postgres = request.getfixturevalue("postgres")
        with postgres.connect(project.database.engine.url.database) as connection:
            connection.execute("CHECKPOINT")
            (path,) = connection.execute("SELECT pg_relation_filepath('blobs')").fetchone()
        paths = (postgres.directory / "data" / path).parent.iterdir()
    return b"".join(path.read_bytes() for path in paths)


def list_actions(erasure):
    return {entry.id: entry.action for entry in erasure.rewritten}


def test_after_crashes_the_project_is_as_if_it_never_had_the_person(
    request, database_url, tmp_path, auto_close, monkeypatch, expected_results
):
    project = auto_close(LocalProject(database_url, tmp_path, imputation_chunk_rows=50))
    worker = auto_close(JobStateMachine(project.settings, KINDS))
    dataset, filled, analysis = resources = populate_project(project, plant_person(ROWS))
    erasure = project.submit_erasure(MRN, "ZQ-9999", idempotency_key="1")
    planted = find_planted_values(project.database)
    kinds = {name.partition("-")[0] for _, name in planted}
    assert kinds >= {"rows", "profile", "model", "fields", "report", "input", "identifiers"}
    with project.database.begin_read() as session:
        keys = [session.get(Blob, key).key for key in planted]
    assert keys[0] in read_database_files(request, project)

    # The crashes fall in the search, the retraining and the recomputing.
    for step_count in [1, 2, 2, 2, 3, 5, 100]:
        claim = run_until_crash(worker, monkeypatch, step_count)
        assert load_model(project.export_version("ward"))
        worker.release_claim(claim)
        if (erasure := erasures.get_erasure(project.context, erasure.id)).job.finished_at:
            break
    assert (erasure.job.status, erasure.wiped, erasure.unmatched) == ("succeeded", True, [1])
    assert step_count == 100
    assert list_actions(erasure) == {
        dataset: "rows_removed",
        "ward@1": "retrained",
        **dict.fromkeys([*filled, analysis], "recomputed"),
    }
    assert (erasure.rewritten[0].rows, erasure.unchecked) == (3, [])
    assert find_planted_values(project.database) == set()
    assert read_results(project, *resources) == expected_results
    stored = read_database_files(request, project)
    assert not any(key in stored for key in keys)


def test_jobs_that_have_read_the_person_cannot_store_their_results(project, worker):
    dataset = project.upload_file(to_csv(plant_person(ROWS))).id
    project.submit_training("ward", dataset)
    project.run_jobs()
    imputation = project.submit_imputation("ward", dataset)
    execute_job(worker, worker.claim_next_job(), lambda fraction: None, {})  # it fans out
    training = project.submit_training("ward", dataset)
    outcomes = {}
    while claim := worker.claim_next_job():
        with project.database.begin_read() as session:
            job = session.get(Job, claim.job_id)
        context = JobContext(job, project.database, project.settings, lambda fraction: None, {})
        outcomes[claim] = KINDS[job.kind].compute(context)
    assert len(outcomes) > 2
    assert worker.complete_job(*next(o for o in outcomes.items() if o[0].parent_id))

    erasure = project.submit_erasure(MRN)
    execute_job(worker, worker.claim_next_job(), lambda fraction: None, {})
    assert not any(worker.complete_job(*outcome) for outcome in outcomes.items())
    project.run_jobs()
    actions = list_actions(erasures.get_erasure(project.context, erasure.id))
    assert (actions["ward@2"], actions[imputation.id]) == ("restarted", "restarted")
    for job in (training.job, imputation.job):
        assert job_status.get_job(project.context, job.id).status == "succeeded"
    assert find_planted_values(project.database) == set()


def test_a_canceled_erasure_keeps_no_identifier_and_the_next_one_finishes_it(
    project, worker, monkeypatch, expected_results
):
    resources = populate_project(project, plant_person(ROWS))
    erasure = project.submit_erasure(MRN)
    run_until_crash(worker, monkeypatch, 2)
    job_status.cancel_job(project.context, erasure.job.id)
    assert (erasure.id, "identifiers") not in project.read_blobs()
    with pytest.raises(ConflictError, match="failed"):
        project.download_imputation(resources[1][0])
    assert list_actions(project.erase_people(MRN))["ward@1"] == "retrained"
    assert find_planted_values(project.database) == set()
    assert read_results(project, *resources) == expected_results


def test_a_second_erasure_waits_for_the_first(project, worker, monkeypatch):
    dataset = project.upload_file(to_csv(plant_person(ROWS))).id
    project.submit_erasure(MRN)
    first = run_until_crash(worker, monkeypatch, 1)
    project.submit_erasure("ZQ-0100")
    waits = []

    def release_first(seconds):
        waits.append(datasets.get_summary(project.context, dataset).rows)
        worker.release_claim(first)

    monkeypatch.setattr("kinfill.services.erasure.erasure_run.time.sleep", release_first)
    project.run_jobs()
    assert waits[0] == 123
    assert datasets.get_summary(project.context, dataset).rows == 117


def test_appended_datasets_share_the_rewritten_rows(project):
    rows = plant_person(ROWS)
    chain = [project.upload_file(to_csv(rows[:100])).id]
    project.submit_training("ward", chain[0])
    project.run_jobs()
    for part in (rows[100:], [rows[1].replace(MRN, MRN.lower())], ["ZQ-0900,1,55.5,east,70,120"]):
        chain.append(project.upload_file(to_csv(part), chain[-1]).id)
    alone = project.upload_file(to_csv([rows[1]])).id
    project.delete_dataset(chain.pop(0))
    erasure = project.erase_people(MRN)
    assert {entry.id: entry.rows or entry.action for entry in erasure.rewritten} == {
        **dict(zip(chain, [3, 4, 4], strict=True)),
        alone: "deleted",
        "ward@1": "retrained",
    }
    assert erasure.unchecked == []
    assert models.get_version(project.context, "ward").aliases == ["default"]
    assert load_model(project.export_version("ward")).report.rows == 97
    expected = [row.partition(",")[0] for row in [*ROWS, "ZQ-0900"]]
    assert project.read_table(chain[-1]).frame["mrn"].to_list() == expected
    assert find_planted_values(project.database) == set()
    blobs = project.read_blobs().items()
    assert sum(pl.read_parquet(data).height for key, data in blobs if key[1][:4] == "rows") == 121


def test_an_append_that_read_the_person_is_refused(project, monkeypatch):
    dataset = project.upload_file(to_csv(plant_person(ROWS))).id
    prepare_table = dataset_store.prepare_table

    def prepare_after_erasure(*arguments):
        project.erase_people(MRN)
        return prepare_table(*arguments)

    monkeypatch.setattr(dataset_store, "prepare_table", prepare_after_erasure)
    with pytest.raises(UnavailableError, match="erasure"):
        project.upload_file(to_csv(ROWS[:1]), dataset)
    assert find_planted_values(project.database) == set()


def test_a_model_without_its_rows_is_rebuilt_from_its_other_donors(project):
    rows = plant_person(ROWS)
    dataset, deleted = (project.upload_file(to_csv(rows)).id for _ in range(2))
    unrelated = project.upload_file(to_csv(build_visit_rows(first_person=500))).id
    extract = project.upload_file(pl.read_csv(to_csv(rows)).drop("mrn")).id
    rules = {"pressure": {"missing": [999], "max": 250}}
    project.submit_training("gone", deleted, columns=rules)
    project.submit_training("past", deleted, method="auto", direction="past")
    project.submit_training("unrelated", unrelated)
    project.submit_training("extract", extract)
    project.run_jobs()
    project.import_version("imported", project.export_version("gone"))
    untouched = project.export_version("unrelated")
    for id in (deleted, unrelated):
        project.delete_dataset(id)

    erasure = project.erase_people(MRN)
    rebuilt = ["gone@1", "past@1", "extract@1", "imported@1"]
    assert {entry.id: (entry.action, entry.rows) for entry in erasure.rewritten} == {
        dataset: ("rows_removed", 3),
        **dict.fromkeys(rebuilt, ("rebuilt", 3)),
    }
    assert {entry.id: entry.reason for entry in erasure.unchecked} == {
        **dict.fromkeys(["gone@1", "past@1", "unrelated@1"], "dataset_deleted"),
        **dict.fromkeys([extract, "extract@1"], "column_missing"),
        "imported@1": "imported",
    }
    assert project.export_version("unrelated") == untouched
    assert {owner for owner, _ in find_planted_values(project.database)} == {extract}
    for label in rebuilt:
        # A row without a measurement may be no donor.
        assert 115 < load_model(project.export_version(label)).report.rows <= 120
    assert models.get_version(project.context, "gone").spec.columns["pressure"].max == 250
    filled = project.submit_imputation("gone", dataset).id
    project.run_jobs()
    assert pl.read_csv(project.download_imputation(filled))["pressure"].null_count() == 0


def test_a_donor_who_may_only_resemble_the_person_is_kept(project):
    rows = [f"{20 + index % 5},{index % 2},{index % 3}" for index in range(60)]
    deleted = project.upload_file("\n".join(["age,a,b", *rows])).id
    project.submit_training("coarse", deleted)
    project.run_jobs()
    project.delete_dataset(deleted)
    dataset = project.upload_file("mrn,age,a,b\nA-17,20,0,0\nA-18,21,0,0").id
    erasure = project.erase_people("A-17")
    assert list_actions(erasure) == {dataset: "rows_removed"}
    assert [entry.id for entry in erasure.unchecked] == ["coarse@1"]


def test_a_model_that_cannot_be_trained_without_the_people_is_deleted(project):
    dataset = project.upload_file(to_csv(plant_person(ROWS[:3]))).id
    project.submit_training("tiny", dataset)
    project.run_jobs()
    assert list_actions(project.erase_people(MRN))["tiny@1"] == "deleted"
    assert find_planted_values(project.database) == set()


def test_an_earlier_formats_stored_names_are_dropped(project):
    artifact = gzip.decompress((STORED_DIRECTORY / "0.1.0/names.kinfill.gz").read_bytes())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models, "dump_model", lambda model: artifact)
        project.import_version("old", artifact)
    assert any(b"@example" in data for data in project.read_blobs().values())
    assert list_actions(project.erase_people(MRN)) == {"old@1": "upgraded"}
    assert not any(b"@example" in data for data in project.read_blobs().values())


def test_a_damaged_dataset_is_reported_and_does_not_stop_the_erasure(project):
    damaged, intact = (project.upload_file(to_csv(plant_person(ROWS))).id for _ in range(2))
    with project.database.begin_write() as session:
        chunk = update(BlobChunk).filter_by(owner=damaged, name="rows-1")
        session.execute(chunk.values(data=b"damaged"))
    erasure = project.erase_people(MRN)
    assert list_actions(erasure) == {intact: "rows_removed"}
    assert [(entry.id, entry.reason) for entry in erasure.unchecked] == [(damaged, "corrupt")]


def test_a_reused_idempotency_key_never_skips_a_person(project):
    dataset = project.upload_file(to_csv(plant_person(ROWS))).id
    first = project.submit_erasure("ZQ-0100", idempotency_key="1")
    assert project.submit_erasure("ZQ-0100", idempotency_key="1") == first
    with pytest.raises(InvalidInputError, match="Idempotency-Key"):
        project.submit_erasure(MRN, idempotency_key="1")
    project.run_jobs()
    assert project.erase_people(MRN, idempotency_key="1").id == first.id
    assert datasets.get_summary(project.context, dataset).rows == 117
