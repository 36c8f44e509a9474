"""Sends rows to Oracle as Arrow arrays, bound to one statement. The driver encodes them.

Not by `direct_path_load`, which commits.
"""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns import arrays
from outfall.columns.column import Column
from outfall.columns.types import INTERVAL, UNIT_DIGITS, Kind, kind_of
from outfall.connectors.oracle.session import OracleSession
from outfall.connectors.oracle.types import ON_THE_CLOCK, RAW_BYTES, VARCHAR_BYTES
from outfall.databases.catalog import Table
from outfall.databases.database import DatabaseError
from outfall.datasets.dataset import Dataset
from outfall.threads import ahead

# Python's names for Oracle's character sets. Into any other, only ASCII is sent.
_UNICODE = ("AL32UTF8", "UTF8")
_CODECS = {
    "WE8ISO8859P1": "latin-1", "WE8ISO8859P15": "iso8859-15", "EE8ISO8859P2": "iso8859-2",
    "EE8MSWIN1250": "cp1250", "CL8MSWIN1251": "cp1251", "WE8MSWIN1252": "cp1252",
    "EL8MSWIN1253": "cp1253", "TR8MSWIN1254": "cp1254", "IW8MSWIN1255": "cp1255",
    "AR8MSWIN1256": "cp1256", "BLT8MSWIN1257": "cp1257", "ZHS16GBK": "gbk",
}  # fmt: skip
# For the variables that take a procedure's output.
_ROOMY = {
    **dict.fromkeys(("VARCHAR2", "CHAR"), "VARCHAR2(32767)"),
    **dict.fromkeys(("NVARCHAR2", "NCHAR"), "NVARCHAR2(16383)"),
    "RAW": "RAW(32767)",
    "REF CURSOR": "SYS_REFCURSOR",
}
_INTERVAL_LAYOUT = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def load(session: OracleSession, table: str, columns: Sequence[Column], rows: Dataset) -> int:
    values = ", ".join(_place(number, column) for number, column in enumerate(columns, 1))
    return _send(session, f"INSERT INTO {table} ({session.names(columns)}) VALUES ({values})", rows)


def call(session: OracleSession, procedure: Table, given: Sequence[Column], rows: Dataset) -> None:
    """Each argument is a variable of the block, so that the procedure may also write to it."""
    schema, name = procedure.name
    parts = name.split(".", 1) if procedure.kind == "package" else [name]
    outputs = [column for column in procedure.columns if column.generated]
    variables, arguments = [], []
    for number, column in enumerate([*given, *outputs], 1):
        value = "" if column.generated else f" := {_place(number, given[number - 1])}"
        variables.append(f"a{number} {_ROOMY.get(column.declared, column.declared)}{value};")
        arguments.append(f"{session.quote(column.name)} => a{number}")
    called = f"{'.'.join(map(session.quote, [schema, *parts]))}({', '.join(arguments)})"
    _send(session, f"DECLARE {' '.join(variables)} BEGIN {called}; END;", rows)


def _send(session: OracleSession, statement: str, rows: Dataset) -> int:
    taken = 0
    batches = (_bindable(session, batch) for batch in rows.batches() if batch.num_rows)
    with session.translating_errors(), session.connection.cursor() as cursor:
        with closing(ahead(batches)) as coming:
            for batch in coming:
                cursor.executemany(statement, batch)
                taken += cursor.rowcount
        return taken


def _place(number: int, column: Column) -> str:
    """Where `_sent` is bound, with what makes it a value of the column."""
    place = f":{number}"
    if not pa.types.is_timestamp(column.type):
        return place
    if column.type.unit == "ns":
        place = f"TO_TIMESTAMP({place}, '{ON_THE_CLOCK}')"
    return f"FROM_TZ({place}, '+00:00')" if column.type.tz else place


def _bindable(session: OracleSession, batch: pa.RecordBatch) -> pa.RecordBatch:
    if session.character_set not in _UNICODE:
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            if values.type == pa.string():
                _refuse_foreign_characters(session, name, values)
    return pa.RecordBatch.from_arrays(list(map(_sent, batch.columns)), batch.schema.names)


def _sent(values: pa.Array) -> pa.Array:
    kind = kind_of(values.type)
    if kind is Kind.TIMESTAMP:
        # The driver drops a timestamp's zone and its nanoseconds.
        clock = values.view(pa.timestamp(values.type.unit))
        return clock.cast(pa.string()) if values.type.unit == "ns" else clock
    if kind is Kind.DURATION:
        return _days_and_nanoseconds(values)
    if kind in (Kind.TEXT, Kind.BINARY):
        # The large types are bound as LONG and LONG RAW, which fill a LOB without a round trip.
        longest = pc.max(pc.binary_length(values)).as_py() or 0
        if kind is Kind.TEXT and longest > VARCHAR_BYTES:
            return values.cast(pa.large_string())
        if kind is Kind.BINARY and longest > RAW_BYTES:
            return values.cast(pa.large_binary())
    return values


def _days_and_nanoseconds(durations: pa.Array) -> pa.Array:
    digits = UNIT_DIGITS[durations.type.unit]
    ticks, a_day = arrays.ticks(durations).fill_null(0).to_numpy(), 86_400 * 10**digits
    # Both parts take the sign of the whole.
    rest = np.fmod(ticks, a_day)
    parts = np.zeros(len(ticks), _INTERVAL_LAYOUT)
    parts["days"], parts["nanoseconds"] = (ticks - rest) // a_day, rest * 10 ** (9 - digits)
    return arrays.with_nulls_of(durations, INTERVAL, parts.view(np.uint8))


def _refuse_foreign_characters(session: OracleSession, name: str, text: pa.Array) -> None:
    """The server would store another character in the place of each, and not say so."""
    try:
        arrays.text_bytes(text)[1].tobytes().decode().encode(
            _CODECS.get(session.character_set, "ascii")
        )
    except UnicodeEncodeError as error:
        raise DatabaseError(
            session.shown,
            f"column {name!r} holds {error.object[error.start]!r}, which the database's character "
            f"set {session.character_set} may not keep. Remove it, or use a Unicode database",
        ) from None
