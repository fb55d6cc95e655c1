"""`client.datasets`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from kinfill.client.connection import Connection, build_path, parse_response
from kinfill.client.encoding import encode_record
from kinfill.client.tables import Records, as_list, is_frame
from kinfill.long_table import Aggregate
from kinfill.schemas.base import Page
from kinfill.schemas.datasets import Dataset, DatasetDeletion, DatasetSummary, GapMap, Preview
from kinfill.schemas.deletions import DeletionEffects

Uploadable = str | PathLike[str] | bytes | Records


class Datasets:
    def __init__(self, connection: Connection):
        self._connection = connection

    def upload(
        self,
        table: Uploadable,
        *,
        name: str | None = None,
        model: str | None = None,
        **read_options: Any,
    ) -> Dataset:
        """Store and profile a file's path or bytes, a frame (without its index) or records.

        `read_options` are the fields of `kinfill.formats.options.ReadOptions`. Those that are not
        given are taken from the training file of `model`, if it is named.
        """
        if isinstance(table, str | PathLike):
            name = name or "".join(filter(str.isprintable, Path(table).name)) or None
        query = {"name": name, "model": model, **read_options}
        return self._connection.upload_file(Dataset, "/datasets", _to_file(table), query)

    def append(
        self, id: str, table: Uploadable, *, name: str | None = None, **read_options: Any
    ) -> Dataset:
        """A new dataset of the rows of dataset `id`, followed by those of `table`."""
        path, query = build_path("datasets", id, "append"), {"name": name, **read_options}
        return self._connection.upload_file(Dataset, path, _to_file(table), query)

    def preview_upload(
        self, table: Uploadable, *, model: str | None = None, **read_options: Any
    ) -> Preview:
        """How `upload` would read `table`. Nothing is stored."""
        query = {"model": model, **read_options}
        return self._connection.upload_file(Preview, "/previews", _to_file(table), query)

    def preview(self, id: str) -> Preview:
        return self._connection.get(Preview, build_path("datasets", id, "preview"))

    def pivot(
        self,
        id: str,
        period: str | None = None,
        *,
        aggregate: Aggregate = "last",
        variables: Sequence[str] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """From a long table, a new dataset with a row per subject and `period`, such as `1d`."""
        body = {"period": period, "aggregate": aggregate, "variables": variables, "name": name}
        return self._connection.post_json(Dataset, build_path("datasets", id, "pivot"), body)

    def list(self, *, limit: int | None = None) -> Sequence[DatasetSummary]:
        return self._connection.fetch_pages(Page[DatasetSummary], "/datasets", limit)

    def get(self, id: str) -> Dataset:
        return self._connection.get(Dataset, build_path("datasets", id))

    def gaps(self, id: str) -> GapMap:
        return self._connection.get(GapMap, build_path("datasets", id, "gaps"))

    def delete(self, id: str, *, cascade: bool = False) -> DatasetDeletion:
        """Its imputations go too, and with `cascade` the versions that were trained on it."""
        response = self._connection.send("DELETE", build_path("datasets", id), {"cascade": cascade})
        return parse_response(DatasetDeletion, response)

    def plan_deletion(self, id: str, *, cascade: bool = False) -> DeletionEffects:
        """What `delete` would remove. Nothing changes."""
        path = build_path("datasets", id, "deletion")
        return parse_response(
            DeletionEffects, self._connection.send("GET", path, {"cascade": cascade})
        )


def _to_file(table: Uploadable) -> Path | bytes:
    if isinstance(table, str | PathLike):
        return Path(table)
    if isinstance(table, bytes):
        return table
    if is_frame(table):
        from kinfill.client.frames import SentFrame

        return SentFrame(table).to_parquet()
    return b"[%s]" % b",".join(map(encode_record, as_list(table)))
