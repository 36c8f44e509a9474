"""Parquet, streamed: only the row groups that are being worked on are in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from outfall.columns.types import INTERVAL, map_leaves
from outfall.datasets.dataset import BATCH_ROWS, Batches, ByColumn, Dataset
from outfall.datasets.incoming import BATCH_BYTES, incoming
from outfall.datasets.pruning import needed_columns, pruned
from outfall.datasets.workspace import Workspace
from outfall.errors import SourceError
from outfall.formats.binary import BinaryFormat, check_text, translating_errors
from outfall.formats.format import InputFile, OutputFile, Writer
from outfall.formats.geometry import as_geoparquet, read_geometry
from outfall.formats.parquet_footer import Joiner
from outfall.spec.options import SourceOptions
from outfall.threads import InOrder

_GROUP_ROWS = 2 * BATCH_ROWS
# Past this a column is written plain. A larger dictionary doubles the time and saves no space.
_DICTIONARY_BYTES = 32 * 2**10
_COLUMN_BYTES = 32 * 2**10
_STORED_AS = {INTERVAL: pa.string(), pa.time32("s"): pa.time32("ms"), pa.struct([]): pa.json_()}


class Parquet(BinaryFormat):
    name = "parquet"
    compressions = ("zstd", "snappy", "gzip", "lz4", "none")

    def stored_type(self, type: pa.DataType) -> pa.DataType:
        return map_leaves(type, _stored)

    def writer(self, output: OutputFile) -> Writer:
        return _ParquetWriter(output)

    def read_file(self, file: InputFile, options: SourceOptions, workspace: Workspace) -> Dataset:
        with translating_errors(file.path, file.shown, "Parquet"), _open(file) as parquet:
            rows, leaves = parquet.metadata.num_rows, list(parquet.schema)
            metadata = parquet.metadata.metadata
            old_times = [leaf.path for leaf in leaves if leaf.physical_type == "INT96"]
            unit = _int96_unit(file, old_times) if old_times else None
            with _open(file, unit) as typed:
                schema = typed.schema_arrow
        intervals = [leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"]
        schema = pa.schema(
            field.with_type(INTERVAL) if field.name in intervals else field for field in schema
        )
        columns = incoming(schema, list, file.shown).schema

        def rows_of(names: Sequence[str]) -> Callable[[], Batches]:
            read = pa.schema(map(schema.field, names))
            batches = _Batches(file, unit, read, is_whole=list(names) == schema.names)
            return incoming(read, batches, file.shown).read_stored

        # One column is read even if none is needed, to have the rows.
        needed = needed_columns(schema, file.needed) or schema.names[:1]
        read = ByColumn(rows_of(needed), lambda names: rows_of(names)())
        return pruned(Dataset(read_geometry(columns, metadata, leaves), read, rows), file.needed)


def _stored(type: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(type) and type.unit == "s":
        return pa.timestamp("ms", type.tz)
    return _STORED_AS.get(type, type)


class _ParquetWriter:
    """Encodes row groups on several threads."""

    def __init__(self, output: OutputFile) -> None:
        self._output = replace(output, schema=as_geoparquet(output.schema))
        self._held: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0
        # Each group that waits holds tens of megabytes.
        self._groups: InOrder[memoryview] = InOrder(spare=0)
        self._joiner: Joiner | None = None

    def write(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch)
        self._rows += batch.num_rows
        self._bytes += batch.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= BATCH_BYTES:
            self._joiner = self._joiner or Joiner(self._output.file)
            for group in self._groups.add(partial(_encode, self._held, self._output)):
                self._joiner.add(group)
            self._held, self._rows, self._bytes = [], 0, 0

    def close(self) -> None:
        last = _encode(self._held, self._output)
        if self._joiner is None:
            self._output.file.write(last)
            return
        for group in [*self._groups.results(), last]:
            self._joiner.add(group)
        self._joiner.close()


def _encode(batches: list[pa.RecordBatch], output: OutputFile) -> memoryview:
    """A whole file of these rows."""
    memory, table = pa.BufferOutputStream(), pa.Table.from_batches(batches, output.schema)
    with pq.ParquetWriter(
        memory,
        output.schema,
        compression=output.compression,
        # Warehouses' loaders do not all read the second version.
        data_page_version="1.0",
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        store_decimal_as_integer=True,
        write_page_checksum=True,
        write_page_index=False,
    ) as writer:
        if table.num_rows:
            writer.write_table(table, row_group_size=output.options.batch_size)
    return memoryview(memory.getvalue()).cast("B")


def _open(file: InputFile, int96_unit: str | None = None) -> pq.ParquetFile:
    # Pre-buffering would keep all that has been read in memory.
    return pq.ParquetFile(
        file.path,
        pre_buffer=False,
        buffer_size=2**16,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


@dataclass
class _Batches:
    file: InputFile
    int96_unit: str | None
    schema: pa.Schema
    is_whole: bool
    # A merge reads the old rows twice, and their text needs only one check.
    is_checked: bool = False

    def __call__(self) -> Iterator[pa.RecordBatch]:
        file = self.file
        with translating_errors(file.path, file.shown, "Parquet"):
            for batch in self._stored():
                if not self.is_checked:
                    check_text(batch, file.shown)
                yield self._with_intervals(batch) if INTERVAL in self.schema.types else batch
        self.is_checked = True

    def _stored(self) -> Iterator[pa.RecordBatch]:
        names = None if self.is_whole else self.schema.names
        # With two cores, the target keeps the other one busy.
        use_threads = pa.cpu_count() > 2
        with _open(self.file, self.int96_unit) as parquet:
            size = _batch_rows(parquet.metadata)
            for batch in parquet.iter_batches(size, columns=names, use_threads=use_threads):
                # To Arrow, the name `a.b` also means the member `b` of a column `a`.
                yield batch.select(names) if names else batch

    def _with_intervals(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        pairs = zip(batch.columns, self.schema.types, strict=True)
        columns = [_intervals(values) if type == INTERVAL else values for values, type in pairs]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


def _batch_rows(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    # Values may take next to no space in the file, and still take their width in memory.
    row_bytes = max(widest, 8 * metadata.num_columns, 1)
    # A job holds several copies of a batch. But with many columns, small batches are slow.
    batch_bytes = min(BATCH_BYTES, max(BATCH_BYTES // 4, _COLUMN_BYTES * metadata.num_columns))
    return max(1, min(BATCH_ROWS, batch_bytes // row_bytes))


def _intervals(values: pa.Array) -> pa.Array:
    """Parquet's months, days and milliseconds, which Arrow reads as bare bytes."""
    import numpy as np

    from outfall.columns import arrays

    parts = arrays.fixed_bytes(values, np.int32)
    wide = np.zeros((len(values), 2), np.int64)
    wide.view(np.int32)[:, :2] = parts[:, :2]
    wide[:, 1] = parts[:, 2].view(np.uint32).astype(np.int64) * 10**6
    return arrays.with_nulls_of(values, INTERVAL, wide.reshape(-1))


def _int96_unit(file: InputFile, paths: list[str]) -> str:
    """The unit that holds Spark's and Hive's old timestamps.

    Arrow would silently cut their nanoseconds, or wrap a year such as 9999 around.
    """
    from outfall.columns import arrays

    def counts(unit: str) -> Iterator[Any]:
        with _open(file, unit) as parquet:
            for batch in parquet.iter_batches(columns=paths):
                for values in batch.columns:
                    for leaf in arrays.leaves(values):
                        if pa.types.is_timestamp(leaf.type):
                            yield arrays.ticks(leaf.drop_null()).to_numpy()

    fine = far = False
    for micros, nanos in zip(counts("us"), counts("ns"), strict=True):
        fine = fine or bool((nanos != micros * 1000).any())  # both wrap around alike
        far = far or bool((abs(micros) >= 2**63 // 1000).any())
    if fine and far:
        raise SourceError(
            f"{file.shown} has times with nanoseconds, and times outside the years 1677 to 2262. "
            "No one type holds both: write it again with microseconds."
        )
    return "ns" if fine else "us"


PARQUET = Parquet()
