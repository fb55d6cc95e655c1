"""The main path in Debian's Firefox. Playwright needs a newer build, so Marionette drives it."""

import csv
import warnings

import pytest

from tests.console.synthetic_table import COLUMNS, MISSING_CODE, ROW_COUNT, build_ward_csv
from tests.support.flows import parse_response
from tests.support.processes import COMPILE_SECONDS
from tests.support.servers import find_free_port, require_program
from tests.support.waiting import wait_until

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # imports `profile`
    from marionette_driver.marionette import Marionette


@pytest.fixture
def firefox(tmp_path):
    preferences = {
        "browser.download.folderList": 2,  # the directory below
        "browser.download.dir": str(tmp_path),
        "browser.download.alwaysOpenPanel": False,
        "devtools.console.stdout.content": True,
        "network.dns.disabled": True,  # no background request leaves this machine
        "network.proxy.type": 0,
    }
    driver = Marionette(
        bin=require_program("firefox-esr"),
        headless=True,
        port=find_free_port(),
        prefs=preferences,
        gecko_log=str(tmp_path / "gecko.log"),
    )
    driver.start_session()
    driver.timeout.implicit = COMPILE_SECONDS
    yield driver
    driver.quit(in_app=False, clean=True)
    driver.cleanup()


def find_element(driver, xpath):
    """Waits for the element, outside a page that is being replaced."""
    return driver.find_element("xpath", f"{xpath}[not(ancestor::main[@inert])]")


def click_text(driver, text, scope=""):
    find_element(driver, f"{scope}//*[self::a or self::button][.='{text}']").click()


def find_field(driver, label):
    return find_element(driver, f"//*[@aria-label='{label}' or @id=//label[.='{label}']/@for]")


def test_a_file_becomes_a_filled_record_and_a_completed_table(firefox, server, project, tmp_path):
    (source := tmp_path / "ward.csv").write_bytes(build_ward_csv())
    firefox.navigate(server.url)
    find_field(firefox, "API key").send_keys(project.key)
    click_text(firefox, "Sign in")
    find_element(firefox, "//input[@type='file']").send_keys(str(source))
    click_text(firefox, "Store the dataset")
    find_field(firefox, "missing codes of pressure").send_keys(str(MISSING_CODE))
    find_element(firefox, "//*[text()='The rules are valid.']")
    click_text(firefox, "Train")
    assert find_field(firefox, "Interval coverage").find_elements("css selector", "svg")
    spec = parse_response(project.client.get("/models/ward/versions/1"))["spec"]
    assert spec["columns"]["pressure"]["missing"] == [MISSING_CODE]

    click_text(firefox, "Train a new version")
    find_field(firefox, "Method").find_element("css selector", "[value=regression]").click()
    click_text(firefox, "Train")
    find_element(firefox, "//h1[contains(., '@2')]")
    find_field(firefox, "Interval coverage")
    click_text(firefox, "Versions")
    click_text(firefox, "Promote")
    click_text(firefox, "Promote", "//dialog")
    find_element(firefox, "//*[contains(@class, 'page-head')][contains(., 'default')]")
    assert parse_response(project.client.get("/models/ward"))["aliases"] == {"default": 2}

    click_text(firefox, "Fill a record")
    find_field(firefox, "age").send_keys("60")
    find_field(firefox, "Seed").send_keys("7")
    click_text(firefox, "Fill the gaps")
    pressure = find_element(firefox, "//label[.//bdi='pressure']//strong").text
    request = {"model": "ward", "records": [{"age": 60}], "seed": 7}
    (result,) = parse_response(project.client.post("/impute", json=request))["results"]
    assert float(pressure) == result["record"]["pressure"]

    click_text(firefox, "Fill a table")
    click_text(firefox, "Fill the table")
    click_text(firefox, "Download")
    saved = tmp_path / "ward-filled.csv"
    wait_until(lambda: saved.exists() and saved.stat().st_size, "the download")
    rows = list(csv.DictReader(saved.read_text("utf-8-sig").splitlines()))
    assert len(rows) == ROW_COUNT
    assert not {"", str(MISSING_CODE)} & {row[name] for row in rows for name in COLUMNS}

    click_text(firefox, "Datasets")
    click_text(firefox, "ward.csv")
    click_text(firefox, "Delete")
    find_element(firefox, "//dialog//input[@type='checkbox']").click()
    find_element(firefox, "//dialog//button[.='Delete'][not(@disabled)]").click()
    find_element(firefox, "//*[text()='No tables yet']")
    assert parse_response(project.client.get("/models"))["data"] == []

    click_text(firefox, "API reference")
    find_element(firefox, "//*[@data-path='/impute']")
    log_lines = (tmp_path / "gecko.log").read_text().splitlines()
    assert [line for line in log_lines if "error" in line.lower() and server.url in line] == []
