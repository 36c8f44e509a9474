"""Sends rows to PostgreSQL: by binary COPY where every column has an encoder, else as text."""

import json
import select
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.copy import LibpqWriter

from outfall.columns.arrays import items_of, regroup
from outfall.columns.column import Column
from outfall.connectors.postgresql import binary
from outfall.connectors.postgresql.session import PostgreSQLSession
from outfall.connectors.postgresql.types import PostgresColumn
from outfall.databases.catalog import Table, TableName
from outfall.datasets.dataset import Dataset
from outfall.threads import ahead

_MESSAGE_BYTES = 256 * 1024


def copy(
    session: PostgreSQLSession, table: str, columns: Sequence[Column], rows: Dataset, freeze: bool
) -> int:
    as_binary = all(map(binary.can_encode, columns))
    statement = (
        f"COPY {table} ({session.names(columns)}) FROM STDIN"
        f" (FORMAT {'binary' if as_binary else 'text'}, FREEZE {freeze})"
    )
    encoded = (_binary if as_binary else _text)(rows, columns)
    with session.translating_errors(), session.connection.cursor() as cursor:
        writer = _PacedWriter(cursor)
        with cursor.copy(statement, writer=writer) as copying, closing(ahead(encoded)) as blocks:
            for block in blocks:
                copying.write(block)
        return cursor.rowcount


def call(
    session: PostgreSQLSession, procedure: Table, arguments: Sequence[Column], rows: Dataset
) -> None:
    named = [f"{session.quote(column.name)} => ${n}" for n, column in enumerate(arguments, 1)]
    named += [
        f"{session.quote(column.name)} => NULL" for column in procedure.columns if column.generated
    ]
    verb = "CALL" if procedure.kind == "procedure" else "SELECT"
    statement = f"{verb} {session.qualify(procedure.name)}({', '.join(named)})"
    with session.translating_errors(), session.connection.cursor() as cursor:
        for batch in rows.batches():
            texts = (_as_text(values).to_pylist() for values in batch.columns)
            cursor.executemany(statement, zip(*texts, strict=True))


# Only indexes that these statements bring back whole, and whose absence nothing could notice:
# no trigger, event trigger, logical replication or dependent object.
_REBUILDABLE = """
    SELECT CASE WHEN k.oid IS NULL THEN format('DROP INDEX %s', indexrelid::regclass)
            ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', indrelid::regclass, conname) END,
        pg_get_indexdef(indexrelid) || CASE WHEN k.oid IS NULL THEN ''
            ELSE format('; ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I', indrelid::regclass,
                conname, CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, i.relname) END
    FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
    LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid
    WHERE indrelid = {oid} AND pg_has_role(t.relowner, 'USAGE') AND NOT t.relispartition
        AND has_schema_privilege(t.relnamespace, 'CREATE')
        AND i.relam = (SELECT oid FROM pg_am WHERE amname = 'btree') AND indexprs IS NULL
        AND indisvalid AND indimmediate AND NOT (indisclustered OR indisreplident OR indisexclusion)
        AND i.reltablespace = 0 AND current_setting('default_tablespace') = ''
        AND current_setting('wal_level') <> 'logical'
        AND NOT EXISTS (SELECT FROM pg_description WHERE objoid IN (indexrelid, k.oid))
        AND NOT EXISTS (SELECT FROM pg_depend
            WHERE refobjid IN (indexrelid, k.oid) AND objid <> indexrelid)
        AND NOT EXISTS (SELECT FROM pg_trigger
            WHERE tgrelid = indrelid AND (tgdeferrable OR NOT tgisinternal))
        AND NOT EXISTS (SELECT FROM pg_event_trigger)
"""


@contextmanager
def indexing_afterwards(session: PostgreSQLSession, table: TableName) -> Iterator[None]:
    """Around loading a table that this transaction has emptied, and holds alone.

    Sorting a full table into an index is faster than adding its rows one by one.
    """
    indexes = session.fetch(_REBUILDABLE.format(oid=session.table_oid(table)))
    for drop, _ in indexes:
        session.execute(drop)
    yield
    for _, create in indexes:
        session.execute(create)


class _PacedWriter(LibpqWriter):
    """Waits for the server. libpq alone would hold in memory all that it cannot send yet."""

    def write(self, data: Any) -> None:
        wire = self.connection.pgconn
        socket = select.poll()
        socket.register(wire.socket, select.POLLIN | select.POLLOUT)
        for start in range(0, len(data), _MESSAGE_BYTES):
            if not wire.put_copy_data(data[start : start + _MESSAGE_BYTES]):
                raise psycopg.OperationalError("there is no memory to send rows with")
            while wire.flush():
                socket.poll()
                wire.consume_input()


def _binary(rows: Dataset, columns: Sequence[Column]) -> Iterator[bytes | memoryview]:
    yield binary.HEADER
    for batch in rows.batches():
        if batch.num_rows:
            yield binary.encode(batch, columns)
    yield binary.TRAILER


def _text(rows: Dataset, columns: Sequence[Column]) -> Iterator[bytes | memoryview]:
    from outfall.databases.delimited import to_lines

    for batch in rows.batches():
        if batch.num_rows:
            yield to_lines(list(map(_column_text, batch.columns, columns)))


def _column_text(values: pa.Array, column: Column) -> pa.Array:
    separator = ";" if column.base == "box[]" else ","
    if not (isinstance(column, PostgresColumn) and column.array_as_json):
        return _as_text(values, separator)
    arrays = (text and json.loads(text) for text in values.to_pylist())
    # One with bounds of its own is a single text, already as PostgreSQL writes it.
    texts = [_braced(array, separator) if isinstance(array, list) else array for array in arrays]
    return pa.array(texts, pa.string())


def _braced(item: list[Any] | str | None, separator: str) -> str:
    if isinstance(item, list):
        return "{" + separator.join(_braced(inner, separator) for inner in item) + "}"
    return "NULL" if item is None else '"' + item.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _as_text(values: pa.Array, separator: str = ",") -> pa.Array:
    """Values as PostgreSQL reads them."""
    from outfall.columns.text import to_text

    if pa.types.is_duration(values.type):
        count = values.cast(pa.int64()).cast(pa.string())
        return pc.binary_join_element_wise(count, "microseconds", " ")
    if pa.types.is_list(values.type):
        escaped = pc.replace_substring_regex(_as_text(items_of(values)), r'["\\]', r"\\\0")
        elements = pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL")
        return pc.binary_join_element_wise(
            "{", pc.binary_join(regroup(values, elements), separator), "}", ""
        )
    return to_text(values)
