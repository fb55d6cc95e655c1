from datetime import datetime

from kinfill.analysis_results import SamplerDiagnostics
from kinfill.analysis_spec import AnalysisSpec
from kinfill.drift_results import ColumnDrift, OnDrift
from kinfill.schemas.base import Draws, Id, ModelReference, Resource, Seed
from kinfill.schemas.jobs import Job
from kinfill.spec import Frozen, Mode

MAX_LISTED_PROBLEMS = 1000


class ImputationRequest(Frozen):
    model: ModelReference
    """`liver` (the alias `default`), `liver@3` or `liver@staging`."""
    dataset: Id
    """The id of a dataset that has the model's columns."""
    draws: Draws = 1
    """The number of completed tables: several, for multiple imputation."""
    mode: Mode = "draw"
    """`best` is the single most accurate guess, and is not for statistical inference."""
    seed: Seed | None = None
    """Chosen, and returned, when absent."""
    compatible_with: AnalysisSpec | None = None
    """An analysis that the draws must suit, when it is fitted to them elsewhere."""
    on_drift: OnDrift = "fail"
    """For an `incompatible` column: end the job with `drift_detected`, or fill and warn."""


class UnreadableCell(Resource):
    """The reason why a row came back unchanged."""

    row: int
    """Counted from 1, without the header."""
    column: str
    """The name of the cell's column."""
    reason: str
    """Why the cell could not be read."""


class WarningCount(Resource):
    """A warning of `POST /impute`, and the number of rows that it applies to."""

    code: str
    """Such as `unseen_level`, `out_of_range` or `split_block`."""
    column: str | None
    """Null for a warning about the whole row."""
    message: str
    """The warning, for people."""
    rows: int
    """The number of rows that had it."""


class ImputationOutcome(Resource):
    """What was filled. Cells are counted in the first draw."""

    rows: int
    """The number of rows in the dataset."""
    filled: dict[str, int]
    """Cells by column."""
    unfilled: dict[str, dict[str, int]]
    """Cells by column and reason."""
    problem_rows: int
    """The number of rows that could not be read."""
    problems: list[UnreadableCell]
    """The first 1,000."""
    warnings: list[str]
    """Those about the whole table, then a sentence for each of `warning_counts`."""
    warning_counts: list[WarningCount] = []
    """The warnings that single rows had, counted."""
    drift: dict[str, ColumnDrift] = {}
    """By the model's column, how the dataset compares with the training data."""
    sampler: SamplerDiagnostics | None = None
    """Null unless `compatible_with` had values to draw."""


class ImputationSummary(Resource):
    id: str
    """What other requests call it."""
    job: Job
    """The job that fills it."""
    model: str
    """The version that fills it, as `name@n`."""
    dataset: str
    """The id of the dataset that is filled."""
    draws: int
    """The number of completed tables."""
    mode: Mode
    """Whether the values are random draws or best guesses."""
    seed: int
    """The same version, dataset and seed give the same result."""
    created_at: datetime
    """When it was requested."""


class Imputation(ImputationSummary):
    compatible_with: AnalysisSpec | None = None
    """The analysis that its draws suit, as it was requested."""
    outcome: ImputationOutcome | None
    """Null until the job has succeeded."""
