"""A sheet's cells, which come one by one, as rows and columns."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns import arrays
from outfall.datasets.dataset import Dataset, gathered
from outfall.formats.layout.rows import Row
from outfall.formats.xlsx.book import Holds, Merge
from outfall.threads import map_in_order

_CELLS_AT_ONCE = 1_000_000
# Few rows have more cells than this.
_USUAL_WIDTH = 100
_TYPED_NUMBER = r"^ *-?\d[\d.,]*[.,]\d+ *$"

# The text of some rows, by row and place.
Excerpt = dict[int, dict[int, str]]


@dataclass(frozen=True)
class Cells:
    """The scanned cells below a row, up to another, and without some."""

    dataset: Dataset
    below: int
    until: int = 2**31
    without: Sequence[int] = ()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self.dataset.read_stored():
            rows = batch["row"].to_numpy()
            first, end = rows.searchsorted([self.below + 1, self.until + 1])
            batch, rows = batch[first:end], rows[first:end]
            yield batch.filter(~np.isin(rows, self.without)) if self.without else batch

    def top(self, count: int) -> Excerpt:
        """The first rows that have any text."""
        top: Excerpt = {}
        for filled in map(_filled, self):
            top |= _excerpt(filled, pc.unique(filled["row"])[: count - len(top)])
            if len(top) == count:
                break
        return top

    def tail(self, count: int) -> Excerpt:
        """The last rows that have any text."""
        tail: Excerpt = {}
        for batch in self:
            filled = _filled(batch[-count * _USUAL_WIDTH :])
            # Its first row may be cut.
            if len(pc.unique(filled["row"])) <= count:
                filled = _filled(batch)
            tail |= _excerpt(filled, pc.unique(filled["row"])[-count:])
            tail = dict(list(tail.items())[-count:])
        return tail

    def are_all_marked(self, row: int) -> bool:
        """Whether the cells of one of the first rows are all formatted as text."""
        batch = next(batch for batch in self if len(batch))
        holds = batch["holds"].filter(pc.equal(batch["row"], row))
        return pc.unique(holds).to_pylist() == [Holds.MARKED_TEXT]


def _filled(cells: pa.RecordBatch) -> pa.RecordBatch:
    return cells.filter(pc.not_equal(pc.utf8_trim_whitespace(cells["text"]), ""))


def _excerpt(cells: pa.RecordBatch, rows: pa.Array) -> Excerpt:
    excerpt: Excerpt = {}
    for cell in cells.filter(pc.is_in(cells["row"], rows)).to_pylist():
        excerpt.setdefault(cell["row"], {})[cell["place"]] = cell["text"]
    return excerpt


def places_in(excerpt: Excerpt) -> set[int]:
    return {place for cells in excerpt.values() for place in cells}


def as_rows(excerpt: Excerpt, places: Sequence[int], *, is_literal: bool) -> list[Row]:
    """One blank row stands for each gap."""
    numbers = sorted({*excerpt, *(row - 1 for row in list(excerpt)[1:])})
    return [
        Row([excerpt.get(row, {}).get(place) for place in places], row, is_literal)
        for row in numbers
    ]


class _MergedRows:
    """In one column, the cells that are merged over several rows. Each row gets their value."""

    def __init__(self, merges: list[Merge]) -> None:
        _, self._firsts, self._lasts = np.array(sorted(merges)).T
        self._values = np.full(len(merges), None)

    def filled(self, text: pa.Array, rows: arrays.Numbers) -> pa.Array:
        """It must be given all rows, in order."""
        merge = self._firsts.searchsorted(rows, "right") - 1
        is_first = self._firsts[merge] == rows
        self._values[merge[is_first]] = text.filter(is_first).to_numpy(zero_copy_only=False)
        is_merged = (merge >= 0) & (rows <= self._lasts[merge])
        return pc.coalesce(text, pa.array(self._values[merge], pa.string(), mask=~is_merged))


def _indices(rising: arrays.Numbers, among_them: arrays.Numbers) -> arrays.Numbers:
    """As `np.searchsorted`, by a table."""
    table = np.empty(rising[-1] - rising[0] + 1, np.int64)
    table[rising - rising[0]] = np.arange(len(rising))
    return table.take(among_them - rising[0])


class Grid:
    """The rows that are not blank, in the columns that are named or have a value."""

    def __init__(
        self, cells: Cells, named: Collection[int], nulls: list[str], merges: Sequence[Merge]
    ) -> None:
        self._cells, self._nulls = cells, nulls
        by_place = groupby(sorted(merges), lambda merge: merge.place)
        self._merged = {place: _MergedRows(list(own)) for place, own in by_place}
        # The highest that each column has, by its place.
        self.holds = dict.fromkeys(named, Holds.NOTHING)
        self._with_text: set[int] = set()
        last_cell = last_value = 0
        for batch in filter(len, cells):
            is_filled = np.asarray(batch["text"].is_valid())
            rows, places, holds = (batch[name].to_numpy() for name in ("row", "place", "holds"))
            last_cell, last_value = int(rows[-1]), int(rows[is_filled].max(initial=last_value))
            for pair in pc.unique((places * len(Holds) + holds)[is_filled]).to_pylist():
                place, own = divmod(pair, len(Holds))
                self.holds[place] = Holds(max(self.holds.get(place, own), own))
                if own != Holds.VALUE:
                    self._with_text.add(place)
        self.places = sorted(self.holds)
        # The sheet's numbers for the rows that `as_text` has given.
        self.row_numbers: arrays.Numbers = np.zeros(0, np.int64)
        # With one column, a blank row is a NULL.
        self._is_lone = len(self.places) == 1
        self.last_row = last_cell if self._is_lone else last_value

    def typed_numbers(self) -> set[int]:
        """The places that have values, and also numbers typed as text with a point or comma."""
        mixed = {place for place in self._with_text if self.holds[place] is Holds.VALUE}
        return self._places_with(_TYPED_NUMBER, mixed, in_values=False)

    def fractions(self, places: set[int]) -> set[int]:
        """Those of the places that have true fractions."""
        return self._places_with(r"\.", places, in_values=True)

    def _places_with(self, pattern: str, among: set[int], *, in_values: bool) -> set[int]:
        found: set[int] = set()
        for batch in self._cells if among else ():
            is_chosen = np.isin(batch["place"].to_numpy(), list(among))
            chosen = batch.filter(
                is_chosen & ((batch["holds"].to_numpy() == Holds.VALUE) == in_values)
            )
            places = chosen["place"].filter(pc.match_substring_regex(chosen["text"], pattern))
            found.update(pc.unique(places).to_pylist())
        return found

    def as_text(self, names: list[str]) -> Dataset:
        schema = pa.schema([(name, pa.string()) for name in names])
        return Dataset(schema, lambda: gathered(self._batches(schema)))

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for numbers, texts in map_in_order(lambda rows: self._texts(*rows), self._rows()):
            pairs = zip(texts, self.places, strict=True)
            yield pa.record_batch([self._column(*pair, numbers) for pair in pairs], schema)

    def _rows(self) -> Iterator[tuple[pa.RecordBatch, arrays.Numbers]]:
        """Cells that have a value, and the numbers of some of their rows."""
        done, step = self._cells.below, max(_CELLS_AT_ONCE // len(self.places), 1)
        for batch in self._cells:
            filled = batch.drop_null() if batch["text"].null_count else batch
            rows = filled["row"].to_numpy()
            numbers = rows[np.diff(rows, prepend=0) > 0]
            if self._is_lone and batch.num_rows:
                last = batch["row"][-1].as_py()
                numbers, done = np.arange(done + 1, last + 1), last
            self.row_numbers = np.concatenate([self.row_numbers, numbers])
            for start in range(0, len(numbers), step):
                yield filled, numbers[start : start + step]

    def _texts(
        self, cells: pa.RecordBatch, numbers: arrays.Numbers
    ) -> tuple[arrays.Numbers, list[pa.Array]]:
        """These rows' numbers, and their text at each place."""
        rows = cells["row"].to_numpy()
        first, end = np.searchsorted(rows, [numbers[0], numbers[-1] + 1])
        grid = np.full((len(self.places), len(numbers)), -1)
        columns = _indices(np.array(self.places), cells["place"].to_numpy()[first:end])
        grid[columns, _indices(numbers, rows[first:end])] = np.arange(first, end)
        return numbers, [cells["text"].take(pa.array(column, mask=column < 0)) for column in grid]

    def _column(self, text: pa.Array, place: int, rows: arrays.Numbers) -> pa.Array:
        if place in self._merged:
            text = self._merged[place].filled(text, rows)
        # Among numbers, an empty string is what an export leaves for no value.
        if self.holds[place] is Holds.VALUE:
            text = arrays.keep(text, pc.not_equal(pc.binary_length(text), 0))
        nulls = self._nulls
        return arrays.keep(text, pc.invert(pc.is_in(text, pa.array(nulls)))) if nulls else text
