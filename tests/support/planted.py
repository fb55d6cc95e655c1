"""A synthetic table with one planted person, and a search of a whole database for their values."""

import random
import struct

import polars as pl
from sqlalchemy import select

from kinfill.db.base import list_tables
from kinfill.db.blobs import Blob, read_blob

MRN, WARD, WEIGHT = "ZQ-0017", "zqplantedward", 111.2917
_NEEDLES = [
    *(str(value).encode() for value in (MRN, WARD, WEIGHT)),
    *(struct.pack(code, WEIGHT) for code in ("<d", "<f")),
]
HEADER = "mrn,visit,age,ward,weight,pressure"


def build_visit_rows(person_count=40, visit_count=3, first_person=100):
    """Lines of CSV, ordered by visit so that a person's rows lie in different partitions."""
    rng, rows = random.Random(first_person), []
    for person in range(first_person, first_person + person_count):
        age, usual_weight = rng.randint(20, 90), rng.gauss(80, 9)
        for visit in range(1, visit_count + 1):
            weight = rng.gauss(usual_weight, 2)
            pressure = round(rng.gauss(80 + 0.5 * age + 0.3 * weight, 5))
            cells = [rng.choice(["east", "west"]), f"{weight:.4f}", pressure]
            cells = ["" if rng.random() < 0.2 else str(cell) for cell in cells]
            rows.append((visit, ",".join([f"ZQ-{person:04}", str(visit), str(age), *cells])))
    return [line for _, line in sorted(rows)]


def plant_person(rows, visit_count=3):
    """Theirs is the highest weight, and the only stay in their ward."""
    rows = list(rows)
    for visit in range(visit_count):
        line = f"{MRN},{visit + 1},55,{WARD},{WEIGHT},{140 + visit}"
        rows.insert(visit * len(rows) // visit_count + 1, line)
    return rows


def to_csv(rows):
    return "\n".join([HEADER, *rows]).encode()


def has_planted_value(data):
    if data.startswith(b"PAR1"):
        data = repr(pl.read_parquet(data).rows()).encode()
    return any(needle in data for needle in _NEEDLES)


def read_blobs(database):
    """Every blob, decrypted, by its owner and name."""
    with database.begin_read() as session:
        keys = session.execute(select(Blob.owner, Blob.name)).all()
        return {tuple(key): read_blob(session, *key) for key in keys}


def find_planted_values(database):
    """The owner and name of each blob that holds one, and `("table", name)` for each table."""
    found = {key for key, data in read_blobs(database).items() if has_planted_value(data)}
    with database.begin_read() as session:
        for table in list_tables():
            if table.name != "blob_chunks":
                rows = session.execute(select(table)).all()
                if has_planted_value(repr([tuple(row) for row in rows]).encode()):
                    found.add(("table", table.name))
    return found
