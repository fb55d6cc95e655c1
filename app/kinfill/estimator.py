"""A scikit-learn transformer on the service's engine."""

import logging
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from kinfill.cores import get_thread_count
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.diagnostics import format_warning_count
from kinfill.engine.imputation.frames import FilledFrame, fill_frame
from kinfill.engine.model.artifact import dump_model, load_model
from kinfill.errors import InvalidInputError
from kinfill.formats.in_memory import (
    Objects,
    is_pandas,
    read_column_metadata,
    select_output_columns,
    to_polars,
    write_imputed_cells,
)
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.raw_table import RawTable
from kinfill.formats.reading import profile_table
from kinfill.formats.values.notation import format_values
from kinfill.formats.values.reparsing import parse_column
from kinfill.formats.writers.restoring import plan_output
from kinfill.services.long.frames import fill_long_frame
from kinfill.services.long.training import train_table
from kinfill.spec import MAX_DRAWS, MIN_POOL, ColumnRule, MethodName, Mode, ModelSpec

# The caller already holds the table, so limits on its size would protect nothing.
_NO_LIMITS = Limits(max_rows=sys.maxsize, max_columns=sys.maxsize, max_cells=sys.maxsize)
# Ordinary data raises the other codes, and must not fail a program that makes warnings errors.
_ISSUED_CODES = {"unseen_level", "not_finite", "impossible_value", "violated_rule"}

log = logging.getLogger(__name__)


class InputWarning(UserWarning):
    """Some rows hold a value that the model cannot use, or that contradicts a rule."""


class UnfilledWarning(UserWarning):
    """Some gaps could not be filled, and stay gaps."""


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills gaps by predictive matching.

    After F. Tusell, "Neural networks and predictive matching for flexible imputation" (2002).
    A pandas or polars frame comes back as one, with its dtypes and index. Anything else comes
    back as an array, whose columns are named `x0`, `x1` and so on.

    Parameters
    ----------
    method : "auto", "neural", "tree", "regression" or "lrehalf"
    mode : "best" for the most accurate guess, or "draw" for a value with a real one's spread
    columns : rules by column name, as in `POST /models`
    spec : the spec's other fields, such as `{"k_max": 30}`
    read_options : how to read text cells, such as `{"answers": ["NA"]}`
    missing_values : a number or text that marks a gap, besides NaN and None
    add_indicator : whether to add a column of flags for each column that had gaps in `fit`
    keep_empty_features : whether a column that was empty in `fit` is kept, unfilled
    random_state : seeds training and the draws

    Attributes
    ----------
    report_ : the model's quality, measured on hidden cells
    warnings_ : what the profile and training pointed out
    indicator_ : a `MissingIndicator`, or None

    Examples
    --------
    >>> import numpy as np
    >>> from kinfill.estimator import Imputer
    >>> X = np.array([[size, 10 * size] for size in (1.5, 2.5, 3.5, 4.5)] * 25)
    >>> Imputer().fit(X).transform([[3.5, np.nan]])
    array([[ 3.5, 35. ]])
    """

    def __init__(
        self,
        method: MethodName = "auto",
        *,
        mode: Mode = "best",
        columns: Mapping[str, Mapping[str, Any]] | None = None,
        spec: Mapping[str, Any] | None = None,
        read_options: Mapping[str, Any] | None = None,
        missing_values: float | str | None = np.nan,
        add_indicator: bool = False,
        keep_empty_features: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.mode = mode
        self.columns = columns
        self.spec = spec
        self.read_options = read_options
        self.missing_values = missing_values
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Train on `X`. `y` is never used, so an outcome cannot leak into the features."""
        if self.mode not in ("best", "draw"):
            raise InvalidInputError("`mode` must be 'best' or 'draw'.")
        X = self._validate_input(X, reset=True)
        self._objects: Objects = {}
        frame = self._to_frame(X, self._objects)
        raw_table = RawTable(frame, declared=read_column_metadata(X, frame.columns))
        dataset = profile_table(raw_table, self._get_read_options(), _NO_LIMITS)
        table = dataset.table
        if isinstance(X, np.ndarray):
            # Every column of an array is a feature, even one that happens to count the rows.
            columns = (c.model_copy(update={"identifier": False}) for c in table.columns)
            table = replace(table, columns=tuple(columns))
        self.seed_ = int(
            self.random_state
            if isinstance(self.random_state, Integral)
            else check_random_state(self.random_state).randint(2**31 - 1)
        )
        spec_fields = {"method": self.method, "columns": self.columns or {}, "seed": self.seed_}
        spec = ModelSpec.model_validate(spec_fields | dict(self.spec or {}))
        self.model_ = train_table(table, spec, threads=get_thread_count())
        self._notations = {
            name: output.notation
            for name, output in plan_output(table, self.model_.schema).items()
            if name not in self._objects
        }
        self.report_ = self.model_.report
        self.warnings_ = dataset.warnings + self.report_.warnings
        self._kept = [
            index
            for index, cells in enumerate(table.frame)
            if self.keep_empty_features or cells.count() or self._has_formula(cells.name)
        ]
        self.indicator_ = None
        if self.add_indicator:
            indicator = MissingIndicator(missing_values=1, error_on_new=False)
            self.indicator_ = indicator.set_output(transform="default").fit(
                _build_missing_mask(
                    table.frame, self._fill_frame(self._reparse_text(frame), "best", 1)
                )
            )
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its gaps filled. Warns `UnfilledWarning` of any that are left."""
        return self._impute_copies(X, self.mode, 1)[0]

    def draws(self, X: Any, count: int = 5) -> list[Any]:
        """`count` completed copies of `X` for multiple imputation, whatever `mode` is."""
        if not 1 <= count <= MAX_DRAWS:
            raise InvalidInputError(f"`count` must be from 1 to {MAX_DRAWS}.")
        return self._impute_copies(X, "draw", count)

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        check_is_fitted(self)
        names = super().get_feature_names_out(input_features)
        flagged = names[self.indicator_.features_] if self.indicator_ else []
        return np.array([*names[self._kept], *(f"missingindicator_{n}" for n in flagged)], object)

    def _impute_copies(self, X: Any, mode: Mode, count: int) -> list[Any]:
        check_is_fitted(self)
        X = self._validate_input(X, reset=False)
        objects: Objects = {}
        frame = self._to_frame(X, objects)
        parsed = self._reparse_text(frame)
        filled = self._fill_frame(parsed, mode, count)
        self._warn_unfilled(filled)
        _report_row_warnings(filled)
        flags = {}
        if self.indicator_:
            names = self.get_feature_names_out()[len(self._kept) :]
            flags = dict(
                zip(
                    names,
                    self.indicator_.transform(_build_missing_mask(parsed, filled)).T,
                    strict=True,
                )
            )
        text_names = {c.name for c in frame if c.dtype == pl.String and c.name not in objects}
        copies = []
        for draw, changed in zip(filled.draws, filled.flags, strict=True):
            formatted = self._format_imputed_cells(draw, changed, text_names)
            copy = write_imputed_cells(X, formatted, changed, self._objects)
            copies.append(select_output_columns(copy, self._kept, flags))
        return copies

    def _format_imputed_cells(
        self, draw: pl.DataFrame, flags: pl.DataFrame, text_names: set[str]
    ) -> pl.DataFrame:
        """Filled cells of text columns take the notation that the column had in `fit`."""
        columns = {cells.name: cells for cells in draw}
        for name in text_names & self._notations.keys():
            rows, cells = flags.get_column(name).alias("").arg_true(), columns[name].alias("")
            formatted = format_values(cells.gather(rows), self._notations[name])
            columns[name] = cells.cast(pl.String).scatter(rows, formatted)
        return pl.DataFrame(columns)

    def _fill_frame(self, frame: pl.DataFrame, mode: Mode, count: int) -> FilledFrame:
        options = FillOptions(self.seed_, mode, count, threads=get_thread_count())
        if self.model_.long is not None:
            return fill_long_frame(self.model_, frame, options, _NO_LIMITS)
        return fill_frame(self.model_, frame, options)

    def _validate_input(self, X: Any, *, reset: bool) -> Any:
        is_frame = isinstance(X, pl.DataFrame) or is_pandas(X)
        if reset:
            self._takes_frames = is_frame
        if is_frame and self._takes_frames:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, object)
        X = validate_data(
            self,
            X,
            reset=reset,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=MIN_POOL if reset else 1,
        )
        return X if X.dtype.kind == "f" else X.astype(float if X.dtype.kind in "biu" else object)

    def _to_frame(self, X: Any, objects: Objects | None = None) -> pl.DataFrame:
        positions = (f"x{index}" for index in range(self.n_features_in_))
        names = list(map(str, getattr(self, "feature_names_in_", positions)))
        return to_polars(X, names, self.missing_values, objects)

    def _reparse_text(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Text is read as it was in `fit`, whatever else the batch holds."""
        options, columns = self._get_read_options(), {cells.name: cells for cells in frame}
        for field in self.model_.schema.read:
            # A long table's variables are fields, but not columns.
            if (cells := columns.get(field.name, pl.Series()).alias("")).dtype == pl.String:
                columns[field.name] = parse_column(cells, field, options)
        # An all-null column has no informative dtype, so the model's own is used.
        null_column = pl.Series(dtype=pl.Null).clear(frame.height)
        return pl.DataFrame({name: c if c.count() else null_column for name, c in columns.items()})

    def _get_read_options(self) -> ReadOptions:
        return ReadOptions.model_validate(self.read_options or {})

    def _has_formula(self, name: str) -> bool:
        return bool(self.model_.spec.columns.get(name, ColumnRule()).formula)

    def _warn_unfilled(self, filled: FilledFrame) -> None:
        kept = {filled.flags[0].columns[index] for index in self._kept}
        notes = [
            f"{count:,} in '{column}': {reason}"
            for column, reasons in filled.unfilled.items()
            for reason, count in reasons.items()
            if column in kept
        ]
        notes += [f"Row {p.row}, column '{p.column}': {p.reason}" for p in filled.problems[:5]]
        if notes:
            message = "\n  ".join(["Some gaps were not filled.", *notes])
            warnings.warn(message, UnfilledWarning, stacklevel=4)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A model holds locks and caches, so it is pickled in its own checked format."""
        state = dict(super().__getstate__())
        return state | {"model_": dump_model(self.model_)} if "model_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        loaded = {"model_": load_model(state["model_"])} if "model_" in state else {}
        super().__setstate__({"_notations": {}} | state | loaded)


def _report_row_warnings(filled: FilledFrame) -> None:
    """Each of `/impute`'s warnings is either issued in one `InputWarning`, or logged."""
    issued = []
    for warning, row_count in filled.warning_counts.items():
        line = format_warning_count(warning.message, row_count)
        if warning.code in _ISSUED_CODES:
            issued.append(line)
        else:
            log.warning(line)
    if issued:
        warnings.warn("\n".join(issued), InputWarning, stacklevel=4)


def _build_missing_mask(frame: pl.DataFrame, filled: FilledFrame) -> np.ndarray:
    """Declared missing codes count as missing, and appear as imputed cells."""
    missing_mask = frame.select(pl.all().is_null()).to_numpy() | filled.flags[0].to_numpy()
    return np.asarray(missing_mask, np.int8)
