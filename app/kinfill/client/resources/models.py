"""`client.models`. A `reference` is `liver`, `liver@3` or `liver@staging`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import RootModel

from kinfill.client.connection import Connection, build_path, parse_response
from kinfill.client.encoding import to_json
from kinfill.client.resources.jobs import Jobs
from kinfill.formats.writers.destination import open_atomic_output
from kinfill.results import Report
from kinfill.schemas.base import Page
from kinfill.schemas.deletions import DeletionEffects
from kinfill.schemas.drift import DEFAULT_TRAFFIC_HOURS, TrafficDrift
from kinfill.schemas.models import (
    DEFAULT_ALIAS,
    Alias,
    NamedModel,
    Training,
    Version,
    VersionSummary,
)
from kinfill.schemas.specs import SpecCheck
from kinfill.spec import ColumnRule, MethodName


class Models:
    def __init__(self, connection: Connection, jobs: Jobs):
        self._connection, self._jobs = connection, jobs

    def train(
        self,
        name: str,
        dataset: str,
        *,
        method: MethodName | None = None,
        columns: Mapping[str, ColumnRule | Mapping[str, Any]] | None = None,
        disabled_rules: Sequence[str] | None = None,
        spec_from: str | None = None,
        promote: bool = False,
        wait: bool = True,
        **spec: Any,
    ) -> Training:
        """Train the next version of `name`. `spec` holds the other fields of `ModelSpec`.

        `disabled_rules` takes the ids in a report's `discovered_rules`, or their kinds.
        `spec_from` names a version whose spec applies wherever this call gives none.
        """
        body = {"name": name, "dataset": dataset, "method": method, "columns": columns, **spec}
        body |= {"disabled_rules": disabled_rules, "spec_from": spec_from, "promote": promote}
        training = self._connection.post_json(Training, "/models", body)
        if not wait:
            return training
        return training.model_copy(update={"job": self._jobs.wait(training.job.id)})

    def check(self, dataset: str, **spec: Any) -> SpecCheck:
        """Find the errors that training on `dataset` would meet. Takes `ModelSpec`'s fields."""
        return self._connection.post_json(SpecCheck, build_path("datasets", dataset, "check"), spec)

    def list(self, *, limit: int | None = None) -> Sequence[NamedModel]:
        return self._connection.fetch_pages(Page[NamedModel], "/models", limit)

    def get(self, name: str) -> NamedModel:
        return self._connection.get(NamedModel, build_path("models", name))

    def delete(self, name: str) -> None:
        """Every version goes, with the imputations and analyses that were made from it."""
        self._connection.delete(build_path("models", name))

    def plan_deletion(self, reference: str) -> DeletionEffects:
        """What deleting a version, or with a bare name the model, would remove."""
        is_version = "@" in reference
        path = _build_version_path(reference) if is_version else build_path("models", reference)
        return self._connection.get(DeletionEffects, f"{path}/deletion")

    def versions(self, name: str, *, limit: int | None = None) -> Sequence[VersionSummary]:
        path = build_path("models", name, "versions")
        return self._connection.fetch_pages(Page[VersionSummary], path, limit)

    def version(self, reference: str) -> Version:
        return self._connection.get(Version, _build_version_path(reference))

    def report(self, reference: str) -> Report:
        return self._connection.get(Report, f"{_build_version_path(reference)}/report")

    def record_schema(self, reference: str) -> dict[str, Any]:
        """The JSON Schema of a record that the version takes and returns."""
        path = f"{_build_version_path(reference)}/schema"
        return self._connection.get(RootModel[dict[str, Any]], path).root

    def drift(self, reference: str, *, hours: int = DEFAULT_TRAFFIC_HOURS) -> TrafficDrift:
        """Compare the records that `/impute` got in the last `hours` with the training data."""
        path = f"{_build_version_path(reference)}/drift"
        return parse_response(TrafficDrift, self._connection.send("GET", path, {"hours": hours}))

    def delete_version(self, reference: str) -> None:
        self._connection.delete(_build_version_path(reference))

    def export_version(self, reference: str, path: str | PathLike[str]) -> None:
        """The file holds the donors' values: guard it as you do the dataset."""
        with open_atomic_output(Path(path)) as sink:
            self._connection.download_file(f"{_build_version_path(reference)}/export", sink)

    def import_version(
        self, name: str, path: str | PathLike[str], *, promote: bool = False
    ) -> Version:
        target = build_path("models", name, "import")
        return self._connection.upload_file(Version, target, Path(path), {"promote": promote})

    def set_alias(self, name: str, alias: str, version: int) -> Alias:
        """Setting the alias `default` promotes a version."""
        path, body = build_path("models", name, "aliases", alias), to_json({"version": version})
        return parse_response(Alias, self._connection.send("PUT", path, content=body))

    def delete_alias(self, name: str, alias: str) -> None:
        self._connection.delete(build_path("models", name, "aliases", alias))


def _build_version_path(reference: str) -> str:
    name, separator, tag = reference.partition("@")
    return build_path("models", name, "versions", tag if separator else DEFAULT_ALIAS)
