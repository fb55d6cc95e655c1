"""Chooses the number of alternatives and of candidates that each row gets."""

import math

from kinfill.engine.analysis.plan import Values

# A small table spends a budget of cells. A large one gets the counts that its odds of a missing
# value need: reusing the candidates in all tables adds a fraction of about odds / count to an
# estimate's variance.
ALTERNATIVE_BUDGET, ALTERNATIVES_PER_ODDS, MAX_ALTERNATIVES = 50_000, 3, 10
CANDIDATE_BUDGET, CANDIDATES_PER_ODDS = 100_000, 40
MIN_CANDIDATES, MAX_CANDIDATES = 10, 60


def choose_counts(missing: Values, covariates: list[str], row_count: int) -> tuple[int, int]:
    """Alternatives, and candidates as a multiple of them. `missing` has each column's mask."""
    missing_count = max(int(missing[name].sum()) for name in covariates)
    odds = missing_count / max(row_count - missing_count, 1)
    alternatives = max(
        ALTERNATIVE_BUDGET // (row_count * len(covariates)), math.ceil(ALTERNATIVES_PER_ODDS * odds)
    )
    alternatives = min(alternatives, MAX_ALTERNATIVES)
    cell_count = sum(int(mask.sum()) for mask in missing.values())
    candidates = max(CANDIDATE_BUDGET // cell_count, CANDIDATES_PER_ODDS * odds, MIN_CANDIDATES)
    return alternatives, round(min(candidates, MAX_CANDIDATES) / alternatives) * alternatives
