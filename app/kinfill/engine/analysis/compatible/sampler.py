"""A Gibbs sampler for p(covariates | other columns) p(outcome | covariates, other columns).

Each iteration draws the parameters of the outcome's model given the completed table, then the
tilt of the covariates' model, then a candidate for each incomplete unit. The outcome's model is
the analysis model plus the auxiliary columns. Without them, a column that the outcome causes
would count the outcome twice.
"""

import math

import numpy as np

from kinfill.analysis_results import SamplerDiagnostics
from kinfill.engine.analysis.compatible.candidates import Imputer
from kinfill.engine.analysis.compatible.covariates import INVALID_LOG_WEIGHT, CovariateSampler
from kinfill.engine.analysis.compatible.rejection import ACCEPTANCE_FLOORS, DEEP_ACCEPTANCE_FLOORS
from kinfill.engine.analysis.compatible.scope import Scope
from kinfill.engine.analysis.design import Design
from kinfill.engine.analysis.families.base import GenerativePosterior, Posterior
from kinfill.engine.analysis.plan import Values, raise_analysis_error
from kinfill.engine.analysis.predictors import encode_features, select_auxiliary_features
from kinfill.engine.core.arrays import Array

BURN_IN = 10
PILOT_ITERATIONS = 20  # they measure the autocorrelation, which sets the thinning
REFIT_ITERATIONS = (0, 2, BURN_IN)
MIN_THINNING, MAX_THINNING = 3, 30
TARGET_AUTOCORRELATION = 0.05
MIN_ROWS_PER_COEFFICIENT = 10


class CompatibleSampler:
    _thinning: int  # 0 until the chain has been measured

    def __init__(
        self,
        imputer: Imputer,
        design: Design,
        scope: Scope,
        first: Values,
        posterior: Posterior,
        rng: np.random.Generator,
    ) -> None:
        self._design, self._scope, self._posterior, self._rng = design, scope, posterior, rng
        self._imputer, reader = imputer, design.reader
        self._auxiliary = select_auxiliary_features(design, first, scope.hidden)
        matrix = design.build_matrix(first, reader.row_count)[design.find_usable_rows(first)]
        self._centre, self._scale = matrix.mean(axis=0), matrix.std(axis=0)
        if design.has_intercept:
            self._centre[0], self._scale[0] = 0.0, 1.0
        # The weights add up to Kish's effective sample size, which sets each posterior's width.
        self._weights = reader.weights * reader.weights.sum() / (reader.weights @ reader.weights)
        self._has_outcome = ~np.isnan([reader.values[n] for n in design.plan.outcome_columns]).any(
            axis=0
        )
        self._iteration_count, self._has_dominant_row = 0, False
        self._start_chain(first)

    def draw_table(self, stored: Values, *, has_new_covariates: bool) -> Values:
        """The next compatible table. It keeps the cells of `stored` that are outside the scope.

        `has_new_covariates`: whether observed covariates differ by table, as censored ones do.
        """
        if self._thinning and self._has_dominant_row:
            # Tables that shared such a row's candidates would share their error, unseen by pooling.
            self._start_chain(stored)
        self._start_table(stored, has_new_covariates)
        if not self._thinning:
            self._iterate(BURN_IN + PILOT_ITERATIONS)
        thinning = math.log(TARGET_AUTOCORRELATION) / math.log(self._estimate_decay())
        self._thinning = min(max(math.ceil(thinning), MIN_THINNING), MAX_THINNING)
        self._iterate(self._thinning)
        values = self._covariates.write_chosen(stored) if self._covariates else dict(stored)
        if len(self._scope.outcome_rows):
            values[self._design.plan.outcome.label] = self._draw_outcome(stored)
        return values

    def get_diagnostics(self) -> SamplerDiagnostics:
        covariates = self._covariates
        return SamplerDiagnostics(
            rows=len(np.union1d(self._scope.covariate_rows, self._scope.outcome_rows)),
            iterations=self._iteration_count,
            autocorrelation=round(self._estimate_decay() ** self._thinning, 3),
            candidates=covariates.count if covariates else 0,
            effective_candidates=round(covariates.effective_count, 1) if covariates else None,
        )

    def _start_chain(self, first: Values) -> None:
        """Draw the candidates, and forget any earlier iterations."""
        self._trace: list[Array] = []
        self._thinning = 0
        self._candidate_design: Array | None = None
        self._covariates: CovariateSampler | None = None
        if not self._scope.covariates:
            return
        self._select_rows(first)
        is_incomplete = self._observed_mask & np.isin(self._rows, self._scope.covariate_rows)
        self._has_dominant_row |= self._posterior.has_dominant_row(self._sample, is_incomplete)
        self._posterior.update(self._sample, self._mask_starting_rows(), self._rng)
        self._covariates = CovariateSampler(
            self._imputer,
            self._design,
            self._scope,
            first,
            self._auxiliary,
            self._weights,
            self._score_rows,
            DEEP_ACCEPTANCE_FLOORS if self._has_dominant_row else ACCEPTANCE_FLOORS,
            self._rng,
        )

    def _encode_rows(self, values: Values) -> Array:
        """The outcome model's design. A value that does not apply is NaN; an invalid one, inf."""
        row_count = len(next(iter(values.values())))
        matrix = (self._design.build_matrix(values, row_count) - self._centre) / self._scale
        is_absent = np.isnan(
            [np.zeros(row_count), *(values[n] for n in self._design.plan.covariates)]
        ).any(axis=0)
        matrix = np.where(np.isfinite(matrix), matrix, np.where(is_absent, np.nan, np.inf)[:, None])
        return np.column_stack([matrix, encode_features(self._auxiliary, values, row_count)])

    def _select_rows(self, stored: Values) -> None:
        design = self._design
        self._rows = rows = design.find_usable_rows(stored, has_outcome=False)
        self._sample = design.build_sample(stored, rows)._replace(
            design=self._encode_rows(stored)[rows], weights=self._weights[rows]
        )
        self._observed_mask = self._has_outcome[rows]
        if self._observed_mask.sum() <= len(design.names):
            raise_analysis_error(
                "Compatible draws need more observed outcomes than coefficients.", "outcome"
            )
        self._is_analysed = np.zeros(design.reader.row_count, bool)
        self._is_analysed[rows] = True
        self._positions = (self._is_analysed.cumsum() - 1).clip(min=0)  # in the sample

    def _mask_starting_rows(self) -> Array:
        """The rows for the first parameters, which a dominant row's plain draw would distort."""
        if not self._has_dominant_row:
            return self._observed_mask
        is_complete = self._observed_mask & ~np.isin(self._rows, self._scope.covariate_rows)
        is_enough = is_complete.sum() >= MIN_ROWS_PER_COEFFICIENT * self._sample.design.shape[1]
        return np.asarray(is_complete if is_enough else self._observed_mask)

    def _compute_log_likelihood(self, matrix: Array, rows: Array) -> Array:
        """`matrix` is (count, len(rows), width). A row with no observed outcome gives zero."""
        coefficients = self._posterior.coefficients.astype(matrix.dtype)
        predictor = (matrix.reshape(-1, matrix.shape[2]) @ coefficients).reshape(matrix.shape[:2])
        log_likelihood = self._posterior.compute_log_likelihood(
            self._sample, self._positions[rows], predictor
        )
        log_likelihood[:, ~(self._is_analysed[rows] & self._has_outcome[rows])] = 0.0
        return log_likelihood

    def _score_rows(self, values: Values, rows: Array) -> Array:
        """(len(rows),) the log-likelihood of those rows' outcomes, given `values`."""
        matrix = np.nan_to_num(self._encode_rows(values), posinf=0.0, neginf=0.0)
        return np.asarray(self._compute_log_likelihood(matrix[None], rows)[0])

    def _start_table(self, stored: Values, has_new_covariates: bool) -> None:
        self._select_rows(stored)
        if (covariates := self._covariates) is None:
            return
        covariates.start_table(stored)
        if self._candidate_design is None or has_new_covariates:
            matrix = covariates.map_candidates(stored, self._encode_rows)
            self._penalty = np.isinf(matrix).any(axis=2) * np.float32(INVALID_LOG_WEIGHT)
            self._candidate_design = np.nan_to_num(matrix, copy=False, posinf=0.0, neginf=0.0)
        if covariates.choice is not None:
            self._write_design(covariates)

    def _write_design(self, covariates: CovariateSampler) -> None:
        assert self._candidate_design is not None
        chosen = covariates.select_chosen(self._candidate_design)
        is_analysed = self._is_analysed[covariates.rows]
        self._sample.design[self._positions[covariates.rows[is_analysed]]] = chosen[is_analysed]

    def _iterate(self, count: int) -> None:
        self._iteration_count += count
        posterior, covariates = self._posterior, self._covariates
        for _ in range(count):
            self._imputer.check_canceled()
            row_mask = self._observed_mask if self._trace else self._mask_starting_rows()
            posterior.update(self._sample, row_mask, self._rng)
            if covariates and (matrix := self._candidate_design) is not None:
                log_likelihood = self._compute_log_likelihood(matrix, covariates.rows)
                refit = len(self._trace) in REFIT_ITERATIONS
                covariates.update(log_likelihood + self._penalty, self._rng, refit=refit)
                self._write_design(covariates)
            self._trace.append(posterior.coefficients[: len(self._design.names)])

    def _draw_outcome(self, stored: Values) -> Array:
        assert isinstance(self._posterior, GenerativePosterior)
        design = self._design
        field = design.plan.fields[design.plan.outcome.label]
        response = self._posterior.draw_response(self._sample, self._rng)
        values = stored[field.name].copy()
        if design.event_code is not None:
            non_event = values[self._has_outcome & (values != design.event_code)][0]
            response = np.where(response > 0, design.event_code, non_event)
        elif field.steps_per_unit:
            response = np.rint(response * field.steps_per_unit) / field.steps_per_unit
        is_drawn = np.isin(self._rows, self._scope.outcome_rows)
        values[self._rows[is_drawn]] = np.clip(response[is_drawn], field.low, field.max)
        return values

    def _estimate_decay(self) -> float:
        """The slowest coefficient's autocorrelation per iteration, from lags 1 and 2."""
        trace = np.array(self._trace[BURN_IN:])
        trace -= trace.mean(axis=0)
        squares = (trace**2).sum(axis=0) + 1e-300
        first, second = (((trace[k:] * trace[:-k]).sum(axis=0) / squares).max() for k in (1, 2))
        return float(min(max(first, math.sqrt(max(second, 0)), 0.01), 0.99))
