"""`neural`: Tusell's (2002) Algorithm 1, predictive matching with a neural network.

1. Train one mask-aware network, with its size and decay chosen by validation.
2. Predict the record's missing values, and the donors' values under the same pattern, out of fold.
3. Find the k_max nearest predictions, and keep those that pass the chi-square rule.
4. Copy one donor's observed values as a block.

Each draw number has its own bootstrap of the donors but not of the network, and matching is
biased where donors run out. It is not fit for multiple imputation.
"""

import math
import threading
from collections import Counter, OrderedDict
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import (
    Array,
    Doubles2,
    Doubles3,
    build_struct,
    count_bytes,
    require_consistent,
)
from kinfill.engine.core.batch import Batch, Recipient, Trace, get_recipient
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel, skip_dispatch
from kinfill.engine.core.options import ColdPatternError
from kinfill.engine.core.randomness import draw_uniform
from kinfill.engine.features.domain import (
    compute_original_mean,
    finalise_estimate,
    select_likeliest_level,
)
from kinfill.engine.fitting.cross_fitting import predict_out_of_fold
from kinfill.engine.fitting.gaussian_fit import fit_gaussian
from kinfill.engine.fitting.network_fit import NetworkConfig, count_rounds, fit_network
from kinfill.engine.matching.algorithm import impute_block, new_workspace, predict_query
from kinfill.engine.matching.ball_tree import (
    BallTreeIndex,
    Entries,
    build_index,
)
from kinfill.engine.matching.neighbourhood import (
    MatchingSettings,
    compute_critical_value,
)
from kinfill.engine.methods.base import Fit
from kinfill.engine.methods.blocks import (
    BlockMethod,
    collect_known_values,
    mark_too_few_donors,
)
from kinfill.engine.predictors.gaussian import (
    Conditional,
    Gaussian,
    compute_deviation,
    encode_record,
    fill_conditional_means,
    new_conditional,
)
from kinfill.engine.predictors.network import (
    Activations,
    Network,
    begin_record,
    new_activations,
    predict_network,
)
from kinfill.engine.sampling.folds import FOLDS
from kinfill.engine.sampling.sample import (
    Progress,
    SharedParameters,
    TrainingSample,
    scale_progress,
)
from kinfill.spec import MIN_POOL, ModelSpec

NETWORK_CONFIGS = [NetworkConfig(units, decay) for units in (32, 128) for decay in (0.02, 0.5)]
MAX_ENTRIES = 3000
MAX_RESPONSES = 8
PATTERNS_AHEAD = 6
TIE_BREAK = 1e-3
INTERVAL_DONORS = 30


class Parameters(NamedTuple):
    gaussian: Gaussian
    network: Network
    fold_mean: Doubles2  # (FOLDS, feature_count) the Gaussians that predict the donors out of fold
    fold_precision: Doubles3

    def check_consistency(self, shared: SharedParameters) -> None:
        feature_count = len(shared.layout.level)
        self.gaussian.check_consistency(feature_count)
        self.network.check_consistency(shared.layout)
        require_consistent(self.fold_mean.shape == (FOLDS, feature_count), "fold means")
        require_consistent(
            self.fold_precision.shape == (FOLDS, feature_count, feature_count), "fold precisions"
        )


class Pattern(NamedTuple):
    """The donors of one block under one pattern of missing values."""

    ball_trees: BallTreeIndex
    projection: Doubles2  # (axes, feature_count): principal components, then λ's axes


class PatternMatcher(NamedTuple):
    ball_trees: BallTreeIndex
    tree: int
    settings: MatchingSettings
    estimates: Array
    next_block_size: int
    gaussian: Gaussian
    network: Network
    projection: Array
    conditional: Conditional
    activations: Activations
    known: Array  # (column_count,) float64


class Neural(BlockMethod[Parameters]):
    parameter_type = Parameters
    fit_for_inference = False
    cache_bytes = 32 * 2**20

    def __init__(self, parameters: Parameters, shared: SharedParameters, spec: ModelSpec) -> None:
        super().__init__(parameters, shared, spec)
        self._patterns: OrderedDict[bytes, tuple[Pattern, float, int]] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()
        self._features, self._missing_mask = shared.encode_donors()
        folds = zip(parameters.fold_mean, parameters.fold_precision, strict=True)
        self._gaussians = [
            build_struct(Gaussian, mean=mean, precision=matrix) for mean, matrix in folds
        ]

    @classmethod
    def fit(
        cls, sample: TrainingSample, spec: ModelSpec, rng: np.random.Generator, progress: Progress
    ) -> Fit[Parameters]:
        gaussian, rounds = fit_gaussian(sample, rng), count_rounds(sample)
        seed, losses = rng.integers(2**63), []
        for number, config in enumerate(
            NETWORK_CONFIGS
        ):  # one member each, on the same hidden cells
            stage = scale_progress(
                progress, number / len(NETWORK_CONFIGS) / 2, (number + 1) / len(NETWORK_CONFIGS) / 2
            )
            trial = fit_network(
                sample, gaussian, config, rounds, np.random.default_rng(seed), stage, 1
            )
            losses.append(trial[1])
        config = NETWORK_CONFIGS[int(np.argmin(losses))]
        network, _ = fit_network(
            sample, gaussian, config, rounds, rng, scale_progress(progress, 0.5, 1)
        )
        means, precisions = zip(*gaussian.fold_fits, strict=True)
        parameters = build_struct(
            Parameters,
            gaussian=gaussian.full_fit,
            network=network,
            fold_mean=means,
            fold_precision=precisions,
        )
        return Fit(
            parameters,
            lambda fold: parameters._replace(
                gaussian=gaussian.fold_fits[fold], network=network.member(fold)
            ),
        )

    def prepare(self) -> None:
        missing_mask = self._missing_mask[:, : self.shared.target_count]
        missing_mask = missing_mask & ~missing_mask.all(axis=0)  # a concealed column is not filled
        patterns = Counter(row.tobytes() for row in missing_mask[missing_mask.any(axis=1)])
        for pattern, _ in patterns.most_common(PATTERNS_AHEAD):
            unknown = np.frombuffer(pattern, bool)
            block = self.plan_blocks(unknown, int(self.shared.donors.max_cells[0]))[0]
            self._get_pattern(block, unknown, may_build=True)

    def draw_block(
        self, block: Array, unknown: Array, rows: Array, batch: Batch, trace: Trace, may_build: bool
    ) -> bool:
        pattern, critical, _ = self._get_pattern(block, unknown, may_build)
        gaussian, network = self.parameters[:2]
        return match_block(
            gaussian,
            network,
            self.shared,
            pattern,
            self.pool_capacity,
            critical,
            block,
            rows,
            batch,
            trace,
        )

    @property
    def interval_method(self) -> Neural:
        return _IntervalNeural(self)

    def _get_pattern(
        self, block: Array, unknown: Array, may_build: bool
    ) -> tuple[Pattern, float, int]:
        key = unknown.tobytes() + block.tobytes()
        with self._lock:
            if key in self._patterns:
                self._patterns.move_to_end(key)
                return self._patterns[key]
        if not may_build:
            raise ColdPatternError
        pattern = self._build_pattern(block, unknown)
        responses, weights = (
            pattern.ball_trees.fitted.shape[1],
            self.parameters.network.weight_count,
        )
        built = (
            pattern,
            compute_critical_value(self.spec, responses, weights),
            count_bytes(pattern) + 4096,
        )
        with self._lock:
            self._cached_bytes += 0 if key in self._patterns else built[2]
            self._patterns[key] = built
            while self._cached_bytes > self.cache_bytes:
                self._cached_bytes -= self._patterns.popitem(last=False)[1][2]
        return built

    def _build_pattern(self, block: Array, unknown: Array) -> Pattern:
        layout, _, donors = self.shared
        unknown = np.append(unknown, np.zeros(donors.context.shape[1], bool))
        rows = np.flatnonzero(~self._missing_mask[:, block].any(axis=1) & (donors.weight > 0))
        rows = rows if len(donors.exact) else rows[:MAX_ENTRIES]
        features, hidden = self._features[rows], self._missing_mask[rows] | unknown
        none = np.zeros_like(hidden)
        filled, _, _ = predict_out_of_fold(
            layout, self._gaussians, self.parameters.network, rows, features, hidden, none
        )

        responses = np.flatnonzero(np.isin(layout.feature_columns, block))
        independent = len(responses) - int(layout.nominal[block].sum())  # levels sum to one
        q = max(1, min(independent, MAX_RESPONSES, self.spec.k_max // 4))
        components = np.zeros((q, features.shape[1]))
        if len(rows):
            centred = filled[:, responses] - filled[:, responses].mean(axis=0)
            components[:, responses] = np.linalg.eigh(centred.T @ centred)[1][:, : -q - 1 : -1].T
        locality = min(self.spec.locality, 1 - 1e-4)
        known = np.eye(features.shape[1])[~unknown[layout.feature_columns] & (locality > 0)]
        projection = np.vstack([components, known * math.sqrt(locality / (1 - locality))])

        # The last axis is random, so that equal predictions do not all share the same donors.
        ties = TIE_BREAK * np.random.default_rng(0).random(len(rows))
        points = np.column_stack([filled @ projection.T, ties])
        entries = Entries(points, rows, points[:, :q], (features - filled) @ components.T)
        return build_struct(Pattern, ball_trees=build_index([entries])[0], projection=projection)


class _IntervalNeural(Neural):
    """Takes a fixed number of matches. The chi-square rule can stop at too few to bound 90%."""

    def __init__(self, method: Neural) -> None:
        vars(self).update(vars(method))
        self._method = method  # which keeps the cache of patterns

    def _get_pattern(
        self, block: Array, unknown: Array, may_build: bool
    ) -> tuple[Pattern, float, int]:
        pattern, _, byte_count = self._method._get_pattern(block, unknown, may_build)
        return pattern, math.inf, byte_count

    @property
    def pool_capacity(self) -> int:
        return INTERVAL_DONORS


@skip_dispatch
@compile_entry
def match_block(
    gaussian: Gaussian,
    network: Network,
    shared: SharedParameters,
    pattern: Pattern,
    k_max: int,
    critical: float,
    block: Array,
    rows: Array,
    batch: Batch,
    trace: Trace,
) -> bool:
    """Fill `block` in `rows`. False if any of them had too few donors."""
    matcher = PatternMatcher(
        ball_trees=pattern.ball_trees,
        tree=as_int(0),
        settings=MatchingSettings(k_max, critical, as_int(MIN_POOL)),
        estimates=np.empty(len(block)),
        next_block_size=batch.max_cells,
        gaussian=gaussian,
        network=network,
        projection=pattern.projection,
        conditional=new_conditional(shared.layout),
        activations=new_activations(shared.layout, network),
        known=np.empty(batch.values.shape[1]),
    )
    workspace, served = new_workspace(pattern.ball_trees, k_max, k_max), True
    for row in rows:
        recipient = get_recipient(batch, row)
        if not impute_block(matcher, shared, recipient, block, workspace, trace):
            mark_too_few_donors(recipient, block)
            served = False
    return served


@predict_query.register(PatternMatcher)
def _predict_block(
    matcher: PatternMatcher,
    shared: SharedParameters,
    recipient: Recipient,
    block: Array,
    query: Array,
) -> None:
    layout, projection, filled = shared.layout, matcher.projection, matcher.activations.filled
    collect_known_values(shared, recipient, matcher.known)
    encode_record(layout, matcher.known, recipient.context, matcher.conditional)
    missing_count = fill_conditional_means(layout, matcher.gaussian, matcher.conditional)
    begin_record(layout, matcher.network, matcher.activations)
    predict_network(layout, matcher.network, matcher.conditional, matcher.activations)
    if recipient.draw == 0:
        _compute_estimates(matcher, shared, block, missing_count)
    for axis in range(len(projection)):
        total = 0.0
        for feature_index in range(projection.shape[1]):
            total += projection[axis, feature_index] * filled[feature_index]
        query[axis] = total
    query[len(projection)] = TIE_BREAK * draw_uniform(recipient.key, as_int(len(layout.level)))


@compile_kernel
def _compute_estimates(
    matcher: PatternMatcher, shared: SharedParameters, block: Array, missing_count: int
) -> None:
    layout, domain, filled = shared.layout, shared.domain, matcher.activations.filled
    for position in range(len(block)):
        column = as_int(block[position])
        prediction = filled[layout.start[column] : layout.start[column + 1]]
        if layout.nominal[column]:
            matcher.estimates[position] = select_likeliest_level(layout, domain, column, prediction)
            continue
        deviation = compute_deviation(matcher.conditional, column, missing_count)
        mean = compute_original_mean(layout, domain, column, np.float64(prediction[0]), deviation)
        matcher.estimates[position] = finalise_estimate(domain, column, mean)
