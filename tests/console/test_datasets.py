"""Previewing, canceling, appending and deleting."""

import io

import xlsxwriter
from playwright.sync_api import expect

from tests.console.actions import drop_file, get_button, get_card, get_labelled, get_link, sign_in
from tests.console.synthetic_table import MISSING_CODE, MODEL, ROW_COUNT, build_ward_csv
from tests.support.flows import build_patients_csv, fill_dataset, parse_response, train_and_wait
from tests.support.waiting import wait_until


def list_datasets(project):
    return parse_response(project.client.get("/datasets"))["data"]


def upload_named(project, name):
    response = project.client.post("/datasets", content=build_ward_csv(), params={"name": name})
    return parse_response(response, 201)["id"]


def test_an_ambiguous_file_is_resolved_one_option_at_a_time(page, project):
    sign_in(page, project.key)
    drop_file(page, "empty.csv", b"")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    get_button(page, "Choose another file").click()

    drop_file(page, "visits.tsv", b"seen\tdose\n01/02/2020\t1,250\n03/04/2020\t2,500\n")
    for label, choice in [("Decimal", "comma"), ("Date order", "dmy")]:
        get_labelled(page, label).select_option(choice)
        get_button(page, "Read the file again").click()
    expect(get_labelled(page, "First rows").locator("td")).to_have_text(
        ["2020-02-01", "1.25", "2020-04-03", "2.5"]
    )
    expect(get_card(page, "Upload").locator("dl")).to_contain_text("Separatortab")
    assert list_datasets(project) == []
    get_button(page, "Store the dataset").click()
    ranges = get_card(page, "Columns").locator("tbody small")
    expect(ranges).to_have_text(["2020-02-01 to 2020-04-03", "1.25 to 2.5"])


def test_a_sheet_is_chosen_from_the_workbooks_own(page, project):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        for name, column in [("First", "age"), ("<b>Second", "dose")]:
            workbook.add_worksheet(name).write_column(0, 0, [column, 1, 2, 3])
    sign_in(page, project.key)
    drop_file(page, "book.xlsx", file.getvalue())
    get_labelled(page, "Sheet").select_option("<b>Second")
    expect(page.get_by_text("The input has changed")).to_be_visible()
    get_button(page, "Read the file again").click()
    expect(get_labelled(page, "First rows").locator("th bdi")).to_have_text(["dose"])
    get_button(page, "Store the dataset").click()
    page.get_by_text("First rows, and how the file was read").click()
    expect(page.locator("details dl")).to_contain_text("Sheet<b>Second")


def test_an_upload_that_is_canceled_while_it_is_read_is_not_stored(page, project, server, tmp_path):
    header, _, rows = build_patients_csv(1000).partition(b"\n")
    (path := tmp_path / "large.csv").write_bytes(b"\n".join([header, *[rows] * 300]))
    sign_in(page, project.key)
    page.locator("[type=file]").set_input_files(path)
    # The page itself clicks, as a round trip to it could outlast the reading.
    request_count = len(server.list_events("Answered a request."))
    page.evaluate(
        """async () => {
          const findButton = (text) => [...document.querySelectorAll('button')]
            .find((button) => button.textContent === text);
          (findButton('Skip the preview') ?? findButton('Store the dataset')).click();
          while (!document.body.textContent.includes('Reading large.csv'))
            await new Promise(requestAnimationFrame);
          findButton('Cancel').click();
        }"""
    )
    expect(page.get_by_text("The upload was canceled.")).to_be_visible()

    def find_upload_event():
        events = server.list_events("Answered a request.")[request_count:]
        return next((event for event in events if event["route"] == "POST /datasets"), None)

    assert wait_until(find_upload_event, "the end of the upload")["code"] == "cut_off"
    assert list_datasets(project) == []


def test_rows_are_appended_and_keep_the_rules(page, project):
    dataset = upload_named(project, "ward.csv")
    rules = {"pressure": {"missing": [MISSING_CODE]}}
    train_and_wait(project.client, MODEL, dataset, method="regression", columns=rules)
    sign_in(page, project.key, f"datasets/{dataset}")
    get_link(page, "Append rows").click()
    drop_file(page, "other.csv", b"age,height\n50,170\n")
    expect(page.get_by_role("alert")).to_contain_text("lacks the dataset's columns")
    get_button(page, "Choose another file").click()
    drop_file(page, "night.csv", build_ward_csv())
    expect(page.locator(".tiles strong").first).to_have_text(str(2 * ROW_COUNT))
    expect(get_labelled(page, "missing codes of pressure")).to_have_value(str(MISSING_CODE))
    assert [item["rows"] for item in list_datasets(project)] == [2 * ROW_COUNT, ROW_COUNT]


def test_a_deletion_names_its_effects_before_and_after(page, project):
    api = project.client
    first, second = upload_named(project, "first.csv"), upload_named(project, "second.csv")
    for dataset in (first, second):
        train_and_wait(api, MODEL, dataset, method="regression")
    fill_dataset(api, f"{MODEL}@1", second)
    dialog = page.get_by_role("dialog")

    def expect_items(scope, title, items):
        expect(get_card(scope, title).locator("li")).to_have_text(items)

    sign_in(page, project.key, f"models/{MODEL}/1/versions")
    get_button(page, "Delete").last.click()
    expect(dialog.get_by_role("alert")).to_contain_text("The alias default points at")
    expect(get_button(dialog, "Delete")).to_be_disabled()

    page.goto(f"/#/datasets/{first}")
    expect(page.get_by_role("heading", level=1)).to_have_text("first.csv")
    get_button(page, "Delete").click()
    expect_items(dialog, "Will still hold its rows", [f"The version {MODEL}@1, as its donors"])
    page.get_by_label("Also delete the versions").check()
    removals = [f"The version {MODEL}@1 (default)", f"second.csv as filled by {MODEL}@1"]
    failures = [f"Calls that name only {MODEL}, until another version is promoted"]
    expect_items(dialog, "Will be deleted", removals)
    expect_items(dialog, "Will fail", failures)

    fill_dataset(api, f"{MODEL}@2", first)
    get_button(dialog, "Delete").click()
    expect(dialog.get_by_role("alert")).to_contain_text("has changed")
    assert len(list_datasets(project)) == 2
    get_button(dialog, "Delete").click()
    expect(get_card(page, "Deleted").locator("li")).to_have_count(3)
    expect_items(page, "Now failing", failures)
    assert api.get(f"/models/{MODEL}/versions/default").status_code == 404
