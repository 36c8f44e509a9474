"""The table on a sheet: its cells without titles, footers and totals, as rows of text."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from outfall.datasets.dataset import Dataset
from outfall.datasets.workspace import Workspace
from outfall.errors import SourceError
from outfall.formats.header import name_columns, renaming_notes
from outfall.formats.layout.body import Body
from outfall.formats.layout.footer import find_footer, rows_wanted
from outfall.formats.layout.header import Header, find_header
from outfall.formats.layout.titles import TOP_ROWS
from outfall.formats.xlsx.book import CELLS, SheetCells
from outfall.formats.xlsx.grid import Cells, Grid, as_rows, places_in
from outfall.spec.options import SourceOptions
from outfall.wording import counted


class FoundTable(NamedTuple):
    header: Header
    # The header's text, by place.
    named: dict[int, str]
    grid: Grid
    text: Dataset


def find_table(
    sheet: SheetCells,
    options: SourceOptions,
    shown: str,
    workspace: Workspace,
    *,
    fills_merged: bool,
    kept_places: Collection[int] = (),
) -> FoundTable | None:
    """None if the sheet is empty. What is left out is reported.

    A place with no name and no value is not a column, unless it is among `kept_places`.
    """
    cells = Cells(workspace.spool(Dataset(CELLS, sheet.cells)), options.skip_rows or 0)
    if not (top := cells.top(TOP_ROWS)):
        return None
    used = sorted(places_in(top))
    # As Outfall writes a sheet. Its rows are data, whatever they look like.
    is_literal = sheet.is_generated and len(top.get(1, ())) == len(used) and cells.are_all_marked(1)
    header = find_header(as_rows(top, used, is_literal=is_literal), options, shown)
    names = header.cells if is_literal else map(str.strip, header.cells)
    named = {place: name for place, name in zip(used, names, strict=False) if name}
    cells = replace(cells, below=header.rows[-1].number if header.rows else min(top) - 1)

    tail = cells.tail(rows_wanted(options))
    wide = sorted(places_in(tail) | named.keys())
    footer = find_footer(as_rows(tail, wide, is_literal=is_literal), len(wide), options, shown)
    if footer.rows:
        tail = {row: own for row, own in tail.items() if row < footer.rows[0].number}
        cells = replace(cells, until=max(tail, default=cells.below))
    merges = [merge for merge in sheet.merges if merge.first_row < merge.last_row and fills_merged]

    def as_text(cells: Cells) -> tuple[Grid, Dataset]:
        grid = Grid(cells, {*named, *kept_places}, options.null, merges)
        if not grid.places:
            raise SourceError(f"{shown} has no rows above its footer, and no header.")
        names = name_columns([named.get(place) for place in grid.places], shown)
        return grid, workspace.spool(grid.as_text(names))

    grid, text = as_text(cells)
    notes = header.notes(shown) + footer.notes(shown)
    notes += renaming_notes([named.get(place) for place in grid.places], text.schema.names, shown)
    if (blank_rows := grid.last_row - cells.below - text.count()) > 0:
        notes.append(f"{shown}: skipped {counted(blank_rows, 'blank row')}.")
    # The same header, on just the columns that the table has.
    header_cells = {row.number: top[row.number] for row in header.rows}
    own_rows = as_rows(header_cells, grid.places, is_literal=is_literal)
    body = Body(
        text.read_stored,
        text.count(),
        replace(header, rows=[row for row in own_rows if row.filled]),
        as_rows(tail, grid.places, is_literal=is_literal),
        footer,
        may_repeat_header=len(grid.places) > 1 and not is_literal,
    )
    if positions := body.not_data(options, shown, notes.append):
        grid, text = as_text(replace(cells, without=grid.row_numbers[positions].tolist()))
    for note in notes:
        workspace.note(note)
    return FoundTable(header, named, grid, text)
