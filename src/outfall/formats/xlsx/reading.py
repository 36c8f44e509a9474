"""A sheet as a table: which sheet, where its header is, its types, and what was left out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns.arrays import Numbers
from outfall.columns.conversion import from_text
from outfall.columns.inference import infer_readings
from outfall.columns.matching import listed
from outfall.columns.reading import Reading
from outfall.columns.times import is_instant
from outfall.datasets.dataset import Dataset
from outfall.datasets.workspace import Workspace
from outfall.errors import SourceError
from outfall.formats.format import InputFile
from outfall.formats.xlsx.book import Holds, SheetCells
from outfall.formats.xlsx.finding import find_table
from outfall.formats.xlsx.package import Worksheet
from outfall.spec.options import SourceOptions


@dataclass(frozen=True)
class SheetTable:
    dataset: Dataset
    # Columns' places, from 0, by name.
    places: dict[str, int]
    # From 1. The header's row is 0 if there is none.
    header_row: int
    last_row: int
    # Of each of the dataset's rows.
    row_numbers: Numbers
    # What makes it more than a plain table, in words.
    extras: list[str]


def read_source(
    file: InputFile,
    sheets: Sequence[Worksheet],
    scan: Callable[[Worksheet], SheetCells],
    options: SourceOptions,
    workspace: Workspace,
) -> Dataset:
    """The named sheet, else the first that is shown and has anything on it."""
    shown, sheets = file.shown, [sheet for sheet in sheets if sheet.has_cells]
    names = listed(sheet.name for sheet in sheets)
    if file.sheet:
        sheets = [sheet for sheet in sheets if sheet.name.lower() == file.sheet.lower()]
        if not sheets:
            raise SourceError(f"{shown}: there is no sheet {file.sheet!r}. The sheets are {names}.")
    sheets = [sheet for sheet in sheets if not sheet.hidden] or sheets
    later = iter(sheets)
    tables = ((sheet, read_table(scan(sheet), options, shown, workspace)) for sheet in later)
    sheet, table = next((pair for pair in tables if pair[1]), (None, None))
    if sheet is None or table is None:
        raise SourceError(f"{shown} has no rows, and no header.")
    if len(table.places) == 1 and any(_has_text(scan(other)) for other in later):
        raise SourceError(
            f"{shown} has the sheets {names}, and {sheet.name!r} may be only a cover. "
            "Say which to read by adding ::NAME to the source."
        )
    if len(sheets) > 1:
        workspace.note(
            f"{shown}: read the sheet {sheet.name!r}, of {names}. "
            "For another, add ::NAME to the source."
        )
    return table.dataset


def _has_text(sheet: SheetCells) -> bool:
    return any(batch["text"].null_count < len(batch) for batch in sheet.cells())


def read_table(
    sheet: SheetCells,
    options: SourceOptions,
    shown: str,
    workspace: Workspace,
    *,
    as_target: bool = False,
    kept_places: Collection[int] = (),
) -> SheetTable | None:
    """None if the sheet is empty. In a target all text stays text, as it may be written back."""
    found = find_table(
        sheet, options, shown, workspace, fills_merged=not as_target, kept_places=kept_places
    )
    if found is None:
        return None
    header, named, grid, text = found
    header_row = header.rows[-1].number if header.rows else 0
    places = dict(zip(text.schema.names, grid.places, strict=True))
    holds = {name: grid.holds[place] for name, place in places.items()}
    if as_target:
        holds |= {name: Holds.MARKED_TEXT for name, kind in holds.items() if kind is Holds.TEXT}
    typed_numbers = grid.typed_numbers()
    doubtful = [name for name, place in places.items() if place in typed_numbers]
    # Whole numbers are the same with either decimal mark, so the text among them decides.
    fractions = grid.fractions(typed_numbers)
    as_text = {name: Holds.TEXT for name in doubtful if places[name] not in fractions}
    dataset = _typed(text, holds | as_text, options, shown, workspace)
    if options.decimal == "," or any(own.decimal == "," for own in dataset.readings.values()):
        _refuse_two_marks([name for name in doubtful if name not in as_text], dataset, shown)
    texts = [field.name for field in dataset.schema if field.type == pa.string()]
    mixed = [name for name in texts if holds[name] is Holds.VALUE]
    extras = {
        "columns without a name": header_row and len(named) < len(places),
        "columns of one name": len(set(named.values())) < len(named),
        f"cells of several types in {listed(mixed)}": mixed,
    }
    lost = [what for what, is_present in extras.items() if is_present]
    last_row = max(grid.last_row, header_row)
    return SheetTable(dataset, places, header_row, last_row, grid.row_numbers, lost)


def _refuse_two_marks(names: list[str], dataset: Dataset, shown: str) -> None:
    """These columns were read with a decimal point, though text on this sheet has a comma."""
    for name in names:
        if dataset.readings[name].type != pa.string():
            raise SourceError(
                f"{shown}: column {name!r} has cells with fractions, and numbers typed as text in "
                "which a point may stand between thousands. Make them all numbers, or if it does "
                "not, set the source option decimal=. to read it so.",
                option="decimal",
            )


def _typed(
    text: Dataset,
    holds: Mapping[str, Holds],
    options: SourceOptions,
    shown: str,
    workspace: Workspace,
) -> Dataset:
    """`holds` is the highest that each column has.

    Text is read as in a CSV file, unless its cells are formatted as text.
    """
    values = [name for name, kind in holds.items() if kind is Holds.VALUE]
    durations = [name for name in values if _are_durations(text, name)]

    def infer(names: list[str], options: SourceOptions, quiet: bool = False) -> dict[str, Reading]:
        note = (lambda _: None) if quiet else workspace.note
        return infer_readings(text.read_stored, names, options, shown, note) if names else {}

    # A number's cell has a decimal point, whatever text cells may have.
    with_point = options.model_copy(update={"decimal": "."})
    readings = infer([name for name in values if name not in durations], with_point)
    readings |= infer([name for name, kind in holds.items() if kind is Holds.TEXT], options)
    marked = infer([name for name, kind in holds.items() if kind < Holds.TEXT], options, quiet=True)
    for name, reading in marked.items():
        # Only a text cell can hold an instant.
        readings[name] = reading if is_instant(reading.type) else replace(reading, type=pa.string())
    return _with_durations(replace(text, readings=readings), durations)


def _are_durations(text: Dataset, name: str) -> bool:
    pattern = r"^PT-?\d{1,9}(\.\d{1,6})?S$"
    # Nearly always, the first few values say no.
    parts = (part for batch in text.read_stored() for part in (batch[name][:64], batch[name]))
    return not any(pc.match_substring_regex(part, pattern).false_count for part in parts)


def _with_durations(dataset: Dataset, names: list[str]) -> Dataset:
    """No reading covers durations, so they are stored typed."""
    types = dict.fromkeys(names, pa.duration("us"))
    schema = pa.schema((name, types.get(name, pa.string())) for name in dataset.stored_schema.names)

    def parse(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(
            [from_text(batch[field.name], field.type) for field in schema], schema
        )

    return dataset.through(partial(map, parse), stored_schema=schema) if names else dataset
