"""Finds the requested people's rows in a project's datasets. Each segment is read once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from sqlalchemy import select

from kinfill.db.blobs import CorruptBlobError, MissingBlobError
from kinfill.db.connection import Database
from kinfill.db.tables.datasets import DatasetRow, SegmentRow
from kinfill.services.editing.reprofiling import select_rows
from kinfill.services.erasure.identifiers import IdentifierMatcher
from kinfill.services.storage import segments
from kinfill.services.storage.dataset_store import read_dataset, read_profile
from kinfill.services.storage.segments import Block, Family
from kinfill.table import Table

_NO_MATCHES = pl.DataFrame(schema={"row": pl.UInt32, "loose": pl.String})


@dataclass
class SegmentScan:
    has_column: bool = False
    is_corrupt: bool = False
    candidates: list[pl.DataFrame] = field(default_factory=list)
    """For each matching column, its `Candidates.rows`."""
    exact_columns: list[str] = field(default_factory=list)
    is_erased: bool = False


@dataclass(frozen=True)
class FamilySnapshot:
    origin_id: str
    segments: Family
    datasets: list[DatasetRow]

    def list_chain(self, dataset_id: str) -> list[SegmentRow]:
        return segments.list_chain(self.segments, dataset_id)


class RowSearch:
    def __init__(self, database: Database, project: str, matcher: IdentifierMatcher) -> None:
        self._database, self._project, self.matcher = database, project, matcher
        self.scans: dict[str, SegmentScan] = {}  # by segment id
        self._matches: dict[str, pl.DataFrame] = {}

    def scan_project(self) -> list[FamilySnapshot]:
        """The project's datasets, once every one of their segments has been scanned."""
        self._matches.clear()  # a new file may show that a spelling is someone else's
        while True:
            families = self._load_families()
            try:
                for family in families:
                    for dataset in family.datasets:
                        self._scan_dataset(family, dataset)
            except MissingBlobError:
                # A dataset was deleted meanwhile, unless the same ones are still there.
                if _list_ids(self._load_families()) == _list_ids(families):
                    raise
            else:
                return families

    def list_matches(self, segment_id: str) -> pl.DataFrame:
        """The people's rows that the segment still has, with the columns `row` and `loose`."""
        if segment_id not in self._matches:
            scan = self.scans[segment_id]
            self._matches[segment_id] = (
                _NO_MATCHES
                if scan.is_erased or not scan.candidates
                else self.matcher.select_matches(pl.concat(scan.candidates))
            )
        return self._matches[segment_id]

    def list_matched_segments(self, family: FamilySnapshot) -> set[str]:
        return {id for id in family.segments if id in self.scans and self.list_matches(id).height}

    def mark_erased(self, segment_ids: Iterable[str]) -> None:
        for segment_id in segment_ids:
            self.scans[segment_id].is_erased = True
        self._matches.clear()

    def count_ambiguous_rows(self, segment_id: str) -> int:
        if not (candidates := self.scans[segment_id].candidates):
            return 0
        rows = pl.concat(candidates)
        return rows["row"].n_unique() - self.matcher.select_matches(rows)["row"].n_unique()

    def mark_kept_rows(self, chain: list[SegmentRow]) -> pl.Series:
        masks = []
        for segment in chain:
            masks.append(np.ones(sum(segment.block_sizes), bool))
            masks[-1][self.list_matches(segment.id)["row"].to_numpy()] = False
        return pl.Series(np.concatenate(masks))

    def is_corrupt(self, chain: list[SegmentRow]) -> bool:
        return any(self.scans[segment.id].is_corrupt for segment in chain)

    def iter_matched_tables(self, family: FamilySnapshot) -> Iterator[Table]:
        """The people's rows, from the newest dataset that has each."""
        unseen = self.list_matched_segments(family)
        for dataset in reversed(family.datasets):
            chain = family.list_chain(dataset.id)
            ids = unseen.intersection(segment.id for segment in chain)
            if ids and not self.is_corrupt(chain):
                unseen -= ids
                table = read_dataset(self._database, dataset.id)
                yield select_rows(table, ~self.mark_kept_rows(chain))

    def _load_families(self) -> list[FamilySnapshot]:
        origin_ids = select(SegmentRow.origin_id).join(DatasetRow, DatasetRow.id == SegmentRow.id)
        origin_ids = origin_ids.where(DatasetRow.project_id == self._project).distinct()
        families = []
        with self._database.begin_read() as session:
            for origin_id in session.scalars(origin_ids).all():
                datasets = segments.list_family_datasets(session, origin_id)
                members = segments.load_origin(session, origin_id)
                live = [dataset for dataset in datasets if dataset.id in members]
                families.append(FamilySnapshot(origin_id, members, live))
        return families

    def _scan_dataset(self, family: FamilySnapshot, dataset: DatasetRow) -> None:
        for segment in [s for s in family.list_chain(dataset.id) if s.id not in self.scans]:
            try:
                self.scans[segment.id] = self._scan_segment(segment, dataset.id)
            except CorruptBlobError:
                self.scans[segment.id] = SegmentScan(is_corrupt=True)

    def _scan_segment(self, segment: SegmentRow, dataset_id: str) -> SegmentScan:
        with self._database.begin_read() as session:
            profile = read_profile(session, dataset_id)
        names = self.matcher.find_columns(column.name for column in profile.columns)
        scan = SegmentScan(has_column=bool(names))
        parts: dict[str, list[pl.Series]] = {name: [] for name in names}
        for key in segments.list_blocks([segment]) if names else ():
            block = segments.read_blocks(self._database, [key])[0]
            for name in names:
                parts[name].append(_get_identifiers(block, name))
        keeps_case = profile.dialect.options.get("letter_case") == "keep"
        for name, cells in parts.items():
            if cells:
                found = self.matcher.find_candidates(
                    pl.concat(cells), is_strict=name in segment.exact_columns, keeps_case=keeps_case
                )
                scan.candidates.append(found.rows)
                scan.exact_columns += [name] * found.is_strict
        return scan


def _get_identifiers(block: Block, name: str) -> pl.Series:
    """Text as it was sent, since reading may have merged spellings that are different people."""
    cells = block.frame.get_column(name).alias("")
    if cells.dtype != pl.String or name not in block.source.columns:
        return cells
    return block.source.get_column(name).alias("").set(cells.is_null(), None)


def _list_ids(families: list[FamilySnapshot]) -> set[str]:
    return {dataset.id for family in families for dataset in family.datasets}
