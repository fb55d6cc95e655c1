"""The waits that a user sees."""

from contextlib import closing
from functools import partial

import polars as pl

from benchmarks.speed.bench import Bench, measure_seconds, print_result
from benchmarks.speed.tables import generate_table, to_csv
from kinfill.formats.reading import read_table
from tests.support import flows
from tests.support.processes import Server


def measure_upload(bench: Bench) -> None:
    for rows, columns in [(300, 5), (10_000, 20), (2000, 500), (1_000_000, 20)]:
        path = bench.directory / "upload.csv"
        path.write_bytes(content := to_csv(generate_table(rows, columns)))
        kinfill_seconds = measure_seconds(partial(flows.upload_dataset, bench.client, content), 5)
        reading = measure_seconds(partial(read_table, path), 5)
        polars_seconds = measure_seconds(partial(pl.read_csv, path), 5)
        print_result(
            f"{rows:,} rows, {columns} columns",
            f"{kinfill_seconds * 1000:,.0f} ms; {kinfill_seconds / polars_seconds:.1f}x polars; "
            f"reading and profiling alone {reading / polars_seconds:.1f}x",
        )


def measure_waits(bench: Bench) -> None:
    dataset, models = (
        bench.get_dataset(500),
        {rows: bench.get_model(rows) for rows in (500, 10_000)},
    )
    print_result(
        "a 500-row model",
        f"{measure_seconds(lambda: flows.train_and_wait(bench.client, 'small', dataset)):.2f} s",
    )
    bench.server.terminate()
    print_result(
        "a restart", f"{measure_seconds(lambda: bench.server.start().wait_until_ready(), 1):.2f} s"
    )
    for rows, model in models.items():
        first = measure_seconds(
            partial(flows.impute_record, bench.client, model, {"field_2": 120}), 1
        )
        print_result(f"the first answer of a {rows:,}-row model", f"{first * 1000:.0f} ms")


def measure_first_start(bench: Bench) -> None:
    """`make demo` without its `pip install`."""
    directory = bench.directory / "first-start"
    with closing(Server(directory, "--demo", cache_dir=directory / "kernels")) as server:
        seconds = measure_seconds(
            lambda: server.wait_until(lambda: "Filled:" in server.log, "the demo's record"), 1
        )
    print_result("the demo, with no compiled kernel", f"{seconds:.0f} s")
