"""Rows as a sheet's XML. They wait in a temporary file, since columns' widths come before them."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns import arrays
from outfall.columns.arrays import joined
from outfall.columns.conversion import Rules
from outfall.columns.matching import find_name
from outfall.errors import TargetError
from outfall.formats.xlsx.encoding import MAX_COLUMNS, MAX_ROWS, CellWriter
from outfall.formats.xlsx.markup import DECLARATION, column_letters
from outfall.formats.xlsx.package import Content, Package
from outfall.formats.xlsx.sheet_xml import read_rows
from outfall.formats.xlsx.styles import Styles
from outfall.spec.options import FileOptions
from outfall.wording import counted

_CELLS_AT_ONCE = 150_000
_WIDTHS = 8, 60


class SheetWriter:
    """`places` has each column's place on the sheet, from 0. `designed_styles` go by place."""

    def __init__(
        self,
        places: Mapping[str, int],
        rows_above: int,
        styles: Styles,
        counts_from_1904: bool,
        options: FileOptions,
        target: str,
        note: Callable[[str], None],
        designed_styles: Mapping[int, int],
    ) -> None:
        self.places = set(places.values())
        names = sorted(places, key=places.__getitem__)
        self.width = places[names[-1]] + 1
        if self.width > MAX_COLUMNS:
            raise TargetError(
                f"{target}: a sheet holds {MAX_COLUMNS:,} columns, and this would have "
                f"{self.width:,}. Leave some out, or use another format."
            )
        formats = {
            find_name(name, names, "column_formats", target): format
            for name, format in options.column_formats.items()
        }
        self.formatted_places = {places[name] for name in formats}
        self._columns = [
            CellWriter(
                name,
                column_letters(places[name]),
                target,
                styles,
                Rules.of(name, options),
                counts_from_1904,
                formats.get(name),
                designed_styles.get(places[name], 0),
            )
            for name in names
        ]
        self._styles, self._target, self._note = styles, target, note
        self._file = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115 (closed by `discard`)
        self.last_row = self._rows_above = rows_above
        self.size = self._blank_rows = 0

    def header_cells(self, row: int, names: Collection[str]) -> str:
        style = self._styles.number("@", bold=True)
        return "".join(
            re.sub(r' s="\d+"', f' s="{style}"', cell[0].as_py(), count=1)
            for column in self._columns
            if column.name in names
            for cell in [column.cells(pa.array([column.name]), pa.array([str(row)]), -1)]
        )

    def write(self, batch: pa.RecordBatch) -> None:
        if self.last_row + batch.num_rows > MAX_ROWS:
            raise TargetError(
                f"{self._target}: a sheet holds {MAX_ROWS:,} rows, its header included, and this "
                "would have more. Split the result, say with {row.column} in the sheet's name, "
                "or use another format."
            )
        step = max(_CELLS_AT_ONCE // len(self._columns), 500)
        for start in range(0, batch.num_rows, step):
            self._write(batch.slice(start, step))

    def _write(self, batch: pa.RecordBatch) -> None:
        rows = pa.array(np.arange(batch.num_rows) + self.last_row + 1).cast(pa.string())
        before = self.last_row - self._rows_above
        cells = [column.cells(batch[column.name], rows, before) for column in self._columns]
        if len(cells) == 1:  # a cell with no value tells a NULL from the end of the sheet
            cells = [
                pc.coalesce(cells[0], joined(f'<c r="{self._columns[0].letters}', rows, '"/>'))
            ]
        elif all(column.null_count for column in cells):
            self._blank_rows += int(np.all([column.is_null() for column in cells], axis=0).sum())
        parts = ('<row r="', rows, '">', *cells, "</row>", "")
        markup = pc.binary_join_element_wise(*parts, null_handling="replace")
        self.size += self._file.write(arrays.text_bytes(markup)[1].data)
        self.last_row += batch.num_rows

    def close(self) -> None:
        for column in self._columns:
            for reason in sorted(column.why_text):
                self._note(f"{self._target}: column {column.name!r}: {reason} written as text.")
        if self._blank_rows:
            self._note(
                f"{self._target}: {counted(self._blank_rows, 'row')} of only NULLs. "
                "Such rows are blank there, and most readers skip them."
            )

    def discard(self) -> None:
        self._file.close()

    def rows(self) -> Iterator[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(2**20):
            yield chunk

    def new_sheet(self, namespace: str, header: str) -> Content:
        """A whole sheet of these rows, below the cells of `header` if there are any."""
        above = self._rows_above
        frozen = (
            f'<pane ySplit="{above}" topLeftCell="A{above + 1}" activePane="bottomLeft" '
            'state="frozen"/>'
        )
        widths = "".join(
            f'<col min="{number}" max="{number}" width="{_width(column)}" customWidth="1"/>'
            for number, column in enumerate(self._columns, min(self.places) + 1)
        )
        corner = f"{self._columns[-1].letters}{max(self.last_row, 1)}"
        start = (
            f'{_opening(namespace)} ref="A1:{corner}"/><sheetViews>'
            f'<sheetView workbookViewId="0">{frozen if header else ""}</sheetView></sheetViews>'
            f"<cols>{widths}</cols><sheetData>"
        ) + (f'<row r="{above}">{header}</row>' if header else "")
        return Content(self.size, lambda: chain([start.encode()], self.rows(), [_END]))


_END = b"</sheetData></worksheet>"


def is_written_by_outfall(package: Package, part: str) -> bool:
    """Any other program begins the XML in its own way, even if it changes nothing."""
    opening = _opening(package.namespace).encode()
    with package.reading(), package.open(part) as file:
        return file.read(len(opening)) == opening


def written_places(package: Package, part: str) -> set[int]:
    """The columns of a sheet that Outfall made. Each has a width, even if it has no cell."""
    _, start = next(read_rows(package, part))
    return {int(number) - 1 for number in re.findall(rb'<col min="(\d+)"', start)}


def _opening(namespace: str) -> str:
    return f'{DECLARATION}<worksheet xmlns="{namespace}"><dimension'


def _width(column: CellWriter) -> int:
    # The user's format may add separators, decimals or a unit.
    shown = column.width + len(column.format or "") // 2
    return min(max(max(shown, len(column.format or "")) + 2, _WIDTHS[0]), _WIDTHS[1])
