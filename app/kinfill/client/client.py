"""`kinfill.Client`."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, overload

import httpx

from kinfill.client.address import find_url
from kinfill.client.batching import RequestBatcher
from kinfill.client.connection import Connection
from kinfill.client.encoding import encode_record
from kinfill.client.resources.analyses import Analyses
from kinfill.client.resources.datasets import Datasets
from kinfill.client.resources.erasures import Erasures
from kinfill.client.resources.fhir import Fhir
from kinfill.client.resources.imputations import Imputations
from kinfill.client.resources.jobs import Jobs
from kinfill.client.resources.keys import Keys
from kinfill.client.resources.models import Models
from kinfill.client.resources.webhooks import Webhooks
from kinfill.client.tables import Frame, Record, Records, as_list, is_frame
from kinfill.client.warning_collector import WarningCollector
from kinfill.errors import InvalidInputError
from kinfill.results import PooledTerm, Result
from kinfill.schemas.analyses import PoolResponse
from kinfill.schemas.audit import AuditEvent
from kinfill.schemas.base import Page
from kinfill.schemas.impute import ImputeResponse
from kinfill.spec import MAX_DRAWS, Mode

Filled = dict[str, Any]


class Client:
    """A kinfill service. Threads may share one client.

    `url` defaults to KINFILL_URL, or else to the local service, and `key` to KINFILL_KEY. Without
    either key, the local service gets its own first key. `data_dir` names a service's data
    directory, to send the first key in it to any `url`.

    `timeout` bounds each wait for the network, in seconds. A request that meets an outage or a
    rate limit is tried again for up to `retry_seconds`, and never takes effect twice.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        data_dir: str | PathLike[str] | None = None,
        timeout: float | None = 600,
        retry_seconds: float = 120,
        transport: httpx.BaseTransport | None = None,
    ):
        directory = None if data_dir is None else Path(data_dir)
        connection = Connection(find_url(url), key, directory, timeout, retry_seconds, transport)
        self._connection = connection
        self.jobs = Jobs(connection)
        self.datasets = Datasets(connection)
        self.models = Models(connection, self.jobs)
        self.imputations = Imputations(connection, self.jobs)
        self.analyses = Analyses(connection, self.jobs)
        self.erasures = Erasures(connection, self.jobs)
        self.webhooks = Webhooks(connection)
        self.fhir = Fhir(connection)
        self.keys = Keys(connection)

    def __repr__(self) -> str:
        return f"Client({str(self._connection.url)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def impute(
        self,
        model: str,
        records: Records,
        *,
        history: Records = (),
        mode: Mode = "draw",
        draws: int = 1,
        seed: int | None = None,
        explain: bool = False,
        reveal_donors: bool = False,
    ) -> ImputeResponse:
        """The full response of `POST /impute`, for any number of records.

        `history` holds more rows of the records' subjects, which are used but not filled.
        """
        options = {"mode": mode, "draws": draws, "explain": explain, "reveal_donors": reveal_donors}
        batcher = RequestBatcher(
            self._connection, self.models.version, model, seed, options, _encode_records(history)
        )
        results = list(batcher.iter_results(_encode_records(records)))
        assert batcher.seed is not None
        return ImputeResponse.model_construct(
            model=batcher.model, seed=batcher.seed, results=results
        )

    @overload
    def fill(
        self, model: str, table: Record, *, mode: Mode = ..., seed: int | None = ...
    ) -> Filled: ...
    @overload
    def fill(
        self, model: str, table: Sequence[Record], *, mode: Mode = ..., seed: int | None = ...
    ) -> list[Filled]: ...
    @overload
    def fill[SameFrame: Frame](
        self, model: str, table: SameFrame, *, mode: Mode = ..., seed: int | None = ...
    ) -> SameFrame: ...
    def fill(self, model: str, table: Any, *, mode: Mode = "draw", seed: int | None = None) -> Any:
        """A filled copy of a record, a list of records, or a frame with its dtypes and index.

        Gaps that stay empty, and the service's warnings, come as one `ImputationWarning`.
        """
        return self._impute_copies(model, table, mode, 1, seed)[0]

    @overload
    def draws(
        self, model: str, table: Record, draws: int, *, seed: int | None = ...
    ) -> list[Filled]: ...
    @overload
    def draws(
        self, model: str, table: Sequence[Record], draws: int, *, seed: int | None = ...
    ) -> list[list[Filled]]: ...
    @overload
    def draws[SameFrame: Frame](
        self, model: str, table: SameFrame, draws: int, *, seed: int | None = ...
    ) -> list[SameFrame]: ...
    def draws(self, model: str, table: Any, draws: int, *, seed: int | None = None) -> list[Any]:
        """That many copies, each filled as `fill` does it, for multiple imputation."""
        if not 1 <= draws <= MAX_DRAWS:
            raise InvalidInputError(f"`draws` must be from 1 to {MAX_DRAWS}.")
        return self._impute_copies(model, table, "draw", draws, seed)

    def pool(
        self,
        estimates: Sequence[Mapping[str, float]],
        variances: Sequence[Mapping[str, float]],
        *,
        df_complete: float | None = None,
    ) -> dict[str, PooledTerm]:
        """Rubin's rules, over each completed table's estimates and squared standard errors."""
        body = {"estimates": estimates, "variances": variances, "df_complete": df_complete}
        return self._connection.post_json(PoolResponse, "/pool", body).terms

    def audit(self, *, action: str | None = None, limit: int | None = 100) -> Sequence[AuditEvent]:
        return self._connection.fetch_pages(Page[AuditEvent], "/audit", limit, action=action)

    def metrics(self) -> str:
        """In Prometheus' text format."""
        return self._connection.send("GET", "/metrics").text

    def is_live(self) -> bool:
        return self._connection.is_available("/health/live")

    def is_ready(self) -> bool:
        return self._connection.is_available("/health/ready")

    def _impute_copies(
        self, model: str, table: Any, mode: Mode, draws: int, seed: int | None
    ) -> list[Any]:
        options = {"mode": mode, "draws": draws}
        batcher = RequestBatcher(self._connection, self.models.version, model, seed, options)
        collector = WarningCollector()
        copies: list[Any]
        if is_frame(table):
            from kinfill.client.frames import SentFrame

            frame = SentFrame(table)
            results = collector.collect_warnings(
                batcher.iter_results(frame.iter_records()), set(frame.names)
            )
            copies = frame.build_copies(results, draws)
        else:
            records = list(as_list(table))
            record_results = list(
                collector.collect_warnings(batcher.iter_results(map(encode_record, records)), None)
            )
            pairs = list(zip(records, record_results, strict=True))
            copies = [[_merge_result(*pair, draw) for pair in pairs] for draw in range(draws)]
            copies = [copy[0] for copy in copies] if isinstance(table, Mapping) else copies
        collector.emit_warning(stacklevel=3)
        return copies


def _encode_records(records: Records) -> Iterable[bytes]:
    if is_frame(records):
        from kinfill.client.frames import SentFrame

        return SentFrame(records).iter_records()
    return map(encode_record, as_list(records))


def _merge_result(record: Record, result: Result, draw: int) -> Filled:
    """Built on the caller's own values, so that a date stays a date."""
    missing_names = [*result["imputed"], *result["unfilled"]]
    if "draws" in result:
        return {**record, **dict.fromkeys(missing_names), **result["draws"][draw]}
    return {**record, **{name: result["record"][name] for name in missing_names}}
