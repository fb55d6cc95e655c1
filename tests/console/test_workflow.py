"""The workflow from upload to completed table, and its error states."""

from playwright.sync_api import expect

from tests.console.actions import (
    get_button,
    get_card,
    get_labelled,
    get_link,
    sign_in,
    submit_key,
)
from tests.console.main_path import run_main_path
from tests.console.synthetic_table import (
    MARKUP_NAME,
    build_ward_csv,
)
from tests.support.flows import upload_dataset


def test_a_file_becomes_a_promoted_model_and_a_completed_table(page, project):
    run_main_path(page, project)


def test_a_failed_training_shows_its_error_and_keeps_its_rules(page, project):
    sign_in(page, project.key, f"datasets/{upload_dataset(project.client, build_ward_csv())}")
    get_labelled(page, f"type of {MARKUP_NAME}").select_option("date")
    get_button(page, "Train").click()
    expect(get_card(page, "Training failed")).to_contain_text(MARKUP_NAME)
    get_link(page, "Check the rules and retry").click()
    expect(get_labelled(page, f"type of {MARKUP_NAME}")).to_have_value("date")


def test_a_rule_survives_a_visit_to_another_page_and_stays_with_its_dataset(page, project):
    first, second = (upload_dataset(project.client, build_ward_csv()) for _ in range(2))
    sign_in(page, project.key, f"datasets/{first}")
    type_select = get_labelled(page, f"type of {MARKUP_NAME}")
    type_select.select_option("text")
    for dataset, expected in [(second, ""), (first, "text")]:
        page.evaluate("id => location.hash = `#/datasets/${id}`", dataset)
        expect(page.get_by_text(dataset).first).to_be_visible()
        expect(type_select).to_have_value(expected)


def test_a_rule_survives_a_search_of_a_wide_table(page, project):
    names = [f"c{number}" for number in range(300)]
    table = "\n".join(map(",".join, [names, ["1.5"] * 300, ["2.5"] * 300]))
    sign_in(page, project.key, f"datasets/{upload_dataset(project.client, table.encode())}")
    search, codes = get_labelled(page, "Find a column"), get_labelled(page, "missing codes of c299")
    search.fill("C299")
    codes.fill("-1")
    search.fill("")
    expect(codes).to_have_count(0)
    get_button(page, "Show 200 more").click()
    get_button(page, "Show all").click()
    expect(codes).to_have_value("-1")


def test_only_a_valid_key_that_may_impute_signs_in(page, project, server):
    page.goto("/")
    rejected_keys = {
        "wrong": "key",
        "schlüssel": "ASCII",
        project.create_key("monitor")["key"]: "metrics",
    }
    for key, reason in rejected_keys.items():
        submit_key(page, key)
        expect(page.get_by_role("alert")).to_contain_text(reason)
    assert page.evaluate("sessionStorage.length") == 0

    key = project.create_key("train")
    submit_key(page, key["key"])
    expect(page.get_by_text("No tables yet")).to_be_visible()
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    server.client.delete(f"/keys/{key['id']}").raise_for_status()
    get_link(page, "Models").click()
    expect(page.get_by_role("alert")).to_contain_text("revoked")

    submit_key(page, project.key)
    get_button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_page_that_cannot_load_shows_an_error_and_can_be_retried(page, project):
    sign_in(page, project.key, "models/absent")
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text("Not found")
    page.goto("/#/constructor")
    expect(heading).to_have_text("No such page")
    page.context.set_offline(True)
    get_link(page, "Models").click()
    expect(page.get_by_role("alert")).to_contain_text("could not be reached")
    page.context.set_offline(False)
    get_button(page, "Try again").click()
    expect(heading).to_have_text("Models")
