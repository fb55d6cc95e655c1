"""The console against PostgreSQL and a Celery worker, which is paused to keep jobs queued."""

import signal
from contextlib import ExitStack, closing, contextmanager

import pytest
from playwright.sync_api import expect

from tests.console.actions import get_button, get_card, sign_in
from tests.console.main_path import run_main_path
from tests.console.synthetic_table import build_ward_csv
from tests.support.flows import submit_training, upload_dataset
from tests.support.processes import Server, Worker
from tests.support.servers import Redis


@pytest.fixture(scope="module")
def server(postgres, tmp_path_factory):
    directory = tmp_path_factory.mktemp("celery")
    with ExitStack() as stack:
        redis = stack.enter_context(closing(Redis(directory)))
        settings = {"database_url": postgres.new_database(), "broker_url": redis.url}
        server = stack.enter_context(closing(Server(directory, **settings))).wait_until_ready()
        server.worker = stack.enter_context(closing(Worker(directory, **settings)))
        server.worker.wait_until_ready()
        yield server


@contextmanager
def pause_worker(server):
    server.worker.signal_all(signal.SIGSTOP)
    try:
        yield
    finally:
        server.worker.signal_all(signal.SIGCONT)


def test_the_main_path(page, project):
    run_main_path(page, project)


@pytest.mark.parametrize(
    ("scope", "route", "before", "after"),
    [
        ("train", "models", "queued", "succeeded"),
        ("train", "models/ward/1/versions", "queued", "succeeded"),
        ("train", "datasets/{dataset}", "queued", "succeeded"),
        ("impute", "models/ward/1/record", "Still training", "Nothing filled yet"),
    ],
)
def test_a_page_shows_the_end_of_a_job_by_itself(
    page, project, server, scope, route, before, after
):
    dataset = upload_dataset(project.client, build_ward_csv())
    with pause_worker(server):
        submit_training(project.client, "ward", dataset, method="regression")
        sign_in(page, project.create_key(scope)["key"], route.format(dataset=dataset))
        expect(page.get_by_text(before, exact=True)).to_be_visible()
    expect(page.get_by_text(after, exact=True)).to_be_visible()
    expect(page.get_by_text(before, exact=True)).to_have_count(0)


def test_a_queued_job_is_followed_through_an_outage_and_canceled(page, project, server):
    sign_in(page, project.key, f"datasets/{upload_dataset(project.client, build_ward_csv())}")
    with pause_worker(server):
        get_button(page, "Train").click()
        status_label = get_card(page, "Training").get_by_role("status")
        expect(status_label).to_have_text("Waiting for a worker")
        page.context.set_offline(True)
        expect(status_label).to_contain_text("could not be reached")
        page.context.set_offline(False)
        expect(status_label).to_have_text("Waiting for a worker")
        get_button(page, "Cancel the job").click()
        expect(get_card(page, "Training was canceled")).to_be_visible()
