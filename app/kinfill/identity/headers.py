"""What a column's name says of its content."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|#")


def _to_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PERSON = (
    "patient|pat|pt|subject|subj|usubj|participant|person|respondent|resp|member|customer|user"
)
_RECORD = (
    "record|rec|case|row|hospital|hosp|study|sample|specimen|encounter|admission|account|"
    "accession|chart|nhs|serial|medicalrecord|socialsecurity"
)
_KEY_WORDS = _to_set("id ids identifier mrn seqn ssn uuid guid uid npi phone telephone")
_KEY_COMPOUND = re.compile(
    rf"(?:{_PERSON}|{_RECORD})(?:id|number|num|nbr|no|nr|key|#)|pid|idn(?:o|r|um)|unnamed0"
)
_PERSON_KEY = re.compile(
    rf"(?:{_PERSON}|nhs|mrn|ssn|seqn|medicalrecord|socialsecurity).*"
    r"|(?:record|study)?id|pid|hosp(?:ital)?(?:number|num|no|nr)"
)
_PERSON_NAME = re.compile(
    rf".*(?:(?:{_PERSON}|first|last|middle|given|family|maiden|full|sur|fore|nick|mothers?|"
    r"fathers?|parent|spouse|guardian|contact|kin|vor|nach)names?|nextofkin)\d*|[fl]name|prenom"
)
_CONTACT_WORDS = _to_set(
    "email mail phone telephone tel mobile fax address addr street postcode zip zipcode postal "
    "passport iban initials"
)
_NOTE_WORDS = _to_set("note notes comment comments remark remarks narrative freetext")
_VOCABULARY_WORDS = _to_set(
    "ward unit department dept specialty speciality service clinic site centre center hospital "
    "facility school drug drugs medication medications med meds medicine treatment therapy "
    "regimen vaccine diagnosis diagnoses diag dx icd disease condition cause procedure operation "
    "test analyte parameter variable item question organism pathogen gene code codes snomed sct "
    "loinc ndc atc rxnorm rxcui drg cpt concept category class type group arm status stage "
    "country state county region race ethnicity language religion occupation education species "
    "product brand insurer payer"
)
_DURATION_WORDS = _to_set("year yr age month week day hour minute time")
_QUANTITY_WORDS = _DURATION_WORDS | _to_set(
    "date timestamp epoch datetime count total amount cost charge price income salary revenue "
    "population value load volume weight northing easting"
)
_TIME_WORDS = _DURATION_WORDS | _to_set(
    "t date timestamp datetime charttime visit wave period occasion occ round cycle timepoint"
)
_TIME_QUALIFIERS = _to_set(
    "of since from at in on study follow up followup chart obs observation measurement exam sample "
    "collection number num no index baseline admission enrolment enrollment elapsed point"
)
_BIRTH_WORDS = _to_set("dob birth birthdate birthday born dateofbirth brthdtc brthdt")
_AGE_WORDS = _BIRTH_WORDS | _to_set("age yob")
_SEX_WORDS = _to_set("sex gender")

MAX_DESCRIPTIVE_LEVELS = 12


def split_words(name: str) -> list[str]:
    """`patientID` and `Patient id` both give `patient`, `id`."""
    return [word.lower() for word in _WORD.findall(name)]


def _has_word(name: str, words: frozenset[str]) -> bool:
    return any(word in words or word.removesuffix("s") in words for word in split_words(name))


def is_key_header(name: str, levels: list[str] | None) -> bool:
    words = split_words(name)
    if _KEY_COMPOUND.fullmatch("".join(words)) or "".join(words) in _KEY_WORDS:
        return True
    # A few levels under `site_id` or `ID consult` describe a record.
    if levels and len(levels) <= MAX_DESCRIPTIVE_LEVELS:
        return False
    words = [word for word in words if not word.isdigit()]
    return bool(words) and (
        words[0] in _KEY_WORDS
        or words[-1] in _KEY_WORDS
        or bool(_KEY_COMPOUND.fullmatch("".join(words[-2:])))
    )


def is_person_key_header(name: str) -> bool:
    """Of an identifier: whether it numbers people, as opposed to visits, sites or tests."""
    return bool(_PERSON_KEY.fullmatch("".join(split_words(name))))


def is_person_name_header(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch("".join(split_words(name))))


def is_bare_name_header(name: str) -> bool:
    """`name` or `patient`: a person's, unless the values say otherwise."""
    return bool(re.fullmatch(rf"names?|nom|{_PERSON}", "".join(split_words(name))))


def is_contact_header(name: str) -> bool:
    return _has_word(name, _CONTACT_WORDS)


def is_note_header(name: str) -> bool:
    return _has_word(name, _NOTE_WORDS)


def is_vocabulary_header(name: str) -> bool:
    """Whether the name is of a controlled vocabulary, such as wards, drugs or diagnoses."""
    personal = is_contact_header(name) or is_note_header(name) or is_person_name_header(name)
    return _has_word(name, _VOCABULARY_WORDS) and not personal


def is_duration_header(name: str) -> bool:
    return _has_word(name, _DURATION_WORDS)


def is_quantity_header(name: str) -> bool:
    return _has_word(name, _QUANTITY_WORDS)


def is_time_header(name: str) -> bool:
    """Whether the name is of a point in time, unlike `prothrombin_time` or `sleep_hours`."""
    allowed = _TIME_WORDS | _TIME_QUALIFIERS
    words = split_words(name)
    return _has_word(name, _TIME_WORDS) and all(_has_word(word, allowed) for word in words)


def is_age_header(name: str) -> bool:
    return _has_word(name, _AGE_WORDS)


def is_birth_header(name: str) -> bool:
    """Of a date: whether it is a date of birth."""
    return _has_word(name, _BIRTH_WORDS)


def is_sex_header(name: str) -> bool:
    return _has_word(name, _SEX_WORDS)
