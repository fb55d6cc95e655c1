"""Chooses, for each incomplete unit, one of its candidates by the outcome's likelihood."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from kinfill.engine.analysis.compatible.candidates import CandidateSource, Imputer
from kinfill.engine.analysis.compatible.counts import choose_counts
from kinfill.engine.analysis.compatible.rejection import draw_accepted_candidates
from kinfill.engine.analysis.compatible.scope import Scope, find_linked_columns
from kinfill.engine.analysis.compatible.selection import is_selected_on_outcome
from kinfill.engine.analysis.compatible.tilting import Tilt
from kinfill.engine.analysis.design import Design
from kinfill.engine.analysis.families.base import build_summation
from kinfill.engine.analysis.plan import Values, raise_analysis_error
from kinfill.engine.analysis.predictors import Feature, encode_features, fit_features
from kinfill.engine.core.arrays import Array

CHUNK_ROWS = 50_000
MAX_CANDIDATE_VALUES = 200_000_000
MAX_TERM_SCORE = 4.0  # standard deviations
INVALID_LOG_WEIGHT = -1e30


class CovariateSampler:
    def __init__(
        self,
        imputer: Imputer,
        design: Design,
        scope: Scope,
        first: Values,
        auxiliary: list[Feature],
        weights: Array,
        compute_log_likelihood: Callable[[Values, Array], Array],
        acceptance_floors: tuple[float, ...],
        rng: np.random.Generator,
    ) -> None:
        """`compute_log_likelihood(values, rows)`: of the outcome, relative to its maximum."""
        self._design, self.rows = design, scope.covariate_rows
        self._acceptance_floors = acceptance_floors
        reader, rows = design.reader, self.rows
        missing = {
            name: mask
            for name, values in reader.values.items()
            if name not in scope.hidden and (mask := np.isnan(values[rows])).any()
        }
        self._missing = missing
        self._draw_count, self.count = choose_counts(missing, scope.covariates, reader.row_count)
        width = len(missing) + len(design.names) + len(auxiliary)
        if self.count * len(rows) * width > MAX_CANDIDATE_VALUES:
            raise_analysis_error(
                f"Compatible draws allow {MAX_CANDIDATE_VALUES // self.count:,} incomplete rows "
                "times columns. Use fewer terms, or set `compatible` to false.",
                "compatible",
            )
        self._units = np.unique(scope.units[rows], return_inverse=True)[1]
        self._summation = build_summation(self._units)
        redrawn = _find_redrawn_columns(design, scope, first)
        others = fit_features(map(design.plan.fields.__getitem__, design.plan.covariates), first)
        context = encode_features(
            [f for f in others + auxiliary if f.name not in redrawn],
            reader.values,
            reader.row_count,
        )
        context = np.column_stack([np.ones(reader.row_count), context])
        source = CandidateSource(
            imputer, design, scope.hidden, draws_hidden=_is_selected(design, scope, first, context)
        )
        self._draw_candidates(source, first, compute_log_likelihood, rng)
        self._features = fit_features(
            map(design.plan.fields.__getitem__, scope.covariates), first, as_ranks=True
        )
        # The analysis depends on the moments of its terms, so the tilt has to calibrate those.
        self._terms = design.list_nonlinear_terms(scope.covariates)
        terms = design.build_matrix(first, reader.row_count)[design.find_usable_rows(first)]
        self._term_centre = terms.mean(axis=0)[self._terms]
        self._term_scale = terms.std(axis=0)[self._terms]
        self._encoded = self.map_candidates(first, self._encode_covariates)
        drawn = source.draw_values(
            np.arange(reader.row_count),
            scope.covariates,
            rng,
            draw_count=self._draw_count,
            redrawn=redrawn - scope.hidden,
        )
        alternatives = [
            self._encode_covariates(first | {name: drawn[name][index] for name in drawn})
            for index in range(self._draw_count)
        ]
        self._tilt = Tilt(
            self._encode_covariates(first), np.stack(alternatives), context, scope.units, weights
        )
        self.choice: Array | None = None  # (len(rows),) each row's candidate
        self.effective_count = float(self.count)

    def map_candidates(self, values: Values, encode: Callable[[Values], Array]) -> Array:
        """(count, len(rows), width) float32: `encode` of the rows with each candidate in turn."""
        return self._map_batch(
            values, np.arange(len(self.rows)), self._candidates, lambda stacked, _: encode(stacked)
        )

    def start_table(self, values: Values) -> None:
        self._current = self._encode_covariates(values)

    def select_chosen(self, array: Array) -> Array:
        """From (count, len(rows), ...) to (len(rows), ...)."""
        assert self.choice is not None
        indices = self.choice * len(self.rows) + np.arange(len(self.rows))
        return np.asarray(array.reshape(-1, *array.shape[2:]).take(indices, axis=0))

    def update(self, log_likelihood: Array, rng: np.random.Generator, *, refit: bool) -> None:
        """`log_likelihood`: (count, len(rows)), of the outcome under each candidate."""
        if self.choice is not None:
            self._current[self.rows] = self.select_chosen(self._encoded)
        self._tilt.update(self._current, rng, refit=refit)
        log_weights = self._tilt.compute_log_weights(self._encoded, self.rows)
        log_weights = np.fmax(log_weights + self._log_weights + log_likelihood, INVALID_LOG_WEIGHT)
        if self._summation.shape[0] < len(self.rows):
            log_weights = (self._summation @ log_weights.T).T
        weights = softmax(log_weights, axis=0)
        self.effective_count = float(np.median(1 / np.einsum("ku,ku->u", weights, weights)))
        # This removes the resampling bias of order 1 / count (Skare, Bølviken and Holden 2003).
        cumulative = np.cumsum(weights / (1 + 1e-6 - weights), axis=0)
        thresholds = rng.random(cumulative.shape[1]) * cumulative[-1]
        self.choice = (cumulative[:-1] < thresholds).sum(axis=0)[self._units]

    def write_chosen(self, values: Values) -> Values:
        result = dict(values)
        for name, mask in self._missing.items():
            result[name] = values[name].copy()
            result[name][self.rows[mask]] = self.select_chosen(self._candidates[name])[mask]
        return result

    def _encode_covariates(self, values: Values) -> Array:
        """(row_count, q) the features that the tilt acts on."""
        row_count = len(next(iter(values.values())))
        features = encode_features(self._features, values, row_count)
        if not self._terms:
            return features
        terms = self._design.build_matrix(values, row_count)[:, self._terms]
        terms = np.nan_to_num((terms - self._term_centre) / self._term_scale)
        return np.column_stack([features, terms.clip(-MAX_TERM_SCORE, MAX_TERM_SCORE)])

    def _draw_candidates(
        self,
        source: CandidateSource,
        first: Values,
        compute_log_likelihood: Callable[[Values, Array], Array],
        rng: np.random.Generator,
    ) -> None:
        # The rows of one subject are drawn jointly, so none can be rejected alone.
        is_alone = np.bincount(self._units)[self._units] == 1

        def draw_batch(indices: Array, count: int) -> tuple[Values, Array]:
            batch = source.draw_values(
                self.rows[indices],
                self._missing,
                rng,
                draw_count=self._draw_count,
                repeat_count=math.ceil(count / self._draw_count),
            )
            log_likelihood = self._map_batch(first, indices, batch, compute_log_likelihood)
            return batch, np.where(is_alone[indices], log_likelihood, 0.0)

        self._candidates, self._log_weights = draw_accepted_candidates(
            draw_batch, len(self.rows), self.count, self._acceptance_floors, rng
        )

    def _map_batch(
        self,
        values: Values,
        indices: Array,
        batch: Values,
        evaluate: Callable[[Values, Array], Array],
    ) -> Array:
        """(count, len(indices), ...) float32. `evaluate` takes stacked values and their rows."""
        count, step = len(next(iter(batch.values()))), max(CHUNK_ROWS // len(indices), 1)
        parts = []
        for start in range(0, count, step):
            rows = np.tile(self.rows[indices], min(step, count - start))
            stacked = {name: column[rows] for name, column in values.items()}
            for name, mask in self._missing.items():
                drawn = batch[name][start : start + step].ravel()
                np.copyto(stacked[name], drawn, where=np.resize(mask[indices], len(rows)))
            result = evaluate(stacked, rows).astype(np.float32, order="C")
            parts.append(result.reshape(-1, len(indices), *result.shape[1:]))
        return np.concatenate(parts)


def _find_redrawn_columns(design: Design, scope: Scope, first: Values) -> set[str]:
    """The columns that an alternative hides. A rule would otherwise restore a covariate's value."""
    reader, fields = design.reader, design.plan.fields
    return scope.hidden | {
        name
        for name in find_linked_columns(reader.schema, scope.covariates) & first.keys()
        if (fields[name].modelled or fields[name].formula)
        and (fields[name].formula or fields[name].applies_if or np.isnan(reader.values[name]).any())
    }


def _is_selected(design: Design, scope: Scope, first: Values, context: Array) -> bool:
    reader, fields = design.reader, (design.plan.fields[name] for name in sorted(scope.hidden))
    return is_selected_on_outcome(
        np.isnan([reader.values[name] for name in scope.covariates]).T,
        encode_features(fit_features(fields, first, as_ranks=True), first, reader.row_count),
        context,
    )
