"""Each process's copy of the keys and model names, so that a request needs no database."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from kinfill.db.connection import Database, DatabaseUnavailableError
from kinfill.db.tables.access import KeyRow
from kinfill.db.tables.models import AliasRow, ModelRow, VersionRow
from kinfill.schemas.models import DEFAULT_ALIAS
from kinfill.services.request.access import Principal
from kinfill.settings import Settings

_REFRESH_TIMEOUT_SECONDS = 3
_FRESH_SECONDS = 1


class ServedVersion(NamedTuple):
    id: str
    label: str


class Snapshot(NamedTuple):
    revision: int | None
    principals: dict[bytes, Principal]  # by the key's digest
    versions: dict[tuple[str, str], ServedVersion]  # by project and model reference
    version_ids: dict[str, int]  # each with the generation of its model


class LookupCache:
    def __init__(self, settings: Settings):
        self.snapshot = Snapshot(None, {}, {}, {})
        self.trusted_until = -math.inf  # by time.monotonic
        self._grace = settings.database_grace_seconds
        # Its own thread and connections, so that busy routes cannot delay a revocation.
        self._database = Database(settings)
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="directory")
        self._next_read: asyncio.Future[None] | None = None
        self._next_has_begun = False

    async def refresh_snapshot(self) -> None:
        """Load all changes that were committed before this call. Callers share one read."""
        if self._next_read is None or self._next_has_begun:
            self._next_has_begun = False
            self._next_read = asyncio.get_running_loop().run_in_executor(
                self._reader, self._read_snapshot
            )
            self._next_read.add_done_callback(lambda read: read.cancelled() or read.exception())
        read = self._next_read
        await asyncio.wait([read], timeout=_REFRESH_TIMEOUT_SECONDS)
        if not read.done():
            raise DatabaseUnavailableError()
        read.result()

    async def require_database(self) -> None:
        """Fail fast instead of blocking a thread on an unresponsive database."""
        if time.monotonic() > self.trusted_until - self._grace + _FRESH_SECONDS:
            await self.refresh_snapshot()

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)
        self._database.close()

    def _read_snapshot(self) -> None:
        self._next_has_begun = True
        start_time = time.monotonic()
        revision = self._database.query_scalar("SELECT number FROM revision")
        if revision != self.snapshot.revision:
            with self._database.begin_read() as session:
                versions = _load_versions(session)
                ready = select(VersionRow.id, VersionRow.generation).where(VersionRow.ready)
                generations = {row.id: row.generation for row in session.execute(ready)}
                self.snapshot = Snapshot(revision, _load_principals(session), versions, generations)
        self.trusted_until = start_time + self._grace


def _load_principals(session: Session) -> dict[bytes, Principal]:
    return {
        key.digest: Principal(
            key_id=key.id,
            key_name=key.name,
            project=key.project_id,
            scope=key.scope,
            rate_limit=key.rate_limit,
            expires=key.expires_at.timestamp() if key.expires_at else math.inf,
        )
        for key in session.scalars(select(KeyRow).where(KeyRow.revoked_at.is_(None)))
    }


def _load_versions(session: Session) -> dict[tuple[str, str], ServedVersion]:
    ready = (
        select(ModelRow.project_id, ModelRow.name, VersionRow.id, VersionRow.number, AliasRow.name)
        .select_from(VersionRow)
        .join(VersionRow.model)
        .outerjoin(VersionRow.aliases)
        .where(VersionRow.ready)
    )
    versions = {}
    for project, name, version_id, number, alias in session.execute(ready):
        version = ServedVersion(version_id, f"{name}@{number}")
        versions[project, version.label] = version
        if alias:
            versions[project, f"{name}@{alias}"] = version
        if alias == DEFAULT_ALIAS:
            versions[project, name] = version
    return versions
