"""Datasets with a row per measurement, from CSV and from FHIR."""

import json

import polars as pl
from playwright.sync_api import expect

from benchmarks.lab_data import TESTS, build_lab_table, iter_resources
from tests.console.actions import (
    drop_file,
    get_button,
    get_card,
    get_labelled,
    get_link,
    sign_in,
    store_file,
)
from tests.console.main_path import train_version

PATIENT_COUNT, VISIT_COUNT, MISSING_COUNT = 20, 4, 7


def build_incomplete_table():
    is_missing = pl.int_range(pl.len()).is_in(range(0, 41 * MISSING_COUNT, 41))
    table = build_lab_table(PATIENT_COUNT, VISIT_COUNT)
    return table.with_columns(value=pl.when(~is_missing).then("value"))


def test_a_long_table_shows_its_layout_and_is_pivoted(page, project):
    sign_in(page, project.key)
    drop_file(page, "labs.csv", build_incomplete_table().write_csv().encode())
    page.get_by_text("Reading options").click()
    expect(get_labelled(page, "Variable").locator(":checked")).to_have_text("test (detected)")
    get_button(page, "Store the dataset").click()
    layout = get_card(page, "A row per measurement").locator("dd")
    expect(layout).to_have_text(["patient_id", "time", "test", "value", "unit"])
    names = get_card(page, "Variables and columns").locator("tbody bdi").all_inner_texts()
    assert sorted(names) == sorted([*TESTS, "age"])

    get_button(page, "Pivot to a column per variable").click()
    get_labelled(page, "Name").fill("wide")
    get_button(page, "Pivot").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("wide")
    expect(page.locator(".tiles strong").first).to_have_text(str(PATIENT_COUNT * VISIT_COUNT))


def test_a_bulk_export_becomes_labelled_observations(page, project):
    lines = map(json.dumps, iter_resources(build_incomplete_table()))
    sign_in(page, project.key)
    store_file(page, "export.ndjson", "\n".join(lines).encode())
    code = next(iter(TESTS.values()))[0]
    get_button(page, f"More for {code}").click()
    get_labelled(page, "Min").fill("0")
    get_button(page, "Apply").click()
    expect(get_labelled(page, "Rule check")).to_have_text("The rules are valid.")
    get_labelled(page, "Method").select_option("regression")
    train_version(page, 1)
    get_link(page, "Fill a table").click()
    get_button(page, "Fill the table").click()
    with page.expect_download() as download:
        get_button(page, "Download").click()
    assert download.value.suggested_filename == "export-filled.fhir.ndjson"
    resources = map(json.loads, download.value.path().read_text().splitlines())
    assert [item["resourceType"] for item in resources].count("Observation") == MISSING_COUNT
