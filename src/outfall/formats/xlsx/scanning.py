"""A sheet's XML as a stream of cells: where each is, what it holds and its value as text.

python-calamine is faster, but cannot be used here. It gives a formula that was never calculated
as a blank, and does not say which cells are formulas or are formatted as text. It also holds a
sheet's whole rectangle in memory: 800 MB for just the two cells A1 and AZ500000.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns import arrays
from outfall.columns.text import to_text
from outfall.formats.xlsx.book import CELLS, Holds, Merge, never_calculated
from outfall.formats.xlsx.elements import Elements, Tags
from outfall.formats.xlsx.encoding import (
    DAY_MILLISECONDS,
    DAY_OF_1970,
    DAYS_FROM_1970_TO_10000,
    FIRST_DAY,
    MAX_ROWS,
)
from outfall.formats.xlsx.markup import column_place, unescaped
from outfall.formats.xlsx.package import Package, Worksheet
from outfall.formats.xlsx.styles import Shows, what_styles_show
from outfall.threads import map_in_order

_CHUNK_BYTES = 2 * 2**20
_MAX_ROW_BYTES = 128 * 2**20
_MAX_SHARED_BYTES = 2**30
# The prefix of an element's name, if its namespace has one.
_NS = r"(?:\w+:)?"
_ASIDES = re.compile(rb"<!--.*?-->|<!\[CDATA\[(.*?)\]\]>", re.DOTALL)
_END_OF_ROWS = re.compile(rf"</{_NS}sheetData>|<{_NS}sheetData\s*/>".encode())
_MERGE = re.compile(rb"""mergeCell\s+ref\s*=\s*["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")


class Scanner:
    def __init__(self, package: Package, sheet: Worksheet, *, needs_results: bool = True) -> None:
        """With `needs_results`, a formula that was never calculated is refused."""
        self._package, self._sheet, self._needs_results = package, sheet, needs_results
        self._from_1904 = package.counts_from_1904
        with package.reading():
            self._shows = np.array([*what_styles_show(package), Shows.NUMBER])
            self._shared_strings = _shared_strings(package)
        self.merges: list[Merge] = []
        self.formula_rows: list[int] = []
        self._shares_text = False

    @property
    def is_generated(self) -> bool:
        return not (self._shares_text or self.formula_rows)

    def cells(self) -> Iterator[pa.RecordBatch]:
        with self._package.reading():
            yield from map_in_order(lambda piece: self._cells(*piece), self._rows())

    def _rows(self) -> Iterator[tuple[_Rows, arrays.Numbers]]:
        numbers = np.zeros(1, np.int64)
        for rows in map_in_order(_Rows.of, self._sheet_data()):
            numbers = _counted_on(np.concatenate([numbers[-1:], rows.stated]))
            if (np.diff(numbers) <= 0).any() or numbers[-1] > MAX_ROWS:
                raise ValueError("its rows are out of order, or too many")
            if len(rows.stated):
                yield rows, numbers[1:]

    def _sheet_data(self) -> Iterator[bytes]:
        """What follows the rows may have elements of the same names."""
        chunks = _chunks(self._package, self._sheet.part, "row", "worksheet")
        for chunk in chunks:
            # A search for one byte is many times as fast, and few rows have this one.
            end = _END_OF_ROWS.search(chunk) if b"h" in chunk and b"sheetData" in chunk else None
            yield chunk[: end.start()] if end else chunk
            for rest in chain([chunk[end.end() :]], chunks) if end else ():
                self.merges += [
                    Merge(column_place(letters.decode()), int(first), int(last))
                    for letters, first, last in _MERGE.findall(rest)
                ]

    def _cells(self, rows: _Rows, numbers: arrays.Numbers) -> pa.RecordBatch:
        cells = rows.cells
        letters = _attribute(cells.outlines, "r", "[A-Z]{1,3}", r"\d*")
        stated = arrays.each_distinct(letters, column_place, pa.int64()).fill_null(-1)
        place = cells.each(stated).to_numpy().copy()
        # Where places are not stated, each row counts from its own start.
        place[(np.diff(rows.of_cells, prepend=-1) > 0) & (place < 0)] = 0
        row, place = numbers.take(rows.of_cells), _counted_on(place)
        holds, text = self._contents(cells, row, place)
        batch = pa.record_batch([row, place, holds, text], schema=CELLS)
        return batch.filter(holds.is_valid()) if holds.null_count else batch

    def _contents(
        self, cells: Elements, rows: arrays.Numbers, places: arrays.Numbers
    ) -> tuple[pa.Array, pa.Array]:
        outlines = cells.outlines
        type, style = _attribute(outlines, "t").fill_null("n"), _attribute(outlines, "s")
        is_formula = pc.match_substring_regex(outlines, r"<f[\s/>]")
        if is_formula.true_count:
            self.formula_rows.append(int(rows[np.asarray(cells.each(is_formula))][-1]))
        unknown = pc.and_not(pc.and_(is_formula, _value(outlines).is_null()), pc.equal(type, "str"))
        if unknown.true_count and self._needs_results:
            first = pc.index(cells.each(unknown), True).as_py()
            raise never_calculated(self._package.shown, rows[first], places[first])
        styles = style.cast(pa.int64()).fill_null(0).to_numpy()
        shows = self._shows[np.minimum(styles, len(self._shows) - 1)]
        text = self._text(cells, type, shows)
        is_text = pc.is_in(type, pa.array(["s", "str", "inlineStr"]))
        texts = np.where(shows == Shows.TEXT, Holds.MARKED_TEXT, Holds.TEXT)
        holds = pc.if_else(is_text, texts, int(Holds.VALUE)).cast(pa.int8())
        blank = pc.if_else(pc.or_(style.is_valid(), is_formula), None, int(Holds.NOTHING))
        return pc.if_else(
            text.is_valid(), cells.each(holds), cells.each(blank.cast(pa.int8()))
        ), text

    def _text(self, cells: Elements, types: pa.Array, shows: arrays.Numbers) -> pa.Array:
        """`types` and `shows` are those of the outlines. Cells are read type by type."""
        parts, order = [pa.array([], pa.string())], np.zeros(len(cells.indices), np.int64)
        for type in pc.unique(types).to_pylist():
            chosen = np.asarray(pc.equal(types, type)).take(cells.indices)
            own = cells.filter(chosen)
            order[chosen] = np.arange(len(own.indices)) + sum(map(len, parts))
            parts.append(self._values(type, own, shows.take(own.indices)))
        return pa.concat_arrays(parts).take(order)

    def _values(self, type: str, cells: Elements, shows: arrays.Numbers) -> pa.Array:
        if type == "inlineStr":
            has_string = pc.match_substring_regex(cells.outlines, r"<is\b")
            return arrays.keep(unescaped(cells.text(_runs)), cells.each(has_string))
        text = cells.text(_value)
        match type:
            case "n":
                return _numbers(pc.ascii_trim_whitespace(text), shows, self._from_1904)
            case "s":
                self._shares_text = True
                return self._shared_strings.take(text.cast(pa.int64()))
            case "b":
                return text.cast(pa.bool_()).cast(pa.string())
        return unescaped(text)


@dataclass(frozen=True)
class _Rows:
    # Their numbers, with -1 where a row states none.
    stated: arrays.Numbers
    cells: Elements
    # For each cell, the index of its row.
    of_cells: arrays.Numbers

    @classmethod
    def of(cls, markup: bytes) -> _Rows:
        tags = Tags(markup)
        rows, cells = tags.named("row"), tags.named("c")
        numbers = tags.plain_numbers("row", rows) or _attribute(tags.markup(rows), "r")
        stated = numbers.cast(pa.int64()).fill_null(-1)
        rows = np.append(rows, tags.last)
        firsts = cells.searchsorted(rows)
        cells = cells[firsts[0] :]
        of_cells = np.repeat(np.arange(len(stated)), np.diff(firsts))
        next_tags = np.minimum(np.append(cells, tags.last)[1:], rows.take(of_cells + 1))
        return cls(stated.to_numpy(), tags.elements("c", cells, next_tags), of_cells)


def _shared_strings(package: Package) -> pa.Array:
    part = package.linked("sharedStrings")
    if part is None:
        return pa.array([], pa.string())
    if package.size(part) > _MAX_SHARED_BYTES:
        raise NotImplementedError("its distinct text is over 1 GB")
    chunks = _chunks(package, part, "si", "sst")
    return pa.concat_arrays(list(map_in_order(_strings, chunks)))


def _strings(markup: bytes) -> pa.Array:
    tags = Tags(markup)
    items = tags.named("si")
    return unescaped(tags.elements("si", items, np.append(items, tags.last)[1:]).text(_runs))


def _chunks(package: Package, part: str, element: str, root: str) -> Iterator[bytes]:
    """The part's XML in pieces, each cut at the end of an `element`."""
    held = b""
    with package.open(part) as file:
        while chunk := file.read(max(_CHUNK_BYTES, len(held))):
            held += chunk
            unfinished = len(held)
            # A search for one byte is many times as fast.
            if b"!" in held and b"<!" in held:
                held = _ASIDES.sub(lambda found: escape((found[1] or b"").decode()).encode(), held)
                unfinished = held.find(b"<!") % (len(held) + 1)
            closing = re.search(rf"</{_NS}{element}>".encode(), held[:unfinished])
            if closing:
                end = held.rindex(closing[0], 0, unfinished) + len(closing[0])
                yield held[:end]
                held = held[end:]
            if len(held) > _MAX_ROW_BYTES:
                raise NotImplementedError("a row is over 128 MB")
    if not re.search(rf"(</{_NS}{root}>|<{_NS}{root}\b[^>]*/>)\s*$".encode(), held):
        raise ValueError(f"its part {part} is not whole XML in UTF-8")
    yield held


def _extract(markup: pa.Array, pattern: str) -> pa.Array:
    return pc.struct_field(pc.extract_regex(markup, pattern), 0)


def _attribute(elements: pa.Array, name: str, value: str = r"\w+", rest: str = "") -> pa.Array:
    return _extract(elements, rf"""^[^>]*?\s{name}\s*=\s*["'](?P<it>{value}){rest}["']""")


def _value(cells: pa.Array) -> pa.Array:
    return _extract(cells, r"<v(?:\s[^>]*)?>(?P<it>[^<]+)<")


def _runs(elements: pa.Array) -> pa.Array:
    """The text of strings, which may be in several runs, without their phonetic guides."""
    opening, closing = r"<t(?:\s[^>]*[^/>])?\s*>", "</t>"

    def of_several(mask: pa.Array) -> pa.Array:
        text = pc.replace_substring_regex(elements.filter(mask), r"(?s)<rPh\b.*?rPh>", "")
        return pc.replace_substring_regex(text, rf"(?s).*?(?:{opening}([^<]*){closing}|$)", r"\1")

    text = _extract(elements, rf"{opening}(?P<it>[^<]*)<").fill_null("")
    several = pc.match_substring_regex(elements, r"<r(?:Ph)?[\s>]")
    return arrays.patch(text, several, of_several)


def _counted_on(stated: arrays.Numbers) -> arrays.Numbers:
    """Where a number is not stated (-1), it is one more than the last."""
    index = np.arange(len(stated))
    last = np.maximum.accumulate(np.where(stated >= 0, index, 0))
    return stated[last] + index - last


def number_text(stored: pa.Array) -> pa.Array:
    """As Excel means them: it stores 19.99 as 19.989999999999998."""

    def shortest(mask: pa.Array) -> pa.Array:
        text = to_text(stored.filter(mask).cast(pa.float64()))
        is_round = pc.ends_with(text, ".0")
        return arrays.patch(text, is_round, lambda own: arrays.byte_slices(text.filter(own), 0, -2))

    is_whole = pc.match_substring_regex(stored, r"^(0|-?[1-9]\d*)$")
    return arrays.patch(stored, pc.invert(is_whole), shortest)


def _numbers(stored: pa.Array, shows: arrays.Numbers, from_1904: bool) -> pa.Array:
    """Dates are stored as counts of days."""
    stored = arrays.keep(stored, pc.not_equal(stored, ""))
    if shows.max() < Shows.DATE:
        return number_text(stored)
    days = stored.cast(pa.float64()).fill_null(-1).to_numpy()
    is_clock = (shows >= Shows.DATE) & (days >= 0)
    is_clock &= days < DAY_OF_1970[from_1904] + DAYS_FROM_1970_TO_10000
    # The 29 February 1900 of Excel's calendar never was.
    is_clock &= from_1904 | (shows == Shows.DURATION) | (np.floor(days) != FIRST_DAY[False] - 1)
    text = number_text(arrays.keep(stored, pa.array(~is_clock)))
    return arrays.patch(
        text, pa.array(is_clock), lambda _: _clocks(days[is_clock], shows[is_clock], from_1904)
    )


def _clocks(days: arrays.Numbers, shows: arrays.Numbers, from_1904: bool) -> pa.Array:
    # Excel keeps time to the millisecond. Further digits come from dividing by a day.
    counts = np.rint(days * DAY_MILLISECONDS).astype(np.int64)
    start = DAY_OF_1970[from_1904] - (not from_1904) * (days < FIRST_DAY[False])
    moments = pa.array(counts - start * DAY_MILLISECONDS, pa.timestamp("ms"))
    first_day = counts < DAY_MILLISECONDS
    as_text = {
        pa.date32(): (moments, (shows == Shows.DATE) & (counts % DAY_MILLISECONDS == 0)),
        pa.time32("ms"): (moments, first_day & ((shows == Shows.TIME) | (not from_1904))),
        pa.duration("ms"): (pa.array(counts), shows == Shows.DURATION),
    }
    text = to_text(moments)
    for type, (values, chosen) in as_text.items():
        if chosen.any():
            text = pc.replace_with_mask(text, chosen, to_text(values.filter(chosen).cast(type)))
    return text
