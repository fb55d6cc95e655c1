"""Whole workflows through the Python client, on a small and a large table of each kind."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from benchmarks.analysis_studies import STUDIES
from benchmarks.lab_data import build_lab_table
from benchmarks.speed.bench import Bench, print_result
from benchmarks.speed.tables import generate_table, generate_visits, to_csv
from kinfill import Client

GROWTH = 20  # the large table's rows over the small one's


class StepTimer:
    """Each step's seconds, in the order of the tables."""

    def __init__(self) -> None:
        self._seconds: dict[str, list[float]] = {}

    @contextmanager
    def time_step(self, label: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self._seconds.setdefault(label, []).append(time.perf_counter() - start_time)

    def print_results(self) -> None:
        for label, seconds in self._seconds.items():
            print_result(label, ", ".join(f"{each:.2f} s" for each in seconds))


def _fill_stored_table(client: Client, name: str, table: pl.DataFrame, timer: StepTimer) -> str:
    content = to_csv(table)
    with timer.time_step(f"{name}: upload"):
        dataset = client.datasets.upload(content).id
    with timer.time_step(f"{name}: train"):
        client.models.train(name, dataset, promote=True)
    with timer.time_step(f"{name}: fill"):
        imputation = client.imputations.create(name, dataset).id
    with timer.time_step(f"{name}: download"):
        client.imputations.read(imputation)
    with timer.time_step(f"{name}: Client.fill"):
        client.fill(name, table)
    return dataset


def measure_workflows(bench: Bench) -> None:
    """Tables of 6,000 and of 120,000 rows."""
    timer = StepTimer()
    with Client(bench.server.url, bench.server.key) as client:
        for factor in (1, GROWTH):
            dataset = _fill_stored_table(client, "panel", generate_visits(600 * factor, 10), timer)
            with timer.time_step("panel: check rules"):
                client.models.check(dataset, columns={"field_2": {"min": 0}})
            with timer.time_step("panel: append 1,000 rows"):
                client.datasets.append(dataset, to_csv(generate_visits(100, 10, seed=9)))
            with timer.time_step("panel: erase a person"):
                client.erasures.create("patient_id", ["P7"])
            client.datasets.delete(dataset, cascade=True)

            labs = build_lab_table(200 * factor)
            labs = labs.with_columns(labs["value"].scatter(range(0, labs.height, 11), None))
            dataset = _fill_stored_table(client, "long", labs, timer)
            with timer.time_step("long: pivot"):
                client.datasets.pivot(dataset, "30d")
            content = to_csv(generate_table(6000 * factor))
            with timer.time_step("preview"):
                client.datasets.preview_upload(content)
    timer.print_results()


def measure_analyses(bench: Bench) -> None:
    """`POST /analyses` with 10 draws, on 500 and on 10,000 rows."""
    timer = StepTimer()
    with Client(bench.server.url, bench.server.key) as client:
        for name in ("interaction", "logistic", "cox", "three_incomplete"):
            study = STUDIES[name]
            for row_count in (500, 500 * GROWTH):
                table = study.simulate(np.random.default_rng(0), row_count).round(6)
                dataset = client.datasets.upload(table).id
                client.models.train(name, dataset, promote=True)
                imputation = client.imputations.create(name, dataset, draws=10).id
                with timer.time_step(name):
                    client.analyses.create(imputation, **study.analysis)
    timer.print_results()
