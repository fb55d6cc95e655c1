"""How the pages are served, the API reference, and the parsing of input text."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import Error, expect

from kinfill.api.openapi.examples import ID_EXAMPLES
from tests.console.actions import get_link, sign_in
from tests.console.synthetic_table import COLUMNS
from tests.support.processes import create_api_client


def test_pages_need_no_key_and_allow_only_their_own_origin(server, auto_close):
    anonymous_client = auto_close(create_api_client(server.url, None))
    for path in ("/", "/docs", "/console/main.js"):
        policy = anonymous_client.get(path).raise_for_status().headers["content-security-policy"]
        directives = {name: rest for name, *rest in map(str.split, policy.split(";"))}
        assert directives["default-src"] == directives["frame-ancestors"] == ["'none'"]
        assert {x for rest in directives.values() for x in rest} == {"'none'", "'self'", "'script'"}
    assert anonymous_client.get("/console/%2e%2e/routes.py").status_code == 404
    assert not {"/", "/docs"} & anonymous_client.get("/openapi.json").json()["paths"].keys()


def test_the_browser_blocks_html_injection(browser, server):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(server.url)
        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>text</b>'")


def test_the_reference_sends_its_example_with_the_consoles_key(page, trained_project):
    page.set_viewport_size({"width": 340, "height": 700})
    sign_in(page, trained_project.key)
    get_link(page, "API reference").click()
    paths = trained_project.client.get("/openapi.json").json()["paths"]
    expect(page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    # Queries by role take seconds on a page of this size.
    def execute_example(operation_id, url):
        operation = page.locator(f".opblock[id$='-{operation_id}']")
        operation.locator(".opblock-summary-control").click()
        with page.expect_response(url) as response_info:
            operation.locator("button.execute").click()
        expect(operation.locator(".live-responses-table tbody .response-col_status")).to_have_text(
            "200"
        )
        return operation, response_info.value.json()

    operation, answer = execute_example("impute", "**/impute")
    assert sorted(answer["results"][0]["imputed"]) == sorted(COLUMNS)
    expect(operation).to_contain_text('-H "Authorization: Bearer $KINFILL_KEY"')
    assert trained_project.key not in operation.text_content()
    expect(operation.locator("li", has_text="invalid_record")).to_contain_text("cannot take")
    assert execute_example("get_job", "**/jobs/job_*")[1]["kind"] == "train"
    deletion = page.locator(".opblock[id$='-delete_dataset']")
    deletion.locator(".opblock-summary-control").click()
    expect(deletion.get_by_placeholder("id")).to_have_value(ID_EXAMPLES["datasets"])


def test_a_quantity_is_sent_as_a_number_and_a_code_as_it_is_spelled(page):
    page.goto("/")
    cases = [
        *[("number", text, value) for text, value in [("1.40", 1.4), (".5", 0.5), ("+1e3", 1000)]],
        *[("number", text, text) for text in ["70,5", "<0.10", "0x10", "1e999", "9" * 20]],
        ("integer", "007", 7),
        ("category", "250.10", "250.10"),
        ("text", "12", "12"),
        ("boolean", "true", True),
    ]
    script = """async (cases) => {
      const { parseCell } = await import('/console/value-parsing.js');
      return cases.map(([type, text]) => parseCell(text, { type, role: 'impute' }));
    }"""
    assert page.evaluate(script, cases) == [expected for *_, expected in cases]


def test_list_input_is_parsed(page):
    page.goto("/")
    expected = {
        "-9, 999": [-9, 999],
        "-9 999": [-9, 999],
        " -9;999, ": [-9, 999],
        "[0]": [0],
        'not done, "a, b", "5", 007': ["not done", "a, b", "5", "007"],
        "12345678901234567890": ["12345678901234567890"],
        "": [],
    }
    parse_script = "async (text) => (await import('/console/value-parsing.js')).parseList(text)"
    assert {text: page.evaluate(parse_script, text) for text in expected} == expected


def test_a_formatted_list_round_trips(page):
    page.goto("/")
    round_trip = """async (items) => {
      const { parseList, formatList } = await import('/console/value-parsing.js');
      return parseList(formatList(JSON.parse(items)));
    }"""

    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.integers(-99, 99) | st.text('a1 ,;"[].-', min_size=1, max_size=5)))
    def check_round_trip(items):
        assert page.evaluate(round_trip, json.dumps(items)) == items

    check_round_trip()
