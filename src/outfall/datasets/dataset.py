"""A result: a schema, and a way to read its rows as Arrow batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import pyarrow as pa

from outfall.columns.guessed import has_mark
from outfall.columns.reading import Reading
from outfall.datasets.cluster import BatchChange, Cluster
from outfall.datasets.cluster import Batches as Batches
from outfall.datasets.definition import TableDefinition

BATCH_ROWS = 65_536

_GATHERED_BYTES = 8 * 2**20

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """Rows are read lazily, and never all held in memory.

    A text file's columns are stored as they were typed, each with a `Reading` that gives it
    its type. So `1.50` is a number to Parquet, and still `1.50` to a table's text column.
    """

    stored_schema: pa.Schema
    read_stored: Callable[[], Batches]
    rows: int | None = None
    readings: Mapping[str, Reading] = field(default_factory=dict)
    # False if reading again is impossible, slow or holds a connection open: jobs spool those.
    repeatable: bool = True
    # The same rows, for other machines to read.
    cluster: Cluster | None = None
    # In one of a cluster's shards: how many rows the earlier ones have.
    rows_before: int = 0
    # That of the table which the rows were read from.
    definition: TableDefinition | None = None

    @classmethod
    def of(cls, table: pa.Table) -> Dataset:
        return cls(table.schema, lambda: table.to_batches(BATCH_ROWS), table.num_rows)

    @classmethod
    def empty(cls, schema: pa.Schema | None = None) -> Dataset:
        """It has no rows and, without a schema, no columns."""
        return cls(pa.schema([]) if schema is None else schema, list, 0)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(
            stored.with_type(self.readings[stored.name].type)
            if stored.name in self.readings
            else stored
            for stored in self.stored_schema
        )

    def is_guessed(self, name: str) -> bool:
        """Whether this column's type was found from its values."""
        source = self.definition and self.definition.columns.get(name)
        is_marked = has_mark(self.stored_schema.field(name))
        is_read = name in self.readings and not self.readings[name].of_database
        return is_marked or is_read or bool(source and source.unlimited)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, typed as `schema` says."""
        if self.readings:
            yield from map(self.typed_columns(self.stored_schema.names), self.read_stored())
        else:
            yield from self.read_stored()

    def read_columns(self, names: Sequence[str]) -> Batches:
        """Just these of the stored columns."""
        if names and isinstance(self.read_stored, ByColumn):
            return self.read_stored.only(names)
        return (batch.select(names) for batch in self.read_stored())

    def typed_columns(self, names: Sequence[str]) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
        """What makes, from a stored batch, one of just these columns, typed."""
        # Every run imports this module, and few read text.
        from outfall.columns.conversion import typed

        whole, readings = self.schema, self.readings
        schema = pa.schema(map(whole.field, names))

        def typed_batch(stored: pa.RecordBatch) -> pa.RecordBatch:
            columns = [
                typed(stored[name], readings[name]) if name in readings else stored[name]
                for name in names
            ]
            return pa.RecordBatch.from_arrays(columns, schema=schema)

        return typed_batch

    def reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.reader().__arrow_c_stream__(requested_schema)

    def count(self) -> int:
        """The number of rows, reading them if it is not known."""
        if self.rows is not None:
            return self.rows
        return sum(batch.num_rows for batch in self.read_stored())

    def is_empty(self) -> bool:
        if self.rows is not None:
            return self.rows == 0
        return not any(batch.num_rows for batch in self.read_stored())

    def through(self, change: Callable[[Batches], Batches], **changed: Any) -> Dataset:
        """This dataset with `change` applied to its stored batches, wherever they are read."""
        return self.numbered(lambda batches, _: change(batches), **changed)

    def numbered(self, change: BatchChange, **changed: Any) -> Dataset:
        """As `through`, for a change that counts rows. None may have been left out before it."""
        if "stored_schema" in changed:
            # Only the caller knows which columns still hold the table's values.
            changed.setdefault("definition", None)
        return replace(
            self,
            read_stored=lambda: change(self.read_stored(), self.rows_before),
            cluster=self.cluster and self.cluster.through(change),
            **changed,
        )

    def shards(self) -> list[Dataset]:
        """The cluster's shards, in order, each of which can be sent to an executor."""
        assert self.cluster
        return [
            Dataset(
                self.stored_schema,
                shard.read,
                None if self.rows is None else shard.rows,
                self.readings,
                rows_before=shard.rows_before,
            )
            for shard in self.cluster.shards
        ]

    def map_shards(self, task: Callable[[Dataset, str], T]) -> list[T]:
        """Run `task(rows, attempt)` where the rows are: here once, or on each of the shards."""
        if self.cluster is None:
            return [task(self, "0")]
        return self.cluster.executors.run_each(self.shards(), task)


@dataclass(frozen=True)
class ByColumn:
    """A `read_stored` that can leave columns unread. `through` drops that, to be safe."""

    whole: Callable[[], Batches]
    only: Callable[[Sequence[str]], Batches]

    def __call__(self) -> Batches:
        return self.whole()


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, type) for type in schema.types], schema)


def sliced(batches: Batches, size: int | None) -> Batches:
    """With at most `size` rows each, if that is given."""
    if size is None:
        return batches
    return (batch.slice(start, size) for batch in batches for start in range(0, len(batch), size))


def with_starts(batches: Batches, start: int = 0) -> Iterator[tuple[int, pa.RecordBatch]]:
    """As `enumerate`, but it gives the position of each batch's first row."""
    for batch in batches:
        yield start, batch
        start += batch.num_rows


def gathered(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Small batches joined: most work takes as long for a few rows as for thousands."""
    groups = grouped(batches, BATCH_ROWS)
    return (pa.concat_batches(group) if len(group) > 1 else group[0] for group in groups)


def grouped(
    batches: Batches, enough_rows: float, enough_bytes: int = _GATHERED_BYTES
) -> Iterator[list[pa.RecordBatch]]:
    """Batches in a row, until they have enough rows or enough bytes."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= enough_rows or size >= enough_bytes:
            yield held
            held, rows, size = [], 0, 0
    if held:
        yield held
