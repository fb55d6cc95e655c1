"""Draws candidate values from the imputation model, with the outcome hidden from it."""

from collections.abc import Callable, Collection
from itertools import product
from typing import NamedTuple

import numpy as np

from kinfill.cores import open_parallel_map
from kinfill.engine.analysis.compatible.tails import TAIL_FRACTION, build_tail_model
from kinfill.engine.analysis.design import Design
from kinfill.engine.analysis.plan import Values
from kinfill.engine.core.arrays import Array
from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.frames import encode_frame
from kinfill.engine.encoding.policy import Encoded
from kinfill.engine.imputation.filling import fill_encoded
from kinfill.engine.imputation.partitioning import partition_groups
from kinfill.engine.model.model import Model
from kinfill.spec import MAX_SEED

CHUNK_CELLS = 100_000  # rows times columns times draws


class Imputer(NamedTuple):
    model: Model
    seed: int
    threads: int = 1
    progress: Callable[[float], None] = lambda _: None
    """Takes a fraction. It may raise, to cancel."""
    draw_count: int = 1
    """The number of stored draws, which only scales `progress`."""

    def check_canceled(self) -> None:
        self.progress(0.0)


class CandidateSource:
    """Fills the table with the columns `hidden` missing.

    With `draws_hidden` they are drawn too, and the covariates given those draws. That costs more,
    but only the covariates' distribution given the outcome is free of selection on the outcome.
    """

    def __init__(
        self, imputer: Imputer, design: Design, hidden: Collection[str], *, draws_hidden: bool
    ) -> None:
        schema, reader = imputer.model.schema, design.reader
        self._imputer, self._clusters = imputer, reader.read_units(design.plan.cluster)
        self._tail_model = build_tail_model(imputer.model)
        encoded = encode_frame(schema, reader.frame, None).encoded
        is_hidden = np.array([field.modelled and field.name in hidden for field in schema.read])
        self._encoded = self._hide_columns(encoded, is_hidden)
        # Without its class, a row would have no donors.
        if not draws_hidden and not is_hidden[schema.exact].any():
            self._encoded.impute_mask[:, is_hidden] = False

    def draw_values(
        self,
        rows: Array,
        names: Collection[str],
        rng: np.random.Generator,
        *,
        draw_count: int,
        repeat_count: int = 1,
        redrawn: Collection[str] = (),
    ) -> Values:
        """For each of `names`, (draw_count * repeat_count, len(rows)) float64.

        The observed cells of the columns `redrawn` are drawn too. Each draw number has its own
        parameters, so two calls draw from one distribution only with the same `draw_count`.
        """
        model = self._imputer.model
        encoded = self._hide_columns(self._encoded, np.isin(model.schema.names, list(redrawn)))
        is_requested = np.zeros(len(encoded.values), bool)
        is_requested[rows] = True
        encoded.impute_mask[~is_requested] = False
        columns = {
            name: model.schema.indices[name] for name in names if name in model.schema.indices
        }
        drawn = {name: np.full((repeat_count, draw_count, len(rows)), np.nan) for name in names}

        def fill_chunk(task: tuple[Array, int], chunk_rng: np.random.Generator) -> None:
            chunk, repeat = task
            filled = self._fill_rows(encoded, chunk, draw_count, chunk_rng)[is_requested[chunk]]
            positions = np.searchsorted(rows, chunk[is_requested[chunk]])
            for name, column in columns.items():
                drawn[name][repeat][:, positions] = filled[:, :, column].T

        tasks = list(product(self._partition_rows(rows, draw_count), range(repeat_count)))
        with open_parallel_map(self._imputer.threads) as parallel_map:
            for _ in parallel_map(fill_chunk, tasks, rng.spawn(len(tasks))):
                self._imputer.check_canceled()
        return {name: values.reshape(-1, len(rows)) for name, values in drawn.items()}

    def _fill_rows(
        self, encoded: Encoded, rows: Array, draw_count: int, rng: np.random.Generator
    ) -> Array:
        """(len(rows), draw_count, column_count). The tail model replaces some of the draws."""
        options = FillOptions(int(rng.integers(MAX_SEED)), draws=draw_count)
        filled = fill_encoded(self._imputer.model, encoded.select_rows(rows), options).values
        filled = filled.reshape(len(rows), draw_count, -1)
        clusters = np.unique(self._clusters[rows], return_inverse=True)[1]
        replaced_draw = (rng.random(len(rows)) / TAIL_FRACTION).astype(int)[clusters]
        if self._tail_model and (is_replaced := replaced_draw < draw_count).any():
            selected = encoded.select_rows(rows[is_replaced])
            tail = fill_encoded(self._tail_model, selected, options._replace(draws=1))
            filled[is_replaced, replaced_draw[is_replaced]] = tail.values
        return filled

    def _hide_columns(self, encoded: Encoded, is_hidden: Array) -> Encoded:
        return encoded._replace(
            values=np.where(is_hidden, np.nan, encoded.values),
            impute_mask=encoded.impute_mask
            | (is_hidden & self._imputer.model.schema.fillable_mask),
        )

    def _partition_rows(self, rows: Array, draw_count: int) -> list[Array]:
        """A cluster's other rows inform the draws, so they go along in the same chunk."""
        clusters = self._clusters
        context = np.flatnonzero(np.isin(clusters, clusters[rows]))
        max_rows = max(CHUNK_CELLS // (self._encoded.values.shape[1] * draw_count), 1)
        return [context[part] for part in partition_groups(clusters[context] * 1.0, max_rows)]
