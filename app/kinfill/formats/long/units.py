"""Converts between units of measurement as laboratories spell them, and as UCUM does.

pint supplies each symbol's size. A numerator and a denominator never cancel, because HbA1c in
`%` and in `mmol/mol` are both dimensionless and yet not proportional.
"""

import math
import re
import unicodedata
from collections import Counter
from functools import cache, lru_cache
from typing import Any, NamedTuple

_MAX_UNIT_LENGTH = 60
_SUPERSCRIPTS = re.compile("[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_TERM = re.compile(r"(?:10\^(-?\d\d?)|([1-9]\d{0,8}))? ?(?:([a-z_%]+)\^?([1-4])?)?")
_MOLAR = re.compile(r"^([munp])M$")
# Applied in order, to lower-case text.
_NOTATIONS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[{(]?1[.,]73[_. ]?m\^?2[})]?", "body_surface"),
        (r"\{[^}]*\}|^\(.*\)$|[\[\]]|\b(?:cells?|beats?|breaths?)\b|#", ""),
        (r"(?:[x\u00d7*] ?)?\b10 ?(?:\*\*?|\^|e)\+?(?=-?\d)|[x\u00d7] ?10 ?[*^e]", "10^"),
        (r" ?\bper\b ?", "/"),
        (r"\bmc(?=g|l|mol)|\u03bc", "u"),
        (r"\b(?:cu ?mm|cmm)\b", "ul"),
        (r"^(?:k|th|thou|thous|thousand)(?=/(?:ul|mm\^?3))", "10^3"),
        (r"^(?:m|mil|mill|million|mio)(?=/(?:ul|mm\^?3))", "10^6"),
        (r"\b([umk]?)(?:i?u|units?|i\.u\.|ie)(?![a-z])", r"\1iu"),
        (r"^(?:\u00b0 ?|deg(?:rees?)?[ _]?)?(?:c|cel)$", "celsius"),
        (r"^(?:\u00b0 ?|deg(?:rees?)?[ _]?)?f$", "fahrenheit"),
        (r"_(?:av|i)\b", ""),
        (r"^bpm$", "/min"),
        (r"^percent$", "%"),
        (r"\bgm\b", "g"),
        (r"\bmm ?hg\b", "torr"),
        (r"\bkpa\b", "kilopascal"),
    )
]


class Conversion(NamedTuple):
    """`converted = factor * value + offset`."""

    factor: float = 1.0
    offset: float = 0.0

    def apply(self, value: float) -> float:
        return self.factor * value + self.offset

    def invert(self, value: float) -> float:
        return (value - self.offset) / self.factor


IDENTITY = Conversion()


def find_conversion(unit: str, target: str) -> Conversion | None:
    """None unless the two are commensurable. An unknown unit converts only to itself."""
    if unit == target:
        return IDENTITY
    (kind, to_base), (target_kind, target_to_base) = _parse_unit(unit), _parse_unit(target)
    if kind != target_kind:
        return None
    factor = to_base.factor / target_to_base.factor
    offset = target_to_base.invert(to_base.offset)
    is_identity = math.isclose(factor, 1) and abs(offset) < 1e-9
    return IDENTITY if is_identity else Conversion(factor, offset)


@lru_cache(4096)
def _parse_unit(unit: str) -> tuple[object, Conversion]:
    """A key that is equal for commensurable units, and the conversion to their base unit."""
    if len(unit) > _MAX_UNIT_LENGTH:
        return unit, IDENTITY
    text = _normalise_notation(unit)
    if text in ("celsius", "fahrenheit"):
        zero, one = (_load_registry().Quantity(x, text).m_as("kelvin") for x in (0, 1))
        return "temperature", Conversion(one - zero, zero)
    dimensions: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    factor = 1.0
    for index, part in enumerate(text.split("/")):
        for term in re.split(r"[.*]", part):
            if (match := _TERM.fullmatch(term.strip())) is None:
                return text, IDENTITY
            size, powers = _measure_symbol(match[3]) if match[3] else (1.0, {})
            exponent = int(match[4] or 1)
            size = size**exponent * float(match[2] or f"1e{match[1] or 0}")
            factor = factor / size if index else factor * size
            dimensions[index > 0].update({name: n * exponent for name, n in powers.items()})
    if not 0 < factor < math.inf:
        return text, IDENTITY
    return tuple(frozenset(side.items()) for side in dimensions), Conversion(factor)


def _normalise_notation(unit: str) -> str:
    text = _SUPERSCRIPTS.sub(lambda match: f"^{match[0]}", unit.strip())
    text = unicodedata.normalize("NFKC", text).replace("\u03bcM", "uM")
    # Exports change letter case freely, and no result is in megagrams.
    text = _MOLAR.sub(r"\1mol/l", text).lower()
    for pattern, replacement in _NOTATIONS:
        text = pattern.sub(replacement, text)
    return text.strip()


def _measure_symbol(symbol: str) -> tuple[float, dict[str, int]]:
    """Its size in base units, and its dimensions. An unknown symbol is a dimension of its own."""
    import pint

    registry = _load_registry()
    try:
        quantity = registry.Quantity(1, registry.get_name(symbol)).to_base_units()
    except pint.PintError:
        return 1.0, {symbol: 1}
    if not quantity.dimensionality or "[temperature]" in quantity.dimensionality:
        return 1.0, {symbol: 1}
    return float(quantity.magnitude), dict(quantity.dimensionality)


@cache
def _load_registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    for definition in ("iu = [biological_activity]", "eq = [equivalents]", "osm = [osmoles]"):
        registry.define(definition)
    return registry
