"""Sends rows to MySQL: by LOAD DATA LOCAL, or in large INSERTs where the server forbids that."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns.arrays import joined, text_bytes
from outfall.columns.column import Column
from outfall.columns.text import to_text
from outfall.connectors.mysql.session import MySQLSession
from outfall.databases.catalog import Table
from outfall.databases.delimited import to_lines
from outfall.datasets.dataset import Dataset
from outfall.threads import ahead

# Under the smallest `max_allowed_packet` that servers come with.
_STATEMENT_BYTES = 1 << 20


def load(session: MySQLSession, table: str, columns: Sequence[Column], rows: Dataset) -> int:
    # What a line cannot carry as it is goes by way of a variable.
    fields, settings = [], []
    for number, column in enumerate(columns):
        name, decoding = session.quote(column.name), _decoding(column)
        # Beside a SET clause, an AUTO_INCREMENT column that is not in it would renumber a 0.
        if column.has_default and pa.types.is_integer(column.type) and any(map(_decoding, columns)):
            decoding = decoding or "{}"
        fields.append(f"@field{number}" if decoding else name)
        if decoding:
            settings.append(f"{name} = {decoding.format(fields[-1])}")
    statement = (
        f"LOAD DATA LOCAL INFILE 'outfall' INTO TABLE {table} CHARACTER SET utf8mb4"
        f" ({', '.join(fields)}){' SET ' if settings else ''}{', '.join(settings)}"
    )
    lines = (
        to_lines(list(map(_as_text, batch.columns, columns)))
        for batch in rows.batches()
        if batch.num_rows
    )
    with closing(ahead(lines)) as blocks:
        taken = session.send_file(statement, blocks)
    if taken is not None:
        return taken
    insert = f"INSERT INTO {table} ({session.names(columns)}) VALUES "
    return sum(session.write(insert + values) for values in ahead(_value_lists(rows, columns)))


def call(session: MySQLSession, procedure: Table, given: Sequence[Column], rows: Dataset) -> None:
    """Arguments go by position here, and through variables, as OUT and INOUT ones must."""
    variables = {column.name: f"@argument{n}" for n, column in enumerate(procedure.columns)}
    verb = "CALL" if procedure.kind == "procedure" else "DO"
    statement = f"{verb} {session.qualify(procedure.name)}({', '.join(variables.values())})"
    for batch in rows.batches():
        settings = [
            joined(f"{variables[column.name]} = ", _literals(values, column))
            for column, values in zip(given, batch.columns, strict=True)
        ]
        for row in pc.binary_join_element_wise(*settings, ", ").to_pylist():
            session.execute(f"SET {row}")
            session.execute(statement)


def _value_lists(rows: Dataset, columns: Sequence[Column]) -> Iterator[str]:
    for batch in rows.batches():
        fields = pc.binary_join_element_wise(*map(_literals, batch.columns, columns), ",")
        starts, text = text_bytes(joined("(", fields, "),"))
        first = 0
        while first < batch.num_rows:
            fitting = int(np.searchsorted(starts, starts[first] + _STATEMENT_BYTES, "right")) - 1
            last = max(first + 1, fitting)
            yield text[starts[first] : starts[last] - 1].tobytes().decode()
            first = last


def _literals(values: pa.Array, column: Column) -> pa.Array:
    escaped = pc.replace_substring(
        pc.replace_substring(_as_text(values, column), "\\", "\\\\"), "'", "''"
    )
    before, after = (_decoding(column) or "{}").split("{}")
    return joined(f"{before}'", escaped, f"'{after}").fill_null("NULL")


def _decoding(column: Column) -> str | None:
    if pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type):
        return "UNHEX(SUBSTRING({}, 3))"
    return "CAST({} AS UNSIGNED)" if column.base == "bit" else None


def _as_text(values: pa.Array, column: Column) -> pa.Array:
    if values.type == pa.string() and column.base in ("datetime", "timestamp"):
        # Instants that were read as text, for a zero date among them. They are in UTC.
        return pc.replace_substring(values, "+00:00", "")
    if pa.types.is_timestamp(values.type):
        return values.view(pa.timestamp(values.type.unit)).cast(pa.string())
    if values.type == pa.float32():
        # The server reads a double. As one, the largest float's short text is out of range.
        return to_text(values.cast(pa.float64()))
    return to_text(values)
