"""`client.erasures`."""

from collections.abc import Iterable, Sequence

from kinfill.client.connection import Connection, build_path
from kinfill.client.resources.jobs import Jobs
from kinfill.schemas.base import Page
from kinfill.schemas.erasures import Erasure


class Erasures:
    def __init__(self, connection: Connection, jobs: Jobs):
        self._connection, self._jobs = connection, jobs

    def create(
        self, column: str, values: str | int | Iterable[str | int], *, wait: bool = True
    ) -> Erasure:
        """Remove the people with these identifiers from everything in the project, for good.

        Read the report's `unchecked` and `unmatched`: neither fails the job.
        """
        listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else values
        body = {"column": column, "values": [*listed]}
        erasure = self._connection.post_json(Erasure, "/erasures", body)
        if not wait:
            return erasure
        self._jobs.wait(erasure.job.id)
        return self.get(erasure.id)

    def list(self, *, limit: int | None = None) -> Sequence[Erasure]:
        return self._connection.fetch_pages(Page[Erasure], "/erasures", limit)

    def get(self, id: str) -> Erasure:
        return self._connection.get(Erasure, build_path("erasures", id))
