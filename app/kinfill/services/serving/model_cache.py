"""Models in memory, bounded in bytes. Only the event loop may access the cache."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Mapping

from sqlalchemy import select

from kinfill.db.connection import Database
from kinfill.db.tables.models import VersionRow
from kinfill.engine.model.model import Model
from kinfill.services.storage.model_store import read_model


class ModelCache:
    def __init__(self, database: Database, max_bytes: int):
        self._database = database
        self._max_bytes = max_bytes
        self._models: OrderedDict[str, Model] = OrderedDict()  # least recently used first
        self._generations: dict[str, int] = {}
        self._loading: dict[str, asyncio.Task[Model]] = {}

    def get(self, version_id: str) -> Model | None:
        model = self._models.get(version_id)
        if model is not None:
            self._models.move_to_end(version_id)
        return model

    async def load_model(self, version_id: str) -> Model:
        """Read a model from the database. Concurrent callers share one read."""
        if version_id not in self._loading:
            self._loading[version_id] = asyncio.create_task(self._load_and_evict(version_id))
        return await asyncio.shield(self._loading[version_id])

    def retain_versions(self, generations: Mapping[str, int]) -> None:
        """Evict each model whose version was deleted, or has a later generation."""
        for version_id, generation in list(self._generations.items()):
            if generation < generations.get(version_id, math.inf):
                del self._generations[version_id]
                self._models.pop(version_id, None)

    async def _load_and_evict(self, version_id: str) -> Model:
        try:
            generation, model = await asyncio.to_thread(self._read_version, version_id)
            await asyncio.to_thread(lambda: model.disclosure)  # sorts the donors, off the loop
        finally:
            del self._loading[version_id]
        free_bytes = (
            self._max_bytes - model.nbytes - sum(cached.nbytes for cached in self._models.values())
        )
        while free_bytes < 0 and self._models:
            free_bytes += self._models.popitem(last=False)[1].nbytes
        self._models[version_id], self._generations[version_id] = model, generation
        return model

    def _read_version(self, version_id: str) -> tuple[int, Model]:
        """The generation is read first, so that it is never later than the model's."""
        with self._database.begin_read() as session:
            generation = session.scalar(select(VersionRow.generation).filter_by(id=version_id))
        return generation or 0, read_model(self._database, version_id)
