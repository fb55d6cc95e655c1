"""What the console carries over, checks and explains."""

import csv
import json

from playwright.sync_api import expect

from tests.console.actions import (
    fill_record,
    get_button,
    get_card,
    get_labelled,
    get_link,
    sign_in,
    store_file,
)
from tests.console.main_path import train_version
from tests.console.synthetic_table import (
    COLUMNS,
    MARKUP_NAME,
    MISSING_CODE,
    MODEL,
    ROW_COUNT,
    build_ward_csv,
)
from tests.support.flows import parse_response, train_and_wait, upload_dataset

RULES = {"pressure": {"missing": [MISSING_CODE]}, "seen": {"predictors": []}}
# The boxes of a control and of its labels are all targets. A link in a sentence is exempt.
FIND_SMALL_TARGETS = """() => [...document.querySelectorAll(
    'a, button, input, select, summary, textarea')]
  .filter((control) => control.checkVisibility() && !control.matches(':is(p, small, li) a'))
  .filter((control) => [control, ...(control.labels ?? [])].every((target) => {
    const { width, height } = target.getBoundingClientRect();
    return Math.min(width, height) < 43.99;
  }))
  .map((control) => control.outerHTML)"""


def test_a_link_to_the_current_page_loads_it_again(page, project):
    sign_in(page, project.key, "datasets")
    expect(page.get_by_text("No tables yet")).to_be_visible()
    dataset = upload_dataset(project.client)
    get_link(page, "Datasets").click()
    expect(get_link(page, dataset)).to_be_visible()


def test_rules_carry_over_to_the_next_version_even_without_its_dataset(page, project):
    api = project.client
    dataset = upload_dataset(api, build_ward_csv())
    train_and_wait(api, MODEL, dataset, method="regression", columns=RULES, k_max=33)
    spec = parse_response(api.get(f"/models/{MODEL}/versions/1"))["spec"]
    sign_in(page, project.key, f"datasets/{dataset}")
    expect(get_card(page, "Models trained on it")).to_contain_text(f"{MODEL}@1")
    codes = get_labelled(page, "missing codes of pressure")
    expect(codes).to_have_value(str(MISSING_CODE))
    get_link(page, "Start without rules").click()
    expect(codes).to_have_value("")
    get_labelled(page, "Model name").fill(MODEL)
    get_link(page, f"Start from the rules of {MODEL}@1.").click()
    expect(codes).to_have_value(str(MISSING_CODE))

    get_link(page, f"{MODEL}@1").click()
    get_link(page, "Rules").click()
    expect(get_card(page, "Declared rules").locator("td")).to_have_text(
        ["Missing: -9", "Predictors: none"]
    )
    with page.expect_download() as download:
        get_button(page, "Download the JSON Schema").click()
    assert list(json.loads(download.value.path().read_bytes())["properties"]) == COLUMNS

    api.delete(f"/datasets/{dataset}").raise_for_status()
    get_link(page, "Train a new version").click()
    expect(page.get_by_text("is not stored here")).to_be_visible()
    store_file(page, "later.csv", build_ward_csv())
    train_version(page, 2)
    assert parse_response(api.get(f"/models/{MODEL}/versions/2"))["spec"] == spec


def test_rules_are_checked_as_they_are_edited(page, project):
    sign_in(page, project.key, f"datasets/{upload_dataset(project.client, build_ward_csv())}")
    check = get_labelled(page, "Rule check")
    get_labelled(page, f"type of {MARKUP_NAME}").select_option("date")
    expect(check.locator(".bad")).to_contain_text(MARKUP_NAME)
    get_labelled(page, f"type of {MARKUP_NAME}").select_option("number")
    expect(check).to_have_text("The rules are valid.")

    get_button(page, "More for age").click()
    get_labelled(page, "Delta").fill("much")
    get_button(page, "Apply").click()
    expect(check.locator(".bad")).to_contain_text(
        "Column 'age', delta: Input should be a valid number"
    )
    get_button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("Column 'age', delta")
    get_button(check, "Edit").click()
    get_labelled(page, "Delta").fill("1.0")
    with page.expect_request("**/check?*") as request_info:
        get_button(page, "Apply").click()
    assert request_info.value.post_data_json["columns"]["age"] == {"delta": 1}
    expect(check).to_have_text("The rules are valid.")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert parse_response(project.client.get("/models"))["data"] == []


def test_several_draws_are_explained_and_questioned(page, project):
    train_and_wait(
        project.client, MODEL, upload_dataset(project.client, build_ward_csv()), method="lrehalf"
    )
    sign_in(page, project.key, f"models/{MODEL}/1/table")
    draws, warning = get_labelled(page, "Draws"), page.get_by_text("vary too little")
    draws.fill("5")
    expect(warning).to_be_visible()
    get_labelled(page, "Fill with").select_option("best")
    expect(draws).to_be_disabled()
    expect(draws).to_have_value("1")
    expect(warning).to_be_hidden()

    get_labelled(page, "Fill with").select_option("draw")
    draws.fill("5")
    get_button(page, "Fill the table").click()
    card = get_card(page, "Completed table")
    expect(card).to_contain_text("6 copies of the table")
    expect(card).to_contain_text(f"The first {ROW_COUNT} rows have .imp = 0")
    expect(card).to_contain_text("too narrow")
    with page.expect_download() as download:
        get_button(page, "Download").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row[".imp"] for row in rows] == [str(n) for n in range(6) for _ in range(ROW_COUNT)]
    get_labelled(page, "Format").select_option("xlsx")
    expect(card).to_contain_text("Shaded cells were filled")


def test_pages_fit_a_phone_with_whole_names_and_large_targets(page, project):
    names = [
        f"laboratory_result_serum_{part}_concentration_at_first_admission" for part in ("a", "b")
    ]
    content = build_ward_csv().replace(b"pressure,seen", ",".join(names).encode(), 1)
    dataset = upload_dataset(project.client, content)
    train_and_wait(project.client, MODEL, dataset, method="regression")
    page.set_viewport_size({"width": 340, "height": 700})
    sign_in(page, project.create_key("admin")["key"], f"models/{MODEL}/1/record")
    fill_record(page, {"age": 60})
    cards = {
        f"models/{MODEL}/1/record": "Filled values",
        f"datasets/{dataset}": "Where the gaps are",
        f"models/{MODEL}/1/report": "Observed against imputed",
        f"models/{MODEL}/1/rules": "Fields",
        f"models/{MODEL}/1/table": "Fill a table",
        f"models/{MODEL}/1/versions": "Compare two versions",
        "datasets": "Uploaded tables",
        f"models/{MODEL}/1/drift": "Recent traffic",
        "webhooks": "Receivers",
    }
    for route, title in cards.items():
        page.goto(f"/#/{route}")
        expect(get_card(page, title)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 340, route
        assert page.evaluate(FIND_SMALL_TARGETS) == [], route
        is_whole = "(names) => names.every((name) => name.scrollWidth <= name.clientWidth + 1)"
        assert page.get_by_title(names[0]).evaluate_all(is_whole), route
