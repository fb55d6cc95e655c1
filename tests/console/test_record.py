"""A trained model's pages: one record, its plots and its code snippets."""

import ast
import json
import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.console.actions import (
    fill_record,
    get_card,
    get_labelled,
    get_link,
    select_filled_field,
    sign_in,
)
from tests.console.synthetic_table import (
    COLUMNS,
    LEVELS,
    MARKUP_NAME,
    MODEL,
    PROTOTYPE_NAME,
    SHELL_NAME,
)
from tests.support.servers import require_program

RECORD_PAGE = f"models/{MODEL}/1/record"


def test_each_filled_value_has_its_uncertainty_and_its_matches(page, trained_project):
    sign_in(page, trained_project.key, RECORD_PAGE)
    result = fill_record(page, {"age": 88, "Seed": 7})
    expect(page.locator(".filled-value")).to_have_count(len(COLUMNS) - 1)

    for name, explanation in result["explain"].items():
        plot = select_filled_field(page, name)
        row = page.locator(".filled-value:has(:checked)")
        expect(row.locator("strong")).to_have_text(str(result["record"][name]).removesuffix(".0"))
        if "probabilities" not in explanation:
            low, high = (str(end).removesuffix(".0") for end in explanation["interval"])
            expect(row.get_by_role("img")).to_have_accessible_name(
                f"90% interval from {low} to {high}"
            )
        else:
            expect(row.get_by_role("img")).to_have_count(len(explanation["probabilities"]))
        expect(plot.locator("circle.near")).to_have_count(explanation["neighbourhood"])
        expect(plot.locator("circle.near, circle.far")).to_have_count(len(explanation["matches"]))
        boundary = float(plot.locator("rect.neighbourhood").get_attribute("width").rstrip("%"))
        positions = plot.locator("circle.near, circle.far").evaluate_all(
            "dots => dots.map(dot => parseFloat(dot.getAttribute('cx')))"
        )
        assert max(positions[: explanation["neighbourhood"]]) <= boundary
        assert boundary <= min(positions[explanation["neighbourhood"] :], default=100)
    assert "chi_square" in {explanation["stopped"] for explanation in result["explain"].values()}

    for name in ("seen", MARKUP_NAME):
        plot = select_filled_field(page, name)
        get_labelled(plot, "By prediction").check()
        expect(plot.locator("line.residual")).to_have_count(
            result["explain"][name]["neighbourhood"]
        )


def test_an_unreadable_field_is_named_and_marked(page, trained_project):
    sign_in(page, trained_project.key, RECORD_PAGE)
    fill_record(page, {"age": 60})
    field = get_labelled(get_card(page, "Record"), MARKUP_NAME)
    field.fill("high")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(f"'{MARKUP_NAME}' is not a number.")
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(get_card(page, "Filled values")).to_have_count(0)

    field.fill("1.40")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(field).not_to_have_attribute("aria-invalid", "true")
    expect(get_card(page, "Make this call from code")).to_contain_text(f'"{MARKUP_NAME}": 1.4}}')
    get_labelled(page, "Seed").fill("-1")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(
        "Seed: Input should be greater than or equal to 0."
    )


def test_a_result_is_marked_while_the_form_holds_other_input(page, trained_project):
    sign_in(page, trained_project.key, RECORD_PAGE)
    fill_record(page, {"age": 60})
    notice, code = (
        page.get_by_text("The input has changed"),
        get_card(page, "Make this call from code"),
    )
    for age, is_stale in [("61", True), ("60", False)]:
        get_labelled(get_card(page, "Record"), "age").fill(age)
        expect(notice).to_be_visible(visible=is_stale)
        assert ('"seed"' in code.inner_text()) != is_stale
    get_labelled(page, "Fill with").select_option("best")
    expect(notice).to_be_visible()


def test_an_impute_key_gets_intervals_by_keyboard_and_no_donors(page, trained_project):
    sign_in(page, trained_project.create_key("impute")["key"])
    expect(get_link(page, "Datasets")).to_have_count(0)
    expect(page.get_by_role("heading", name="Models")).to_be_focused()
    press_keys(page, "Tab", "Enter")
    expect(page.get_by_role("heading", name=f"{MODEL}@1")).to_be_focused()
    press_keys(page, "Tab", "Tab", "Tab", "Tab", "6", "0", "Enter")
    expect(page.get_by_role("heading", name="Filled values")).to_be_focused()
    press_keys(page, "Tab", "ArrowDown")

    expect(get_card(page, "How seen was filled")).to_contain_text(
        "needs a key with the scope train"
    )
    expect(page.get_by_role("img", name="90% interval")).to_have_count(4)
    expect(page.locator(".plot")).to_have_count(0)


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_the_copied_snippets_return_the_record_on_the_page(page, trained_project):
    page.context.grant_permissions(["clipboard-read"])
    sign_in(page, trained_project.key, RECORD_PAGE)
    unseen = f"{LEVELS[1]} {SHELL_NAME} \u202e\U000e0041"
    field_values = {"age": 60, SHELL_NAME: unseen, PROTOTYPE_NAME: 140}
    record = fill_record(page, field_values)["record"]
    assert field_values.items() < record.items()
    snippets = get_card(page, "Make this call from code")

    def copy_snippet(language):
        get_labelled(snippets, language).check()
        snippets.get_by_role("button").click()
        code = page.evaluate("navigator.clipboard.readText()")
        assert trained_project.key not in code
        assert code.replace("\n", "").isprintable()
        return code

    def run_command(*command):
        env = os.environ | {"KINFILL_KEY": trained_project.key, "no_proxy": "*"}
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout.decode()

    # With -IS only the standard library can be imported.
    for flags, language in [("-ISXutf8", "Python"), ("-Xutf8", "kinfill client")]:
        output = run_command(sys.executable, flags, "-c", copy_snippet(language))
        assert ast.literal_eval(output) == record
    script = f"""async (KINFILL_KEY) => {{
      let printed;
      const [process, console] = [{{ env: {{ KINFILL_KEY }} }}, {{ log: (x) => (printed = x) }}];
      {copy_snippet("JavaScript")}
      return JSON.stringify(printed);
    }}"""
    assert json.loads(page.evaluate(script, trained_project.key)) == record
    require_program("curl")
    assert (
        json.loads(run_command("sh", "-c", copy_snippet("curl")))["results"][0]["record"] == record
    )
