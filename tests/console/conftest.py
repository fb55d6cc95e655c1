"""Headless Chromium on the shared server."""

import re
from functools import cache
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.synthetic_table import MODEL, build_ward_csv
from tests.support.flows import parse_response, train_and_wait, upload_dataset
from tests.support.processes import create_api_client
from tests.support.servers import require_program

TIMEOUT_MS = 60_000
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Chromium logs every failed request, including those whose error the page displays.
EXPECTED_ERRORS = re.compile(r"status of (401|403|404|409|422)|ERR_INTERNET_DISCONNECTED")


# Not session-scoped: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="package")
def browser():
    chromium = require_program("chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="package")
def get_tab(browser):
    """One tab for each server, as opening one takes more processor time than most tests."""

    @cache
    def open_tab(url):
        context = browser.new_context(base_url=url, reduced_motion="reduce")
        context.set_default_timeout(TIMEOUT_MS)
        return context.new_page()

    return open_tab


@pytest.fixture
def page(get_tab, server):
    """Fails its test on a script error, a policy violation or a request that leaves this host."""
    page, errors = get_tab(server.url), []
    viewport_size = page.viewport_size

    def check_message(message):
        is_asset = message.location["url"].endswith((".js", ".css"))
        is_expected = EXPECTED_ERRORS.search(message.text) and not is_asset
        if message.type in ("error", "warning") and not is_expected:
            errors.append(message.text)

    def check_request(request):
        if urlsplit(request.url.removeprefix("blob:")).hostname != "127.0.0.1":
            errors.append(request.url)

    listeners = {
        "console": check_message,
        "request": check_request,
        "pageerror": lambda error: errors.append(error),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    page.context.set_offline(False)
    page.set_viewport_size(viewport_size)
    page.goto("/console/icon.svg")  # unloads the console, and stays in its origin
    page.evaluate("sessionStorage.clear()")
    assert errors == []


class Project:
    """An isolated project, so that lists contain only what one test created."""

    def __init__(self, server):
        self.server, self.name = server, uuid4().hex
        self.key = self.create_key("train")["key"]
        self.client = create_api_client(server.url, self.key)

    def create_key(self, scope):
        body = {"name": "console", "scope": scope, "project": self.name}
        return parse_response(self.server.client.post("/keys", json=body), 201)

    def close(self):
        self.client.close()


@pytest.fixture
def project(server, auto_close):
    return auto_close(Project(server))


@pytest.fixture(scope="module")
def trained_project(server):
    """A project that contains the synthetic table and a model trained on it."""
    project = Project(server)
    project.dataset = upload_dataset(project.client, build_ward_csv())
    train_and_wait(project.client, MODEL, project.dataset)
    yield project
    project.close()
