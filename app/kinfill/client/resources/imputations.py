"""`client.imputations`."""

import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from kinfill.client.connection import Connection, build_path
from kinfill.client.resources.jobs import Jobs
from kinfill.drift_results import OnDrift
from kinfill.formats.options import OutputFormat
from kinfill.formats.writers.destination import infer_output_format, open_atomic_output
from kinfill.schemas.base import Page
from kinfill.schemas.imputations import Imputation, ImputationSummary
from kinfill.spec import Mode

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Imputations:
    def __init__(self, connection: Connection, jobs: Jobs):
        self._connection, self._jobs = connection, jobs

    def create(
        self,
        model: str,
        dataset: str,
        *,
        mode: Mode = "draw",
        draws: int = 1,
        seed: int | None = None,
        compatible_with: Mapping[str, Any] | None = None,
        on_drift: OnDrift = "fail",
        wait: bool = True,
    ) -> Imputation:
        """Fill a stored dataset as a job. `compatible_with` is an analysis that the draws suit."""
        body = {"model": model, "dataset": dataset, "mode": mode, "draws": draws, "seed": seed}
        options = {"compatible_with": compatible_with, "on_drift": on_drift}
        imputation = self._connection.post_json(Imputation, "/imputations", body | options)
        if not wait:
            return imputation
        self._jobs.wait(imputation.job.id)
        return self.get(imputation.id)

    def list(self, *, limit: int | None = None) -> Sequence[ImputationSummary]:
        return self._connection.fetch_pages(Page[ImputationSummary], "/imputations", limit)

    def get(self, id: str) -> Imputation:
        return self._connection.get(Imputation, build_path("imputations", id))

    def download(
        self,
        id: str,
        path: str | PathLike[str],
        *,
        format: OutputFormat | None = None,
        flags: bool = True,
        escape_formulas: bool = True,
    ) -> None:
        """Write the filled table, whole or not at all. By default `path` tells the format."""
        format = format or infer_output_format(Path(path))
        query = {"format": format, "flags": flags, "escape_formulas": escape_formulas}
        with open_atomic_output(Path(path)) as sink:
            self._connection.download_file(build_path("imputations", id, "content"), sink, query)

    @overload
    def read(
        self, id: str, library: Literal["polars"] = ..., *, flags: bool = ...
    ) -> pl.DataFrame: ...
    @overload
    def read(self, id: str, library: Literal["pandas"], *, flags: bool = ...) -> pd.DataFrame: ...
    def read(self, id: str, library: str = "polars", *, flags: bool = True) -> Any:
        """The filled table as a frame. Several draws come in mice's long form."""
        from kinfill.client.frames import read_frame

        parquet, query = io.BytesIO(), {"format": "parquet", "flags": flags}
        self._connection.download_file(build_path("imputations", id, "content"), parquet, query)
        parquet.seek(0)
        return read_frame(parquet, as_pandas=library == "pandas")

    def delete(self, id: str) -> None:
        """Its analyses go too."""
        self._connection.delete(build_path("imputations", id))
