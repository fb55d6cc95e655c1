import io
import socket
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import xlsxwriter

from tests.api.projects import parse_problem
from tests.support.flows import build_patients_csv, parse_response
from tests.support.waiting import wait_until

EXPORT = "Ward export\n\nseen;weight;ward\n31/01/2026;70,5;Süd\n01/02/2026;NA;Ost\n".encode(
    "cp1252"
)


def test_a_preview_shows_the_cells_and_options_that_an_upload_uses(client):
    preview = parse_response(client.post("/previews", content=EXPORT))
    assert preview["rows"] == [["2026-01-31", "70.5", "Süd"], ["2026-02-01", None, "Ost"]]
    assert preview["options"] == {
        "skip_rows": 2,
        "header_rows": 1,
        "separator": ";",
        "encoding": "cp1252",
        "decimal": "comma",
        "date_order": "dmy",
    }
    assert parse_response(client.get("/datasets"))["data"] == []
    dataset = parse_response(client.post("/datasets", content=EXPORT), 201)
    assert parse_response(client.get(f"/datasets/{dataset['id']}/preview")) == preview
    pinned = parse_response(client.post("/previews", content=EXPORT, params=preview["options"]))
    assert pinned["rows"] == preview["rows"]


def test_a_workbook_offers_its_sheets_also_when_it_is_ambiguous(client):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        for age, name in enumerate(["2025", "Ward B"], start=60):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["age", "sex"])
            sheet.write_row(1, 0, [age, "f"])
    ambiguous = parse_response(client.post("/previews", content=buffer.getvalue()))
    assert ambiguous["choices"] == {"sheet": ["2025", "Ward B"]}
    assert ambiguous["problem"]["errors"][0]["pointer"] == "/sheet"
    chosen = parse_response(client.post("/previews?sheet=2", content=buffer.getvalue()))
    assert (chosen["options"]["sheet"], chosen["rows"]) == ("Ward B", [["61", "f"]])
    parse_problem(client.post("/previews", content=b"%PDF-1.7"), 422, "unreadable_file")


def list_temp_files(name, size):
    paths = Path(tempfile.gettempdir()).glob(f"kinfill-scratch-*/{name}")
    with suppress(FileNotFoundError):
        return [path for path in paths if path.stat().st_size == size]


def test_an_upload_that_is_abandoned_while_it_is_read_is_not_stored(server, client):
    body = build_patients_csv(20_000)
    head = (
        f"POST /datasets HTTP/1.1\r\nHost: test\r\nX-Request-ID: abandoned-upload\r\n"
        f"Authorization: {client.headers['authorization']}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    # While the database is locked, the upload can be read but cannot be stored.
    with closing(sqlite3.connect(server.data_dir / "kinfill.db", timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")
        with socket.create_connection(server.address) as connection:
            connection.sendall(head.encode() + body)
            wait_until(lambda: list_temp_files("file", len(body)), "the whole body")
        wait_until(lambda: list_temp_files("abandoned", 0), "the disconnect")

    def find_log_event():
        events = server.list_events("Answered a request.")
        return next((e for e in events if e["request_id"] == "abandoned-upload"), None)

    assert wait_until(find_log_event, "the request's end")["code"] == "cut_off"
    assert parse_response(client.get("/datasets"))["data"] == []
