"""The pages for a nightly pipeline: webhooks, drift and erasure."""

import re

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.console.actions import get_button, get_card, get_labelled, get_link, sign_in
from tests.support.flows import (
    build_patients_csv,
    parse_response,
    train_and_wait,
    upload_dataset,
    wait_for_job,
)
from tests.support.receivers import Receiver
from tests.support.waiting import wait_until


def test_a_webhook_is_added_delivered_to_and_deleted(page, project, auto_close):
    receiver = auto_close(Receiver())
    sign_in(page, project.create_key("admin")["key"])
    get_link(page, "Webhooks").click()
    get_labelled(page, "URL").fill(receiver.url)
    get_labelled(page, "job.failed").uncheck()
    with page.expect_response(lambda response: response.status == 201) as response_info:
        get_button(page, "Add the webhook").click()
    webhook = response_info.value.json()
    assert "job.failed" not in webhook["events"]
    expect(get_card(page, "Copy the signing secret")).to_contain_text(webhook["secret"])

    receiver.may_respond.clear()
    train_and_wait(project.client, "ward", upload_dataset(project.client), method="regression")
    page.reload()
    deliveries = get_card(page, "Recent deliveries")
    expect(deliveries).to_contain_text("pending")
    expect(get_card(page, "Copy the signing secret")).to_have_count(0)
    receiver.may_respond.set()
    expect(deliveries).to_contain_text("delivered")
    get_button(page, "Delete").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("No webhooks yet")).to_be_visible()


def test_filling_anyway_keeps_the_analysis_and_the_table_can_be_deleted(page, project):
    api, frame = project.client, pl.read_csv(build_patients_csv())
    train_and_wait(api, "ward", upload_dataset(api), method="regression")
    dataset = upload_dataset(api, frame.with_columns(pl.col("glucose") * 18).write_csv())
    analysis = {"family": "linear", "outcome": "glucose", "terms": ["age"]}
    body = {"model": "ward", "dataset": dataset, "draws": 2, "compatible_with": analysis}
    failed = parse_response(api.post("/imputations", json=body), 202)
    assert wait_for_job(api, failed["job"]["id"])["error"]["code"] == "drift_detected"
    sign_in(page, project.key, "models/ward/1/table")
    get_button(page, "Fill anyway").click()
    expect(get_card(page, "Completed table")).to_be_visible()
    newest = parse_response(api.get("/imputations"))["data"][0]["id"]
    repeated = parse_response(api.get(f"/imputations/{newest}"))["compatible_with"]
    assert repeated == failed["compatible_with"]
    assert repeated["terms"] == ["age"]

    get_button(page, "Delete this table").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("The filled table was deleted.")).to_be_visible()
    assert [item["id"] for item in parse_response(api.get("/imputations"))["data"]] == [
        failed["id"]
    ]


def test_another_unit_stops_a_table_and_shows_in_the_traffic(page, project):
    api, frame = project.client, pl.read_csv(build_patients_csv())
    train_and_wait(api, "ward", upload_dataset(api), method="regression")
    scaled = frame.with_columns(pl.col("glucose") * 18)
    dataset = upload_dataset(api, scaled.write_csv())
    sign_in(page, project.key, "models/ward/1/drift")
    expect(page.get_by_text("No records in this period")).to_be_visible()

    get_link(page, "Fill a table").click()
    get_labelled(page, "Dataset").select_option(dataset)
    get_button(page, "Fill the table").click()
    expect(get_card(page, "Not filled")).to_contain_text("'glucose'")
    get_button(page, "Fill anyway").click()
    first_chart = get_card(page, "Completed table").get_by_role("figure").first
    expect(first_chart.locator("figcaption")).to_have_text("glucoseincompatible")

    parse_response(api.post("/impute", json={"model": "ward", "records": scaled.to_dicts()}))
    path = "/models/ward/versions/1/drift"
    wait_until(lambda: parse_response(api.get(path))["records"], "the counts")
    shares = parse_response(api.get(path))["drift"]["glucose"]["histogram"]["current"]
    get_link(page, "Drift").click()
    card = get_card(page, "Recent traffic")
    expect(card).to_contain_text(re.compile("200 records since .*: 1 column incompatible"))
    bars = card.get_by_role("figure", name="glucose").locator("rect.filled").all()
    heights = [float(bar.get_attribute("height").rstrip("%")) / 100 for bar in bars]
    assert heights == pytest.approx([share / max(shares) for share in shares], abs=0.001)


def test_a_person_is_erased_after_a_confirmation(page, project):
    frame = pl.read_csv(build_patients_csv()).with_columns(
        mrn=pl.format("TEST-{}", pl.int_range(1000, 1200))
    )
    dataset = upload_dataset(project.client, frame.write_csv())
    train_and_wait(project.client, "ward", dataset, method="regression")
    sign_in(page, project.create_key("admin")["key"])
    get_link(page, "Erasures").click()
    get_labelled(page, "Column").fill("mrn")
    get_labelled(page, "Identifiers").fill("TEST-1017\n\nTEST-9999\n")
    get_button(page, "Erase…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Erase 2 people?")
    get_button(page, "Erase").click()
    expect(get_card(page, "Status")).to_contain_text("Finished: 2 rewritten, 0 not checked.")
    expect(get_card(page, "Rewritten").locator("code")).to_have_text([dataset, "ward@1"])
    expect(page.locator(".warning")).to_contain_text("matched no row: number 2 in the list")
    assert "TEST-" not in page.url + page.content()
    assert parse_response(project.client.get(f"/datasets/{dataset}"))["rows"] == 199
