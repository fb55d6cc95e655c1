"""`client.fhir`."""

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

from kinfill.client.connection import Connection, build_unexpected_error
from kinfill.client.encoding import to_json
from kinfill.spec import Mode


class Fhir:
    def __init__(self, connection: Connection):
        self._connection = connection

    def impute(
        self,
        model: str,
        bundle: Mapping[str, Any] | str | PathLike[str] | bytes,
        *,
        codes: str | Sequence[str] = (),
        at: str | date | None = None,
        mode: Mode = "best",
        seed: int | None = None,
    ) -> dict[str, Any]:
        """A Bundle of new Observations and their Provenance, for a Bundle, its path or its bytes.

        Each of `codes` is estimated for each patient at `at`, by default the patient's latest
        time. With no `codes`, the Observations whose value is absent are estimated.
        """
        if isinstance(bundle, str | PathLike):
            bundle = Path(bundle).read_bytes()
        query = {
            "model": model,
            "code": [codes] if isinstance(codes, str) else list(codes),
            "at": at.isoformat() if isinstance(at, date) else at,
            "mode": mode,
            "seed": seed,
        }
        content = bundle if isinstance(bundle, bytes) else to_json(bundle)
        response = self._connection.send("POST", "/fhir/$impute", query, content)
        try:
            estimates: dict[str, Any] = response.json()
        except ValueError:
            raise build_unexpected_error(response) from None
        return estimates
