"""The state of one API process, from startup to shutdown."""

import asyncio
import gc
import logging
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from kinfill.db.connection import Database, DatabaseUnavailableError
from kinfill.db.migrate import migrate_database
from kinfill.errors import UnauthorizedError, UnavailableError
from kinfill.services.jobs.queue import JobQueue
from kinfill.services.jobs.watcher import JobWatcher
from kinfill.services.request.access import Principal, hash_key
from kinfill.services.request.telemetry import TelemetryBuffer
from kinfill.services.runtime.bootstrap_key import install_bootstrap_key
from kinfill.services.runtime.retention import delete_expired_rows
from kinfill.services.serving.admission import Admission
from kinfill.services.serving.impute import RecordImputer
from kinfill.services.serving.lookup_cache import LookupCache
from kinfill.services.serving.model_cache import ModelCache
from kinfill.services.serving.rate_limits import RateLimits
from kinfill.services.system.file_process_pool import FileProcessPool
from kinfill.services.system.kernels import warm_serving
from kinfill.services.system.temp_directory import remove_orphans
from kinfill.services.tasks.job_kinds import KINDS
from kinfill.services.webhooks.dispatcher import WebhookDispatcher
from kinfill.settings import Settings

# The longest that another thread keeps the event loop waiting for the GIL. The default is 5 ms.
_SWITCH_SECONDS = 0.00005
_LAST_FLUSH_SECONDS = 5
_TRAFFIC_SECONDS = 5  # binning delays requests for a few milliseconds, however few the records

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, settings: Settings):
        self.settings = settings
        self.database = Database(settings)
        self.queue = JobQueue(settings, KINDS)
        self.job_watcher = JobWatcher(self.database)
        self.lookup_cache = LookupCache(settings)
        self.telemetry = TelemetryBuffer(self.database)
        self.admission = Admission(settings.max_waiting_requests)
        self.cache = ModelCache(self.database, settings.model_cache_bytes)
        self.file_pool = FileProcessPool()
        self.imputer = RecordImputer(
            self.database, self.lookup_cache, self.cache, self.telemetry, self.admission
        )
        self.is_warm = False
        self._migrated = False
        self._sync_count = 0
        self._webhooks = WebhookDispatcher(settings, self.database)
        self._rate_limits = RateLimits(self.telemetry)

    def require_ready(self) -> None:
        if not (self._migrated and self.is_warm):
            raise UnavailableError("The service is starting.", code="starting", retry_after=2)
        if time.monotonic() > self.lookup_cache.trusted_until:
            raise DatabaseUnavailableError()

    async def authenticate_key(self, secret: bytes) -> Principal:
        """Return the principal for `secret`. A cached key needs no database query."""
        digest, lookup_cache = hash_key(secret), self.lookup_cache
        principal = lookup_cache.snapshot.principals.get(digest)
        if principal is None or time.monotonic() > lookup_cache.trusted_until:
            if not self._migrated:
                self.require_ready()
            await lookup_cache.refresh_snapshot()
            principal = lookup_cache.snapshot.principals.get(digest)
        if principal is None or time.time() >= principal.expires:
            raise UnauthorizedError("The API key is unknown, revoked or expired.")
        return principal

    def charge_rate_limit(self, principal: Principal) -> None:
        if principal.rate_limit:
            self._rate_limits.admit_request(principal, principal.rate_limit)

    async def refresh_caches(self) -> None:
        """Reload the caches now. If the database is unavailable, the next poll does it."""
        with suppress(DatabaseUnavailableError):
            await self._poll_changes()

    @asynccontextmanager
    async def run_lifespan(self) -> AsyncIterator[None]:
        sys.setswitchinterval(_SWITCH_SECONDS)
        # The default has six threads on two cores, which a slow database would exhaust.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
        await self.refresh_caches()
        threading.Thread(target=self._warm_up, name="warm-up", daemon=True).start()
        periodic_tasks = [
            asyncio.create_task(_run_periodically(self._poll_changes, 0.25)),
            asyncio.create_task(_run_periodically(self._sync_counters, 1)),
            asyncio.create_task(_run_periodically(self._deliver_webhooks, 0.5)),
            asyncio.create_task(_run_periodically(self._run_cleanup, 15)),
        ]
        try:
            yield
        finally:
            try:
                await asyncio.wait_for(self.telemetry.flush(), _LAST_FLUSH_SECONDS)
            except DatabaseUnavailableError, TimeoutError:
                log.error("The last audit events and counts could not be stored.")
            for periodic_task in periodic_tasks:
                periodic_task.cancel()
            await self._webhooks.close()
            self.file_pool.stop_idle_workers(0)
            for resource in (self.imputer, self.lookup_cache, self.queue, self.database):
                resource.close()

    async def _poll_changes(self) -> None:
        if not self._migrated:
            await asyncio.to_thread(migrate_database, self.database)
            await asyncio.to_thread(install_bootstrap_key, self.settings, self.database)
            self._migrated = True
        await self.lookup_cache.refresh_snapshot()
        self.cache.retain_versions(self.lookup_cache.snapshot.version_ids)

    async def _sync_counters(self) -> None:
        if self._migrated:
            self._sync_count += 1
            await self.telemetry.flush(with_traffic=self._sync_count % _TRAFFIC_SECONDS == 0)
            await self._rate_limits.sync_usage(self.lookup_cache.snapshot.principals.values())

    async def _deliver_webhooks(self) -> None:
        if self._migrated:
            await self._webhooks.start_senders()

    async def _run_cleanup(self) -> None:
        self.file_pool.stop_idle_workers()
        await asyncio.to_thread(remove_orphans)
        if self._migrated:
            await asyncio.to_thread(delete_expired_rows, self.settings, self.database)

    def _warm_up(self) -> None:
        warm_serving()
        gc.freeze()  # a full collection would otherwise walk every library's objects
        self.is_warm = True


async def _run_periodically(periodic_task: Callable[[], Awaitable[None]], seconds: float) -> None:
    failing = False
    while True:
        try:
            await periodic_task()
            failing = False
        except Exception:
            if not failing:
                log.warning("A background task is failing.", exc_info=True)
            failing = True
        await asyncio.sleep(seconds)
