"""Serve `/impute`. With its model in memory, a small request never leaves the event loop."""

import asyncio
import math
import time
from typing import Any, NamedTuple

import msgspec

from kinfill.db.connection import Database
from kinfill.engine.core.options import ColdPatternError, FillOptions
from kinfill.engine.encoding.positions import is_one_group
from kinfill.engine.imputation.records import RecordResults, fill_records
from kinfill.engine.model.model import Model
from kinfill.errors import ForbiddenError, LimitExceededError
from kinfill.results import Result
from kinfill.schemas.impute import MAX_RECORDS, ImputeRequest, build_record_limit_error
from kinfill.services.long.records import fill_long_records
from kinfill.services.request.access import Principal
from kinfill.services.request.audit import encode_event
from kinfill.services.request.seeds import new_seed
from kinfill.services.request.telemetry import TelemetryBuffer
from kinfill.services.serving.admission import Admission
from kinfill.services.serving.coalescing import Coalescer
from kinfill.services.serving.fair_executor import FairExecutor
from kinfill.services.serving.lookup_cache import LookupCache, ServedVersion
from kinfill.services.serving.model_cache import ModelCache
from kinfill.services.storage.versions import get_ready_version
from kinfill.spec import DEFAULT_DONOR_SHARE, Mode

# Records times draws times the model's columns.
LOOP_CELLS = 300
MAX_CELLS = 20_000_000
_BUSY_SECONDS = 0.01
_HISTORY_CELLS_PER_CELL = 10  # reading this many takes about the time of filling one
_EXPLANATION_CELLS = 10  # an explanation counts as this many draws

_encode = msgspec.json.Encoder().encode


class _GroupKey(NamedTuple):
    """What concurrent requests of one record must share to be filled in one call."""

    project: str
    version: ServedVersion
    model: Model
    mode: Mode
    draws: int
    restricted: bool


class RecordImputer:
    def __init__(
        self,
        database: Database,
        lookup_cache: LookupCache,
        cache: ModelCache,
        telemetry: TelemetryBuffer,
        admission: Admission,
    ):
        self._database = database
        self._lookup_cache = lookup_cache
        self._cache = cache
        self._telemetry = telemetry
        self._admission = admission
        self.threads = FairExecutor()
        self._coalescer = Coalescer(self._fill_group)
        self._last_response_time = -math.inf

    async def impute_records(
        self, principal: Principal, request_id: str, request: ImputeRequest
    ) -> bytes:
        """An `ImputeResponse` as JSON."""
        if request.reveal_donors:
            principal.require_scope("train")

        version, model = await self.load_model(principal, request.model)
        seed = new_seed() if request.seed is None else request.seed
        per_cell = request.draws + _EXPLANATION_CELLS * request.explain
        per_cell += model.spec.k_max * request.reveal_donors
        cell_count = len(request.records) * len(model.summary) * per_cell
        history_cell_count = len(request.history or ()) * len(model.summary) * per_cell
        if len(request.records) > MAX_RECORDS and not await self.threads.run_call(
            principal.project, is_one_group, model.schema, request.records
        ):
            raise build_record_limit_error()
        if cell_count + history_cell_count > MAX_CELLS:
            raise LimitExceededError(
                f"Records (with history) times draws times columns may be at most {MAX_CELLS:,}. "
                "Send fewer records, or fill the whole table with POST /imputations."
            )
        filled, restricted = None, not principal.has_scope("train")
        if cell_count + history_cell_count // _HISTORY_CELLS_PER_CELL <= LOOP_CELLS:
            if not _is_plain(request, model):
                # Yielding before and after lets concurrent requests run each stage in a row,
                # while its code and data are in the processor's caches.
                await asyncio.sleep(0)
            elif result := await self._coalescer.submit_item(
                _GroupKey(
                    principal.project, version, model, request.mode, request.draws, restricted
                ),
                (request.records[0], seed),
            ):
                self._record_event(principal, request_id, version, seed, [result])
                return _encode({"model": version.label, "seed": seed, "results": [result]})
            try:  # noqa: SIM105 (contextlib.suppress costs a microsecond)
                filled = _fill_and_encode(version, model, request, seed, restricted, False)
            except ColdPatternError:
                pass
            await asyncio.sleep(0)
        if filled is None:
            with self._admission.reserve_capacity(project=principal.project):
                filled = await self.threads.run_call(
                    principal.project,
                    _fill_and_encode,
                    version,
                    model,
                    request,
                    seed,
                    restricted,
                    True,
                )
        output, body = filled
        if model.spec.max_donor_share > DEFAULT_DONOR_SHARE and restricted:
            _check_donor_share(model, output)
        self._record_event(principal, request_id, version, seed, output.results)
        self._record_usage(principal.project, version, model, output)
        return body

    async def load_model(self, principal: Principal, reference: str) -> tuple[ServedVersion, Model]:
        """A cached model is returned without yielding to the event loop."""
        version = self._lookup_cache.snapshot.versions.get((principal.project, reference))
        if version and (model := self._cache.get(version.id)):
            self._telemetry.counts["model_cache_hits", principal.project, "", ""] += 1
            return version, model
        self._telemetry.counts["model_cache_misses", principal.project, "", ""] += 1
        with self._admission.reserve_capacity(project=principal.project):
            await self._lookup_cache.require_database()
            version = version or await asyncio.to_thread(self._look_up, principal, reference)
            return version, self._cache.get(version.id) or await self._cache.load_model(version.id)

    def is_busy(self) -> bool:
        return time.monotonic() - self._last_response_time < _BUSY_SECONDS

    def close(self) -> None:
        self.threads.close()

    def _look_up(self, principal: Principal, reference: str) -> ServedVersion:
        with self._database.begin_read() as session:
            row = get_ready_version(session, principal.project, reference)
            return ServedVersion(row.id, row.label)

    def _fill_group(self, key: _GroupKey, items: list[tuple[dict[str, Any], int]]) -> list[Result]:
        records, seeds = zip(*items, strict=True)
        options = FillOptions(0, key.mode, key.draws, may_build=False, restricted=key.restricted)
        output = fill_records(key.model, records, options, [0] * len(items), seeds=seeds)
        self._record_usage(key.project, key.version, key.model, output)
        return output.results

    def _record_event(
        self,
        principal: Principal,
        request_id: str,
        version: ServedVersion,
        seed: int,
        results: list[Result],
    ) -> None:
        if len(results) == 1:
            fields = results[0]["imputed"]
        else:
            fields = sorted(set().union(*(result["imputed"] for result in results)))
        self._telemetry.record_event(
            principal.project,
            encode_event(
                principal, request_id, "impute", None, version.label, seed, len(results), fields
            ),
        )

    def _record_usage(
        self, project: str, version: ServedVersion, model: Model, output: RecordResults
    ) -> None:
        self._telemetry.record_traffic(version.id, model, output.batch)
        self._last_response_time, counts = time.monotonic(), self._telemetry.counts
        counts["records", project, version.id, ""] += len(output.results)
        counts["cells", project, version.id, ""] += output.cells
        counts["gaps", project, version.id, ""] += output.missing_count
        counts["unseen_levels", project, version.id, ""] += output.unseen
        counts["out_of_range", project, version.id, ""] += output.out_of_range


def _is_plain(request: ImputeRequest, model: Model) -> bool:
    """Whether it is one record, whose result cannot depend on the records filled with it."""
    has_options = request.explain or request.reveal_donors or request.fingerprints
    return (
        len(request.records) == 1
        and not (has_options or request.history or request.occurrences is not None)
        and model.long is None
        and model.schema.group_field is None
        and model.spec.max_donor_share <= DEFAULT_DONOR_SHARE
    )


def _fill_and_encode(
    version: ServedVersion,
    model: Model,
    request: ImputeRequest,
    seed: int,
    restricted: bool,
    in_thread: bool,
) -> tuple[RecordResults, bytes]:
    reveal = request.reveal_donors
    options = FillOptions(
        seed=seed,
        mode=request.mode,
        draws=request.draws,
        explain=request.explain or reveal,
        reveal_donors=reveal,
        may_build=in_thread,
        restricted=restricted,
    )
    fill = fill_records if model.long is None else fill_long_records
    output = fill(model, request.records, options, request.occurrences, request.history or ())
    # One call to the encoder would hold the GIL for the whole of a large response.
    results = [msgspec.Raw(_encode(r)) for r in output.results] if in_thread else output.results
    body = {"model": version.label, "seed": seed, "results": results}
    if request.fingerprints:
        body["fingerprints"] = [f"{key:016x}" for key in output.content.tolist()]
    return output, _encode(body)


def _check_donor_share(model: Model, output: RecordResults) -> None:
    column_count = sum(field.role in ("impute", "predictor") for field in model.summary)
    for row, result in enumerate(output.results):
        names = set(result["imputed"]).union(*result.get("draws", ()))
        if 2 * len(names) > column_count:
            detail = (
                "This model lets one donor give more than half of a row, so filling more than "
                "half of a record needs the scope `train`."
            )
            raise ForbiddenError.at(["records", row], detail, code="donor_share")
