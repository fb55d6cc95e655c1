"""The workflow from upload to completed table, which runs against each kind of deployment."""

import csv

import pytest
from playwright.sync_api import expect

from tests.console.actions import (
    get_button,
    get_card,
    get_labelled,
    get_link,
    sign_in,
    store_file,
)
from tests.console.synthetic_table import (
    COLUMNS,
    LEVELS,
    MISSING_CODE,
    PROTOTYPE_NAME,
    ROW_COUNT,
    SHELL_NAME,
    build_ward_csv,
)
from tests.support.flows import parse_response
from tests.support.processes import COMPILE_SECONDS


def train_version(page, version):
    get_button(page, "Train").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"@{version}")
    expect(get_card(page, "Interval coverage")).to_be_visible(timeout=COMPILE_SECONDS * 1000)


def run_main_path(page, project):
    api = project.client
    sign_in(page, project.key)
    expect(page.get_by_text("No tables yet")).to_be_visible()
    store_file(page, "<i>Wärd 7.csv", build_ward_csv())

    expect(page.get_by_role("heading", level=1)).to_have_text("<i>Wärd 7.csv")
    expect(page.locator(".warning")).to_contain_text("'pressure'")
    expect(get_card(page, "Columns").locator("tbody bdi")).to_have_text(COLUMNS)
    expect(get_card(page, "Where the gaps are").get_by_role("img")).to_have_count(4)
    get_labelled(page, "missing codes of pressure").fill(str(MISSING_CODE))
    get_labelled(page, f"type of {PROTOTYPE_NAME}").select_option("number")
    get_labelled(page, f"type of {SHELL_NAME}").select_option("ordinal")
    expect(get_labelled(page, "Model name")).to_have_value("i-Ward-7")
    get_labelled(page, "Model name").fill("ward")

    get_button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("an ordinal column needs its levels")
    get_button(page, "Edit this column's rules").click()
    get_button(page, "Apply").click()
    train_version(page, 1)
    rules = parse_response(api.get("/models/ward/versions/1"))["spec"]["columns"]
    assert rules.keys() == {"pressure", PROTOTYPE_NAME, SHELL_NAME}
    assert rules["pressure"]["missing"] == [MISSING_CODE]
    assert rules[PROTOTYPE_NAME]["type"] == "number"
    assert sorted(rules[SHELL_NAME]["levels"]) == sorted(LEVELS)

    report = parse_response(api.get("/models/ward/versions/1/report"))["columns"]
    report.sort(key=lambda column: -column["missing_share"])
    errors = get_card(page, "Error against mean filling")
    expect(errors.locator("bdi")).to_have_text([column["name"] for column in report])
    labels = [float(text) for text in errors.locator(".figure").all_inner_texts()]
    assert labels == pytest.approx([c["error"] / c["baseline_error"] for c in report], abs=0.0051)
    labels = get_card(page, "Interval coverage").locator(".figure").all_inner_texts()
    coverage = [100 * column["coverage"] for column in report]
    assert [float(text.strip(">%")) for text in labels] == pytest.approx(coverage, abs=1)
    distributions = get_card(page, "Observed against imputed").get_by_role("img")
    expect(distributions).to_have_count(len(COLUMNS) - 1)
    get_labelled(page, "Hidden cells").check()
    expect(distributions).to_have_count(len(COLUMNS))

    get_link(page, "Train a new version").click()
    get_labelled(page, "Method").select_option("regression")
    train_version(page, 2)
    assert parse_response(api.get("/models/ward/versions/2"))["spec"]["columns"] == rules
    get_link(page, "Versions").click()
    expect(errors.locator("rect.first")).to_have_count(len(COLUMNS))
    expect(errors.locator("rect.second")).to_have_count(len(COLUMNS))
    get_button(get_card(page, "Versions"), "Promote").click()
    get_button(page.get_by_role("dialog"), "Promote").click()
    expect(page.locator(".page-head")).to_contain_text("default")
    assert parse_response(api.get("/models/ward"))["aliases"] == {"default": 2}

    get_link(page, "Fill a table").click()
    get_button(page, "Fill the table").click()
    get_labelled(page, "Mark each filled cell").uncheck()
    with page.expect_download() as download:
        get_button(page, "Download").click()
    assert download.value.suggested_filename.endswith("Wärd 7-filled.csv")
    header, *rows = csv.reader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (header, len(rows)) == (COLUMNS, ROW_COUNT)
    assert not {"", str(MISSING_CODE)} & {cell for row in rows for cell in row}

    get_link(page, "Datasets").click()
    get_link(page, "<i>Wärd 7.csv").click()
    get_button(page, "Delete").click()
    page.get_by_label("Also delete the versions").check()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("No tables yet")).to_be_visible()
    get_link(page, "Models").click()
    expect(page.get_by_text("No models yet")).to_be_visible()
