"""Reads a query from Redshift through a cursor, as the text that the server sends."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns.arrays import joined
from outfall.columns.column import Column
from outfall.connectors.redshift.session import RedshiftSession
from outfall.connectors.redshift.types import column_of
from outfall.databases.feeding import next_batch_size
from outfall.databases.retyping import narrowest_decimal, retyped
from outfall.datasets.dataset import Dataset
from outfall.datasets.incoming import check_distinct
from outfall.datasets.workspace import Workspace
from outfall.threads import ahead


def result_columns(session: RedshiftSession, query: str) -> list[Column]:
    result = _result(session, f"SELECT * FROM ({query}) q LIMIT 0")
    fields = range(result.nfields)
    types = ", ".join(f"format_type({result.ftype(n)}, {result.fmod(n)})" for n in fields)
    (declared,) = session.fetch(f"SELECT {types}")
    return [column_of(result.fname(n).decode(), declared[n]) for n in fields]


def read(session: RedshiftSession, query: str, workspace: Workspace) -> Dataset:
    columns = result_columns(session, query)
    check_distinct([column.name for column in columns], session.shown)
    # The server prints a REAL with a digit too few. Only then is the query wrapped, which may
    # cost it its order.
    if any(column.base == "real" for column in columns):
        query = (
            f"SELECT {', '.join(_field(session, column) for column in columns)} FROM ({query}) q"
        )
    schema = pa.schema((column.name, _parsed_as(column)) for column in columns)
    session.execute(f"DECLARE outfall_rows CURSOR FOR {query}")
    sent = workspace.spool(Dataset(schema, lambda: ahead(_batches(session, columns, schema))))
    session.execute("CLOSE outfall_rows")
    return retyped(
        sent, {column.name: _type(column, sent) for column in columns}, session.shown, workspace
    )


def _result(session: RedshiftSession, sql: str) -> Any:
    with session.translating_errors():
        return session.connection.execute(sql).pgresult


def _field(session: RedshiftSession, column: Column) -> str:
    name = session.quote(column.name)
    return f"CAST({name} AS DOUBLE PRECISION)" if column.base == "real" else name


def _batches(
    session: RedshiftSession, columns: Sequence[Column], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    size = next_batch_size()
    # A cluster of one node sends fewer rows than were asked for.
    while (result := _result(session, f"FETCH FORWARD {size} FROM outfall_rows")).ntuples:
        rows = range(result.ntuples)
        sent = (
            pa.array([result.get_value(row, number) for row in rows], pa.string())
            for number in range(len(columns))
        )
        batch = pa.RecordBatch.from_arrays(list(map(_parse, sent, columns)), schema=schema)
        size = next_batch_size(batch.num_rows, batch.nbytes)
        yield batch


def _parsed_as(column: Column) -> pa.DataType:
    """Other types are converted afterwards, since some of their values may have no counterpart."""
    plain = pa.types.is_floating(column.type) or column.base == "boolean"
    return column.type if plain else pa.string()


def _parse(text: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_floating(column.type):
        return text.cast(pa.float64()).cast(column.type)
    if column.base == "boolean":
        return pc.starts_with(text, "t")
    if column.base == "varbyte":
        return joined("\\x", text)
    return pc.ascii_rtrim(text, " ") if column.base == "char" else text


def _type(column: Column, sent: Dataset) -> pa.DataType:
    if column.declared == "numeric":
        return narrowest_decimal(sent, column.name)
    return pa.json_() if column.syntax == "json" else column.type
