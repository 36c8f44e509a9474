"""Some of a dataset's rows or columns, wherever they are read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from outfall.datasets.dataset import Batches, Dataset, empty_batch, with_starts


def picked(dataset: Dataset, positions: npt.NDArray[np.int64], *, wanted: bool) -> Dataset:
    """The rows at these positions, which rise from 0, or else all the others."""

    def pick(batches: Batches, rows_before: int) -> Iterator[pa.RecordBatch]:
        for start, batch in with_starts(batches, rows_before):
            first, last = positions.searchsorted([start, start + batch.num_rows])
            kept = np.full(batch.num_rows, not wanted)
            kept[positions[first:last] - start] = wanted
            yield batch.filter(kept)

    return dataset.numbered(pick, rows=None)


def masked(batches: Batches, wanted: npt.NDArray[np.bool_]) -> Iterator[pa.RecordBatch]:
    """`wanted` has a flag for each row."""
    for start, batch in with_starts(batches):
        yield batch.filter(wanted[start : start + batch.num_rows])


class RowPicker:
    """Takes rows by position in one pass, and reads no further than the last that is asked for."""

    def __init__(self, batches: Batches) -> None:
        self._batches = iter(batches)
        self._start, self._batch = 0, empty_batch(pa.schema([]))

    def at(self, positions: npt.NDArray[np.int64]) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """Parts of `positions`, each with its rows. No position is below one before it."""
        first = 0
        while first < len(positions):
            end = self._start + self._batch.num_rows
            if positions[first] >= end:
                self._start, self._batch = end, next(self._batches)
                continue
            part = slice(first, int(positions.searchsorted(end)))
            first = part.stop
            yield part, self._batch.take(positions[part] - self._start)


def only(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Just these columns, so that no others are decoded or parsed."""
    names = list(dict.fromkeys(names))
    selected = dataset.through(
        lambda batches: (batch.select(names) for batch in batches),
        stored_schema=pa.schema(dataset.stored_schema.field(name) for name in names),
        readings={name: reading for name, reading in dataset.readings.items() if name in names},
    )
    return replace(selected, read_stored=partial(dataset.read_columns, names))
