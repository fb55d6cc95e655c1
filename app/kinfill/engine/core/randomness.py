"""Counter-based random numbers: each is a pure function of a key, so answers can be repeated."""

import math
from collections.abc import Sequence

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.jit import compile_brief_entry, compile_kernel

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
# Its quantiles: looking one up costs a tenth of a logarithm.
_EXPONENTIAL = -np.log((np.arange(1024) + 0.5) / 1024)


@compile_kernel
def mix_key(key: np.uint64, word: int | np.uint64) -> np.uint64:
    """Folds a word into a key, with SplitMix64's finaliser."""
    z = np.uint64(key) + (np.uint64(word) + np.uint64(1)) * _GAMMA
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compile_kernel
def draw_uniform(key: np.uint64, counter: int) -> float:
    """Strictly between 0 and 1."""
    return (float(mix_key(key, counter) >> np.uint64(12)) + 0.5) / 2.0**52


@compile_kernel
def draw_normal(key: np.uint64, counter: int) -> float:
    radius = math.sqrt(-2.0 * math.log(draw_uniform(key, 2 * counter)))
    return radius * math.cos(2.0 * math.pi * draw_uniform(key, 2 * counter + 1))


@compile_kernel
def draw_bootstrap_weight(draw: int, donor: int) -> float:
    """A donor's weight in the Bayesian bootstrap that belongs to a draw number."""
    return float(_EXPONENTIAL[mix_key(np.uint64(draw) << np.uint64(32), donor) >> np.uint64(54)])


@compile_brief_entry
def compute_content_keys(values: Array, salts: Array) -> Array:
    """A key per record from its cells. `salts` stands for the cells that have no number."""
    keys = salts.copy()
    bits = values.view(np.uint64)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            if not math.isnan(values[row, column]):
                word = bits[row, column] if values[row, column] != 0 else np.uint64(0)  # -0.0
                keys[row] = mix_key(mix_key(keys[row], column), word)
    return keys


def fold_seeds(content: Array, seeds: Sequence[int]) -> Array:
    """The content keys that draw with the seed 0 as each of `content` would with its own seed."""
    return np.asarray(content + np.array(seeds, np.uint64) * _GAMMA)


@compile_brief_entry
def compute_draw_keys(
    content: Array, occurrences: Array, seed: int, draws: int, best: bool
) -> tuple[Array, Array]:
    """The key and the number of each draw of each record. A point estimate depends on no seed."""
    keys, numbers = (
        np.zeros(len(content) * draws, np.uint64),
        np.zeros(len(content) * draws, np.int32),
    )
    for row in range(0 if best else len(content)):
        key = mix_key(mix_key(content[row], seed), occurrences[row])
        for draw in range(draws):
            keys[row * draws + draw], numbers[row * draws + draw] = mix_key(key, draw), draw + 1
    return keys, numbers
