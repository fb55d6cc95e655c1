"""Admission control: reject requests beyond a capacity. Only the event loop may call it."""

from collections.abc import Iterator
from contextlib import contextmanager

from kinfill.errors import UnavailableError

_BYTES_PER_UNIT = 2 * 2**20


class Admission:
    """A project may use all of the capacity, and others are then still given their equal share."""

    def __init__(self, capacity: int):
        self._capacity = capacity
        self._reserved: dict[str, int] = {}  # units by project, without zeros

    @contextmanager
    def reserve_capacity(
        self, request_count: int = 1, body_bytes: int = 0, *, project: str
    ) -> Iterator[None]:
        """Reserve one unit for each request, and one for each `_BYTES_PER_UNIT` of its body."""
        required = request_count + body_bytes // _BYTES_PER_UNIT
        held = self._reserved.get(project, 0)
        if (
            required
            and held > 1  # a single request is admitted whatever its size
            and sum(self._reserved.values()) + required > self._capacity
            and held + required > self._capacity // len(self._reserved)
        ):
            raise UnavailableError("The service is overloaded.", code="overloaded")
        with self._add_units(project, required):
            yield

    @contextmanager
    def release_capacity(self, project: str) -> Iterator[None]:
        """Return the unit of an admitted request for as long as that request is idle."""
        with self._add_units(project, -1):
            yield

    @contextmanager
    def _add_units(self, project: str, unit_count: int) -> Iterator[None]:
        self._update_total(project, unit_count)
        try:
            yield
        finally:
            self._update_total(project, -unit_count)

    def _update_total(self, project: str, unit_count: int) -> None:
        if total := self._reserved.pop(project, 0) + unit_count:
            self._reserved[project] = total
