"""A result as a target's columns hold it: every value exact, or refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from outfall.columns.column import Column, Growth
from outfall.columns.reading import PLAIN
from outfall.datasets.dataset import Batches, ByColumn, Dataset, empty_batch, with_starts
from outfall.datasets.workspace import Opener
from outfall.errors import MisfitError
from outfall.spec.options import Options
from outfall.threads import ColumnWork

if TYPE_CHECKING:
    from outfall.columns.fitter import Fitter

# Takes a row's number, from 1, and why it was refused.
Reject = Callable[[int, str], None]

_MORE_DIGITS = Growth(digits=True)


def fit(
    dataset: Dataset,
    columns: Mapping[str, Column],
    options: Options,
    target: str,
    reject: Reject | None = None,
) -> Dataset:
    """Just the result's columns that `columns` names, as the target's columns that they go to.

    Rows are converted as they are read. One that does not fit raises `MisfitError`, or is told
    to `reject` and left out.
    """
    schema = pa.schema([(column.name, column.type) for column in columns.values()])
    fitters = {name: _fitter(dataset, name, column, options) for name, column in columns.items()}
    unchanged = not any(fitters.values()) and list(columns) == dataset.stored_schema.names
    if unchanged and schema.equals(dataset.stored_schema, check_metadata=True):
        return replace(dataset, readings={})
    fitting = _Fitting(schema, fitters, target, reject)
    if reject and options.rejects and dataset.cluster:
        # Executors cannot call back, so they are asked for their misfits first.
        fitting = replace(fitting, reject=lambda row, why: None)
        for misfits in dataset.map_shards(partial(_misfits, fitting, options.rejects.max_rows)):
            for row, why in misfits:
                reject(row, why)
    rows = None if reject else dataset.rows
    fitted = dataset.numbered(fitting, stored_schema=schema, readings={}, rows=rows)
    if reject:  # any column may then take a row out
        return fitted
    return replace(fitted, read_stored=ByColumn(fitted.read_stored, partial(fitting.only, dataset)))


def _misfits(fitting: _Fitting, limit: int, rows: Dataset, attempt: str) -> list[tuple[int, str]]:
    """All of them, or enough to pass the limit."""
    found: list[tuple[int, str]] = []
    noting = replace(fitting, reject=lambda row, why: found.append((row, why)))
    for _ in noting(rows.read_stored(), rows.rows_before):
        if len(found) > limit:
            break
    return found[: limit + 1]


def conformed(
    dataset: Dataset, schema: pa.Schema, shown: str, *, json_rows: bool = False
) -> Dataset:
    """`dataset` with exactly these columns: converted where it has them, else NULL.

    With `json_rows`, the JSON columns are the members of a JSON file's rows, and may be absent.
    """
    names = set(dataset.stored_schema.names)
    present = {
        field.name: Column(field.name, field.type, as_typed=json_rows and field.type == pa.json_())
        for field in schema
        if field.name in names
    }
    fitted = fit(dataset, present, Options(), shown)
    if len(present) == len(schema):
        return fitted
    return fitted.through(partial(_padded, schema, json_rows), stored_schema=schema)


def conforming(opener: Opener, schema: pa.Schema, shown: str) -> Opener:
    return lambda workspace: conformed(opener(workspace), schema, shown)


def renamed(dataset: Dataset, names: Sequence[str]) -> Dataset:
    new = dict(zip(dataset.stored_schema.names, names, strict=True))
    return dataset.through(
        lambda batches: (batch.rename_columns(list(names)) for batch in batches),
        stored_schema=pa.schema(map(pa.Field.with_name, dataset.stored_schema, names)),
        readings={new[name]: reading for name, reading in dataset.readings.items()},
    )


def unwrapped(dataset: Dataset) -> Dataset:
    """For code that keeps the stored values and drops the readings: no string is left in quotes."""
    readings = {name: reading for name, reading in dataset.readings.items() if reading.document}
    if not readings:
        return dataset
    from outfall.columns import documents

    def unwrap(batch: pa.RecordBatch) -> pa.RecordBatch:
        names = batch.schema.names
        columns = [documents.unwrapped(batch[name], readings.get(name, PLAIN)) for name in names]
        return pa.record_batch(columns, names)

    plain = {
        name: replace(reading, document=reading.is_nested, absent=False)
        for name, reading in readings.items()
    }
    return dataset.through(
        partial(map, unwrap),
        stored_schema=unwrap(empty_batch(dataset.stored_schema)).schema,
        readings={**dataset.readings, **plain},
    )


def with_constants(dataset: Dataset, values: Mapping[str, pa.Scalar]) -> Dataset:
    """With a further column for each value, as a file has for its partition."""
    schema = pa.schema(
        [*dataset.stored_schema, *((name, value.type) for name, value in values.items())]
    )

    def extended(wanted: pa.Schema, batches: Batches) -> Batches:
        for batch in batches:
            columns = [
                pa.repeat(values[name], batch.num_rows) if name in values else batch[name]
                for name in wanted.names
            ]
            yield pa.record_batch(columns, wanted)

    def only(names: Sequence[str]) -> Batches:
        stored = dataset.read_columns([name for name in names if name not in values])
        return extended(pa.schema(map(schema.field, names)), stored)

    whole = dataset.through(partial(extended, schema), stored_schema=schema)
    return replace(whole, read_stored=ByColumn(whole.read_stored, only))


def _padded(schema: pa.Schema, json_rows: bool, batches: Batches) -> Iterator[pa.RecordBatch]:
    from outfall.columns.text import ABSENT

    def padding(type: pa.DataType, rows: int) -> pa.Array:
        is_member = json_rows and type == pa.json_()
        return pa.repeat(ABSENT, rows).cast(type) if is_member else pa.nulls(rows, type)

    for batch in batches:
        names = set(batch.schema.names)
        columns = [
            batch[field.name] if field.name in names else padding(field.type, batch.num_rows)
            for field in schema
        ]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def widened(
    dataset: Dataset,
    name: str,
    column: Column,
    options: Options | None = None,
    allowed: Growth = _MORE_DIGITS,
) -> Column | None:
    """The narrowest wider column that holds the old values and those of the result's `name`.

    None if they fit already, or if no change that is allowed would help.
    """
    fitter = _fitter(dataset, name, column, options or Options())
    if fitter is None:
        return None
    if dataset.cluster is None:
        return _widen(fitter, name, allowed, dataset, "0")
    # As if one after another: the shards after the first that widens it look at the new column.
    wider, shards = None, dataset.shards()
    while shards:
        found = dataset.cluster.executors.run_each(shards, partial(_widen, fitter, name, allowed))
        first = next((number for number, grown in enumerate(found) if grown), len(shards))
        if first < len(shards):
            wider = found[first]
            fitter = replace(fitter, column=wider or column)
        shards = shards[first + 1 :]
    return wider


def _widen(
    fitter: Fitter, name: str, allowed: Growth, rows: Dataset, attempt: str
) -> Column | None:
    from outfall.columns.widening import widen

    return widen(fitter, (batch[name] for batch in rows.read_stored()), allowed)


def _fitter(dataset: Dataset, name: str, column: Column, options: Options) -> Fitter | None:
    """None if values pass as they are, which spares the import of Arrow's kernels too."""
    stored, reading = dataset.stored_schema.field(name).type, dataset.readings.get(name, PLAIN)
    is_rewritten = reading.document or (column.as_typed and not reading.is_plain)
    if column.takes_any(stored) and not (options.empty_as_null or is_rewritten):
        return None
    from outfall.columns.conversion import Rules
    from outfall.columns.fitter import Fitter

    rules = Rules.of(name, options, reading)
    return Fitter(column, rules, options.empty_as_null)


@dataclass(frozen=True)
class _Fitting:
    schema: pa.Schema
    fitters: Mapping[str, Fitter | None]
    target: str
    reject: Reject | None

    def __call__(self, batches: Batches, rows_before: int) -> Iterator[pa.RecordBatch]:
        for start, batch in with_starts(batches, rows_before):
            yield self._fit(batch, start)

    def only(self, dataset: Dataset, names: Sequence[str]) -> Batches:
        """Just the target's columns of these names."""
        sources = dict(zip(self.schema.names, self.fitters, strict=True))
        fitters = {sources[name]: self.fitters[sources[name]] for name in names}
        part = replace(self, schema=pa.schema(map(self.schema.field, names)), fitters=fitters)
        return part(dataset.read_columns(list(fitters)), dataset.rows_before)

    def _fit(self, batch: pa.RecordBatch, rows_before: int) -> pa.RecordBatch:
        tasks = [partial(own.fit, batch[name]) for name, own in self.fitters.items() if own]
        converted = iter(ColumnWork(tasks, batch.num_rows).results())
        columns: list[pa.Array] = []
        # For each row that does not fit, the first column that says so.
        misfits: dict[int, tuple[Fitter, pa.Array]] = {}
        for name, fitter in self.fitters.items():
            values, bad = next(converted) if fitter else (batch[name], None)
            columns.append(values)
            if fitter and bad is not None:
                for row in bad.to_numpy(zero_copy_only=False).nonzero()[0].tolist():
                    misfits.setdefault(row, (fitter, batch[name]))
        fitted = pa.RecordBatch.from_arrays(columns, schema=self.schema)
        if not misfits:
            return fitted
        for row, (fitter, values) in sorted(misfits.items()):
            self._refuse(rows_before + row + 1, fitter, values.slice(row, 1))
        return fitted.filter(pa.array([row not in misfits for row in range(batch.num_rows)]))

    def _refuse(self, row: int, fitter: Fitter, value: pa.Array) -> None:
        from outfall.columns.widening import lossless_way_out

        name = fitter.column.name
        if self.reject is None:
            why = fitter.explain(
                value, lossless_way_out(fitter, value) if fitter.column.can_grow else None
            )
            message = f"{self.target}: column {name!r}, row {row}: {why}"
            raise MisfitError(message, column=name, row=row, value=fitter.as_text(value))
        self.reject(row, f"column {name!r}: {fitter.explain(value)}")
