"""Where on a sheet the rows of a result belong, among titles, totals and whatever else is there."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from outfall.datasets.dataset import Dataset
from outfall.datasets.workspace import Workspace
from outfall.errors import TargetError
from outfall.formats.format import every_row
from outfall.formats.layout.titles import TOP_ROWS
from outfall.formats.xlsx import grid
from outfall.formats.xlsx.book import CELLS, Holds, Merge
from outfall.formats.xlsx.encoding import MAX_ROWS
from outfall.formats.xlsx.markup import child, children, column_letters, text_of
from outfall.formats.xlsx.package import Package, Worksheet
from outfall.formats.xlsx.reading import SheetTable, read_table
from outfall.formats.xlsx.references import Cells, Corner, copied, overlap, references
from outfall.formats.xlsx.scanning import Scanner
from outfall.formats.xlsx.sheet_xml import END, START, Formulas, read_rows
from outfall.formats.xlsx.writing import is_written_by_outfall, written_places


@dataclass(frozen=True)
class Wanted:
    """What an action knows of its place on the sheet."""

    names: Sequence[str] = ()
    header: bool = True
    start_cell: str | None = None


@dataclass
class TableArea:
    places: range
    # At least one. Those at the end may be blank, and wait for data.
    rows: range
    has_header: bool
    # The Excel table that it is, if any.
    table_part: str | None = None
    # None if it has no columns yet.
    table: SheetTable | None = None
    # For each column that holds only formulas: their rows, with each as if it stood in the first.
    calculated: dict[int, dict[int, str]] = field(default_factory=dict)
    has_other_formulas: bool = False
    # The places of cells beside its rows, each with the last row that has one.
    beside: dict[int, int] = field(default_factory=dict)
    # Of those, the ones that seem to say something about the rows they stand in.
    annotations: list[int] = field(default_factory=list)
    has_wider_footer: bool = False
    # It begins at A1, and the sheet has no other cells and no formulas.
    is_plain: bool = False
    # As Outfall makes a sheet, with no one's formatting.
    is_generated: bool = False

    @classmethod
    def at_corner(cls, width: int, has_header: bool) -> TableArea:
        """For a sheet with no cells."""
        return cls(range(width), range(1 + has_header, 2 + has_header), has_header)

    @property
    def header_row(self) -> int:
        return self.rows.start - 1 if self.has_header else 0

    @property
    def last_filled(self) -> int:
        return max(self.table.last_row if self.table else 0, self.rows.start - 1)


def find_area(
    package: Package, sheet: Worksheet, wanted: Wanted, target: str, workspace: Workspace
) -> TableArea | None:
    """None if there is nothing on the sheet, and nothing says where its rows should begin."""
    scanned = _ScannedSheet(package, sheet, workspace)
    area = _excel_table(package, sheet, wanted, target) or scanned.find(wanted)
    if area is None:
        return None
    area.calculated = scanned.calculated_columns(area)
    if area.table_part:
        area.calculated = _declared_formulas(package, area) | area.calculated
    options = every_row(header=area.has_header, skip_rows=max(area.header_row - 1, 0))
    window = _Window(scanned.cells, area, scanned.is_generated)
    kept = () if area.has_header else scanned.columns_without_header(area, len(wanted.names))
    area.table = read_table(
        window, options, package.shown, workspace, as_target=True, kept_places=kept
    )
    if area.table and area.has_header and area.table.header_row != area.header_row:
        raise TargetError(
            f"{target}: the header belongs in row {area.header_row}, which is blank, but there are "
            "cells below it. Set start_cell to the header's first cell, or set header=false."
        )
    scanned.look_around(area, wanted)
    return area


def _excel_table(
    package: Package, sheet: Worksheet, wanted: Wanted, target: str
) -> TableArea | None:
    """The one at `start_cell`, or else the one with most of the result's columns."""
    start = Cells.parse(wanted.start_cell) if wanted.start_cell else None
    lower, candidates = {name.lower() for name in wanted.names}, []
    for part in (link.part for link in package.links(sheet.part) if link.kind == "table"):
        root = package.xml(part)
        cells = Cells.parse(root.getAttribute("ref"))
        if start and not (overlap(start.rows, cells.rows) and overlap(start.places, cells.places)):
            continue
        has_header = root.getAttribute("headerRowCount") != "0"
        first = cells.rows.start + has_header
        stop = max(cells.rows.stop - int(root.getAttribute("totalsRowCount") or 0), first + 1)
        names = {own.getAttribute("name").lower() for own in children(child(root, "tableColumns"))}
        if start or not wanted.header or not lower or lower & names:
            candidate = TableArea(cells.places, range(first, stop), has_header, part)
            candidates.append((len(lower & names), root.getAttribute("ref"), candidate))
    most = max((shared for shared, _, _ in candidates), default=0)
    best = {cells: area for shared, cells, area in candidates if shared == most}
    if len(best) > 1:
        raise TargetError(
            f"{target}: the sheet has the Excel tables {' and '.join(best)}. "
            "Set start_cell to the first cell of the one to fill."
        )
    area = next(iter(best.values()), None)
    if area and not area.has_header and wanted.header:
        raise TargetError(f"{target}: the sheet's Excel table has no header. Set header=false.")
    return area


def _declared_formulas(package: Package, area: TableArea) -> dict[int, dict[int, str]]:
    """An Excel table with no rows has its columns' formulas only in its definition."""
    assert area.table_part
    columns = children(child(package.xml(area.table_part), "tableColumns"))
    formulas = (child(column, "calculatedColumnFormula") for column in columns)
    return {
        place: {area.rows.start: text}
        for place, text in zip(area.places, map(text_of, formulas), strict=False)
        if text
    }


class _ScannedSheet:
    def __init__(self, package: Package, sheet: Worksheet, workspace: Workspace) -> None:
        scanner = Scanner(package, sheet, needs_results=False)
        self.cells = workspace.spool(Dataset(CELLS, scanner.cells))
        self.is_generated = scanner.is_generated and is_written_by_outfall(package, sheet.part)
        self._package, self._part = package, sheet.part
        self._name = sheet.name.lower()
        # By row, then by place.
        self._formulas: dict[int, dict[int, str]] = {}
        reader = Formulas()
        for row, markup in read_rows(package, sheet.part) if scanner.formula_rows else ():
            if row not in (START, END) and (formulas := reader.of_row(row, markup)):
                self._formulas[row] = formulas
        # Of each cell with a value that is no formula's result.
        found = [np.zeros((3, 0), np.int32), *map(self._constants, self.cells.read_stored())]
        self._rows, self._places, self._holds = np.concatenate(found, axis=1)

    @cached_property
    def _written(self) -> set[int]:
        return written_places(self._package, self._part) if self.is_generated else set()

    def _places_in_rows(self, rows: range) -> np.ndarray:
        return self._places[(self._rows >= rows.start) & (self._rows < rows.stop)]

    def _constants(self, batch: pa.RecordBatch) -> np.ndarray:
        batch = batch.filter(batch["text"].is_valid())
        cells = np.array([batch[name] for name in ("row", "place", "holds")], np.int32)
        if not self._formulas:
            return cells
        pairs = zip(cells[0].tolist(), cells[1].tolist(), strict=True)
        return cells[
            :, np.array([at not in self._formulas.get(row, ()) for row, at in pairs], bool)
        ]

    def find(self, wanted: Wanted) -> TableArea | None:
        if wanted.start_cell:
            start = Corner.parse(wanted.start_cell)
            row, place = start.row or 1, start.place or 0
            names = grid.Cells(self.cells, row - 1, row).top(1).get(row, {})
            has_names = wanted.header and place in names
            stop = _end_of_run(names, place, 1) + 1 if has_names else place + len(wanted.names)
            places = range(place, max(stop, place + 1))
        elif not (top := grid.Cells(self.cells, 0).top(TOP_ROWS)):
            return None
        elif wanted.header:
            row, places = _find_header(top, wanted.names)
        else:
            used = grid.places_in(top).union(np.unique(self._places).tolist(), self._written)
            row, places = 1, range(min(used), max(used) + 1)
        first = row + wanted.header
        last = self._last_row(first, places, is_alone=self.is_generated and not wanted.start_cell)
        return TableArea(places, range(first, last + 1), wanted.header)

    def columns_without_header(self, area: TableArea, width: int) -> Collection[int]:
        """A blank place is a column if Outfall wrote it, or if a result this wide needs it."""
        used = np.intersect1d(self._places_in_rows(area.rows), area.places)
        # `start_cell` does not say where the columns end.
        stop = area.places.stop if area.table_part else used.max(initial=-1) + 1
        shown = range(area.places.start, stop)
        return shown if len(shown) == width else self._written.intersection(area.places)

    def _last_row(self, first: int, places: range, *, is_alone: bool) -> int:
        """The table ends above its totals, or above a blank row that a note or a title follows."""
        inside = (self._rows >= first) & np.isin(self._places, places)
        rows, counts = np.unique(self._rows[inside], return_counts=True)
        with_values = self._rows[inside & (self._holds == Holds.VALUE)]
        summed, end = first, MAX_ROWS + 1
        for row in np.setdiff1d(list(self._formulas), with_values).tolist():
            if last := self._last_summed(row, first, places):
                summed, end = last, row
                break
        if is_alone:
            # Blank cells at the end of a lone column are rows of NULL.
            batches = self.cells.read_stored()
            return max([first, *(batch["row"][-1].as_py() for batch in batches if len(batch))])
        if len(places) > 1:
            follows_gap = np.diff(rows, prepend=first - 1) > 1
            is_text = ~np.isin(rows, with_values)
            is_header = is_text & bool(len(with_values)) & (counts == len(places))
            end = int(rows[follows_gap & (is_text & (counts == 1) | is_header)].min(initial=end))
        calculated = (
            row for row, own in self._formulas.items() if any(place in places for place in own)
        )
        used = [summed, *(row for row in calculated if row < end), rows[rows < end].max(initial=0)]
        return max(first, min(int(max(used)), end - 1))

    def _last_summed(self, row: int, first: int, places: range) -> int | None:
        """For a row of totals, the last row that they add up."""
        ends = [
            cells.rows[-1]
            for place, formula in self._formulas[row].items()
            if place in places
            for sheet, cells in references(formula)
            if sheet in (None, self._name) and cells.end and overlap(cells.places, places)
            if cells.rows.start <= first < cells.rows.stop <= row
        ]
        return max(ends, default=None)

    def calculated_columns(self, area: TableArea) -> dict[int, dict[int, str]]:
        typed_in = set(np.unique(self._places_in_rows(area.rows)).tolist())
        columns: dict[int, dict[int, str]] = {}
        for row, formulas in self._formulas.items():
            for place, formula in formulas.items() if row in area.rows else ():
                if place in area.places and place in typed_in:
                    area.has_other_formulas = True
                elif place in area.places:
                    columns.setdefault(place, {})[row] = copied(formula, area.rows.start - row)
        return columns

    def look_around(self, area: TableArea, wanted: Wanted) -> None:
        outside = ~np.isin(self._places, area.places)
        others = list(
            zip(self._rows[outside].tolist(), self._places[outside].tolist(), strict=True)
        )
        others += [(row, place) for row, own in self._formulas.items() for place in own]
        for row, place in sorted(others):
            if row in area.rows and place not in area.places:
                area.beside[place] = row
        edges = (area.places.start - 1, area.places.stop)
        area.has_wider_footer = any(row >= area.rows.stop and at in edges for row, at in others)
        named = {place for row, place in others if row == area.header_row}
        area.annotations = [
            place
            for place, last in area.beside.items()
            if place in edges
            or (place in named and last == area.last_filled and not wanted.start_cell)
        ]
        at_corner = (area.places.start, area.rows.start - area.has_header) == (0, 1)
        is_all = not others and self._rows.max(initial=0) < area.rows.stop
        area.is_plain = at_corner and is_all and not area.table_part
        area.is_generated = self.is_generated


def _find_header(top: grid.Excerpt, names: Sequence[str]) -> tuple[int, range]:
    """The first row that has most of the names. If none has any, the first of the widest."""
    lower = {name.strip().lower() for name in names}
    named = {
        row: [place for place, text in cells.items() if text.strip().lower() in lower]
        for row, cells in top.items()
    }
    row = max(top, key=lambda row: len(named[row]))
    if not named[row]:
        row = max(top, key=lambda row: len(top[row]))
    found = named[row] or list(top[row])
    return row, range(
        _end_of_run(top[row], min(found), -1), _end_of_run(top[row], max(found), 1) + 1
    )


def _end_of_run(cells: dict[int, str], place: int, step: int) -> int:
    while place + step in cells:
        place += step
    return place


@dataclass
class _Window:
    """The cells of an area, as if they were all of the sheet. Calculated columns are blank."""

    all_cells: Dataset
    area: TableArea
    is_generated: bool
    merges: list[Merge] = field(default_factory=list)
    formula_rows: list[int] = field(default_factory=list)

    def cells(self) -> Iterator[pa.RecordBatch]:
        area = self.area
        for batch in grid.Cells(
            self.all_cells, area.rows.start - 1 - area.has_header, area.rows[-1]
        ):
            rows, places = batch["row"].to_numpy(), batch["place"].to_numpy()
            is_result = np.isin(places, list(area.calculated)) & (rows != area.header_row)
            yield batch.filter(np.isin(places, area.places) & ~is_result)


def describe_columns(places: Sequence[int]) -> str:
    letters = ", ".join(map(column_letters, sorted(places)))
    return f"column {letters}" if len(places) == 1 else f"columns {letters}"
