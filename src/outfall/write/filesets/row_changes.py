"""Changes to rows by their position: made in one pass, and taken back in another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from outfall.datasets.dataset import BATCH_ROWS, Batches, Dataset, empty_batch, with_starts
from outfall.datasets.fitting import conformed

KEPT, UPDATED, DELETED = range(3)
# One of those for each old row.
Operations = npt.NDArray[np.uint8]
Mask = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class KeyMatches:
    """`unmatched` counts the result's rows, the others the target's."""

    unmatched: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RowChanges:
    operations: Operations
    # For each updated row, in the file's order: the keys, and the columns that take new values.
    updates: Dataset
    inserts: Dataset
    matches: KeyMatches = field(default_factory=KeyMatches)

    @classmethod
    def of_append(cls, old_rows: int, inserts: Dataset) -> RowChanges:
        return cls(np.zeros(old_rows, np.uint8), Dataset.empty(), inserts)

    @property
    def is_empty(self) -> bool:
        return not (self.inserts.rows or self.operations.any())

    def applied_to(self, old: Batches) -> Batches:
        """The old rows that stay, in their order and with their new values."""
        return edited(old, self.operations, BatchCursor.over(self.updates))


class BatchCursor:
    """Hands out rows in any portions, whatever batches they come in."""

    def __init__(self, schema: pa.Schema, batches: Batches) -> None:
        self._batches = iter(batches)
        self._rest = empty_batch(schema)

    @classmethod
    def over(cls, rows: Dataset) -> BatchCursor:
        return cls(rows.schema, rows.batches())

    def take(self, rows: int) -> pa.RecordBatch:
        pieces = []
        while rows > self._rest.num_rows:
            pieces.append(self._rest)
            rows -= self._rest.num_rows
            self._rest = next(self._batches)
        pieces.append(self._rest.slice(0, rows))
        self._rest = self._rest.slice(rows)
        pieces = [piece for piece in pieces if piece.num_rows] or pieces[-1:]
        return pa.concat_batches(pieces) if len(pieces) > 1 else pieces[0]


def with_operations(
    batches: Batches, operations: Operations
) -> Iterator[tuple[pa.RecordBatch, Operations]]:
    """Each batch beside its rows' operations. Rows past the last one are left out."""
    for start, batch in with_starts(batches):
        own = operations[start : start + batch.num_rows]
        if len(own):
            yield batch.slice(0, len(own)), own


def edited(batches: Batches, operations: Operations, updates: BatchCursor) -> Batches:
    for batch, own in with_operations(batches, operations):
        rows, updated, stays = batch, own == UPDATED, own != DELETED
        if updated.any():
            new = updates.take(int(updated.sum()))
            rows = overlaid(batch, _replaced(batch.select(new.schema.names), new, updated))
        yield rows if stays.all() else rows.filter(stays)


def _replaced(old: pa.RecordBatch, new: pa.RecordBatch, where: Mask) -> pa.RecordBatch:
    """`new` has one row for each that is marked."""
    if new.num_rows == old.num_rows:
        return new
    order = np.arange(old.num_rows)
    order[where] = np.arange(old.num_rows, old.num_rows + new.num_rows)
    pairs = zip(old.columns, new.columns, strict=True)
    return pa.record_batch([pa.concat_arrays(pair).take(order) for pair in pairs], old.schema.names)


def overlaid(rows: pa.RecordBatch, cells: pa.RecordBatch) -> pa.RecordBatch:
    """`rows` with the columns that `cells` has swapped for those."""
    new, names = set(cells.schema.names), rows.schema.names
    columns = [(cells if name in new else rows)[name] for name in names]
    return pa.RecordBatch.from_arrays(columns, names)


@dataclass(frozen=True)
class BeforeImage:
    """Just the rows that an edit changed or removed, and where they stood."""

    stem: Path

    def save(self, old: Dataset, operations: Operations) -> None:
        # The array's name is part of the stored format.
        np.savez_compressed(f"{self.stem}.npz", fates=operations)
        packed = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(f"{self.stem}.arrows", old.schema, options=packed) as writer:
            for batch, own in with_operations(
                old.batches() if operations.any() else [], operations
            ):
                if own.any():
                    writer.write_batch(batch.filter(own != KEPT))

    def restored(self, current: Dataset, shown: str) -> Dataset:
        """The old rows, given the edited ones."""
        with pa.OSFile(f"{self.stem}.arrows") as file:
            schema = pa.ipc.open_stream(file).schema
        return Dataset(schema, lambda: self._restore(current, shown))

    def _restore(self, current: Dataset, shown: str) -> Iterator[pa.RecordBatch]:
        with np.load(f"{self.stem}.npz") as saved:
            operations: Operations = saved["fates"]
        survivors = with_operations(current.batches(), operations[operations != DELETED])
        untouched = Dataset(
            current.schema, lambda: (batch.filter(own == KEPT) for batch, own in survivors)
        )
        with pa.OSFile(f"{self.stem}.arrows") as file:
            reader = pa.ipc.open_stream(file)
            kept = BatchCursor.over(conformed(untouched, reader.schema, shown))
            before = BatchCursor(reader.schema, reader)
            for start in range(0, len(operations), BATCH_ROWS):
                changed = operations[start : start + BATCH_ROWS] != KEPT
                count = int(changed.sum())
                yield interleaved(kept.take(len(changed) - count), before.take(count), changed)


def interleaved(first: pa.RecordBatch, second: pa.RecordBatch, from_second: Mask) -> pa.RecordBatch:
    if not first.num_rows or not second.num_rows:
        return first if first.num_rows else second
    order = np.empty(len(from_second), np.int64)
    order[~from_second] = np.arange(first.num_rows)
    order[from_second] = np.arange(first.num_rows, len(order))
    return pa.concat_batches([first, second]).take(order)
