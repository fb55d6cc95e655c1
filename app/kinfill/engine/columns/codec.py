"""Turns one cell into the engine's float, and back."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b

from kinfill.cells import (
    CENSORED,
    MISSING_TOKENS,
    NUMBER,
    PLACEHOLDER,
    TEXT_MISSING_TOKENS,
    is_code_like,
    normalise_text,
)
from kinfill.engine.columns.fields import LEVELLED, Field
from kinfill.parsing.dates import parse_date
from kinfill.parsing.numbers import normalise_number
from kinfill.spec import Level

TRUTHS = {
    **dict.fromkeys(("false", "no", "n", "f", "0", "off"), 0.0),
    **dict.fromkeys(("true", "yes", "y", "t", "1", "on"), 1.0),
}
MAX_MAGNITUDE = 1e100
_NUMBER, _CENSORED = re.compile(NUMBER), re.compile(CENSORED)
_INFINITE = re.compile(r"[+-]?inf(inity)?")
_EPOCH = datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (datetime.min - _EPOCH).days, (datetime.max - _EPOCH).days


class CellError(Exception):
    """A cell that holds something the model cannot use. The message never repeats the cell."""


class UnreadableError(CellError):
    pass


class NotFiniteError(CellError):
    pass


class UnseenLevelError(CellError):
    pass


def normalise_cell(cell: object) -> str:
    """One text for cells that mean the same, such as 5, 5.0 and ' 5'."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return normalise_text(cell.isoformat() if isinstance(cell, date) else str(cell))


def compute_salt(name: str, cell: object) -> int:
    """What a cell with no float adds to its record's random key. A missing value adds nothing."""
    text = "" if cell is None else normalise_cell(cell)
    if not text:
        return 0
    digest = blake2b(
        f"{normalise_text(name)}\0{text}".encode(errors="replace"), digest_size=5
    ).digest()
    return int.from_bytes(digest)


def _to_number(cell: object) -> float | None:
    if isinstance(cell, str):
        return float(cell) if _NUMBER.fullmatch(cell.strip()) else None
    if isinstance(cell, bool) or not isinstance(cell, int | float | Decimal):
        return None
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def _list_aliases(cell: object) -> list[str | float]:
    number = _to_number(cell)
    return [normalise_cell(cell)] if number is None else [normalise_cell(cell), number]


class Codec:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.missing = {alias for code in field.missing for alias in _list_aliases(code)} | {""}
        self.levels = field.levels or []
        self.codes = {level: float(code) for code, level in enumerate(self.levels)}
        codes_by_alias: dict[str | float, list[float]] = {}
        for code, level in enumerate(self.levels):
            for alias in _list_aliases(level):
                codes_by_alias.setdefault(alias, []).append(float(code))
        # An alias that two levels have, such as 'aa' for 'AA' and 'Aa', names neither.
        self._alias_codes = {
            alias: codes[0] for alias, codes in codes_by_alias.items() if len(codes) == 1
        }
        if field.type == "boolean":
            self._alias_codes.update(TRUTHS.items())
        truths = [TRUTHS.get(normalise_cell(level)) for level in self.levels]
        if truths in ([0.0, 1.0], [1.0, 0.0]):
            self._alias_codes |= {
                word: float(truths.index(truth)) for word, truth in TRUTHS.items()
            }
        self._missing_dates = _read_dates(field.missing) if field.type == "date" else set()
        self._is_binary = field.type == "integer" and set(field.observed_range or [-1]) <= {0, 1}

    def is_missing(self, cell: object) -> bool:
        return cell is None or not self.missing.isdisjoint(_list_aliases(cell))

    def is_missing_token(self, cell: object) -> bool:
        """Whether a file reader would treat `cell` as missing in this column, as it does `N/A`."""
        if not isinstance(cell, str):
            return False
        word = cell.strip()
        if word in self.codes or word in self.field.answers:
            return False
        if self.field.type in ("category", "ordinal") and self.field.has_text_levels:
            return word in TEXT_MISSING_TOKENS and not is_code_like(word, [*map(str, self.levels)])
        return normalise_text(word) in MISSING_TOKENS or PLACEHOLDER.fullmatch(word) is not None

    def normalize_text(self, cell: str) -> str | None:
        """Convert the training file's notation to that of `read`. None for a missing token."""
        field, word = self.field, cell.strip()
        if self.is_missing(word) or self.is_missing_token(word):
            return None
        if field.has_text_levels and not field.date_order:
            return word
        if field.type == "date" or field.date_order:
            timestamp = parse_date(word, field.date_order)
            return timestamp.isoformat().removesuffix("T00:00:00") if timestamp else word
        mark = field.decimal or "point"
        preferred = normalise_number(word, mark)
        alternative = normalise_number(word, "point" if mark == "comma" else "comma")
        # `1,250` is unreadable if training showed no decimal mark.
        is_ambiguous = field.decimal is None and "," in word and preferred and alternative
        return word if is_ambiguous else preferred or alternative or word

    def read_posted(self, cell: object) -> float:
        """As `read`, and also in the notations and missing tokens that a file may have."""
        if not isinstance(cell, str):
            return self.read(cell)
        if self.is_missing_token(cell):
            return math.nan
        try:
            return self.read(cell)
        except CellError:
            return self.read(self.normalize_text(cell))

    def read(self, cell: object) -> float:
        """NaN for a missing value. Raises a `CellError`."""
        if isinstance(cell, list | dict):
            raise UnreadableError("must be a single value")
        if self.is_missing(cell):
            return math.nan
        if isinstance(cell, float) and not math.isfinite(cell):
            raise NotFiniteError("is not a finite number")
        if self.field.type in LEVELLED:
            return self._read_level(cell)
        if self._is_binary and (truth := TRUTHS.get(normalise_cell(cell))) is not None:
            return truth
        if self.field.type != "date":
            return _read_number(cell)
        days = read_date(cell)
        return math.nan if days in self._missing_dates else days

    def _read_level(self, cell: object) -> float:
        if isinstance(cell, str) and cell.strip() in self.codes:
            return self.codes[cell.strip()]
        for alias in _list_aliases(cell):
            if alias in self._alias_codes:
                return self._alias_codes[alias]
        if self.field.type == "boolean":
            raise UnreadableError("is not true or false")
        raise UnseenLevelError("is a level that the model has not seen")

    def write(self, value: float) -> Level:
        if self.levels:
            return self.levels[min(max(int(value), 0), len(self.levels) - 1)]
        if self.field.type == "date":
            timestamp = _EPOCH + timedelta(
                seconds=round(min(max(value, _FIRST_DAY), _LAST_DAY) * 86400)
            )
            return (timestamp.date() if self.field.steps_per_unit == 1 else timestamp).isoformat()
        return int(value) if self.field.steps_per_unit == 1 else value + 0.0


def _read_number(cell: object) -> float:
    number = _to_number(cell)
    if number is None and isinstance(cell, str):
        if censored := _CENSORED.fullmatch(cell.strip()):
            # Half the detection limit is the usual substitute for a value below it.
            limit = float(censored[2])
            number = limit / 2 if censored[1][0] in "<≤" and limit > 0 else limit
        elif _INFINITE.fullmatch(normalise_text(cell)):
            number = math.inf
    if number is None:
        raise UnreadableError("is not a number")
    if not abs(number) < MAX_MAGNITUDE:
        raise NotFiniteError("is not a finite number")
    return number


def _read_dates(codes: list[Level]) -> set[float]:
    """By value, as the code `1900-01-01` also stands for that day's midnight."""
    dates = set()
    for code in codes:
        with suppress(UnreadableError):
            dates.add(read_date(code))
    return dates


def read_date(cell: object) -> float:
    try:
        timestamp = datetime.fromisoformat(
            str(cell).strip() if isinstance(cell, str | date) else ""
        )
        if timestamp.tzinfo:
            timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    except ValueError, OverflowError:
        raise UnreadableError("is not an ISO date such as 2024-01-31") from None
    return (timestamp - _EPOCH) // timedelta(seconds=1) / 86400
