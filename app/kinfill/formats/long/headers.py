"""What a column's name says of its part in a long table."""

import re

from kinfill.identity.headers import is_person_name_header, is_time_header, split_words

_VARIABLE = re.compile(
    r"(?:lab(?:oratory)?|obs(?:ervation)?|measurement|result|lb|vs|eg)?"
    r"(?:test|param(?:eter|etre|etro)?|var(?:iable)?|analyte?|assay|item|measure|component|"
    r"concept|loinc|code|(?:bio)?marker|metric|vital|sign|label|name|type|key|description|"
    r"untersuchung|examen|analyse|prueba)+(?:id|cd|num|desc|display|text|sourcevalue)?"
    r"|lab|measurement|observation"
)
_VALUE = re.compile(
    r"(?:lab|test|obs(?:ervation|erved)?|measure(?:ment|d)?|num(?:eric)?|ord)?"
    r"(?:value|val|result|reading|wert|messwert|ergebnis|valeur|resultat|valor|resultado)+"
    r"(?:num(?:eric)?|asnumber|text|raw)?|aval|measurement|(?:lb|vs|eg)(?:orres|stres[cn])"
)
_UNIT = re.compile(
    r".*(?:units?|uom|einheit|unite|unidad)(?:name|code|sourcevalue|ofmeasure(?:ment)?)?"
    r"|.*(?:orresu|stresu)|avalu"
)
_SAMPLING = re.compile(r"collect|chart|sampl|specimen|draw|taken|effective|measure|obs|abnahme")
_OTHER_EVENT = re.compile(r"birth|dob|death|dod|admi|disch|store|enrol|order|verif|updat|creat")
_TIME = re.compile(r"time|date|zeit|datum|offset|dtc$|dttm|(?:lb|vs|a)dy$")
_SUBJECT = re.compile(r"pat|subj|person|particip|stay|fall|mrn|animal|^(?:id|pid|pt|case)$")


def _join_words(name: str) -> str:
    return "".join(split_words(name))[:100]


def is_variable_header(name: str) -> bool:
    return bool(_VARIABLE.fullmatch(_join_words(name))) and not is_person_name_header(name)


def is_value_header(name: str) -> bool:
    return bool(_VALUE.fullmatch(_join_words(name)))


def is_unit_header(name: str) -> bool:
    return bool(_UNIT.fullmatch(_join_words(name)))


def is_subject_header(name: str) -> bool:
    return bool(_SUBJECT.search(_join_words(name)))


def is_timestamp_header(name: str) -> bool:
    return is_time_header(name) or bool(_TIME.search(_join_words(name)))


def rank_time_header(name: str) -> int:
    """1 for the time of sampling, -1 for that of another event, such as a birth, and else 0."""
    words = _join_words(name)
    return 1 if _SAMPLING.search(words) else -bool(_OTHER_EVENT.search(words))
