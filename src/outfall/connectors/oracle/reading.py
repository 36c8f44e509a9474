"""Reads a query from Oracle as Arrow batches.

The driver would round a NUMBER of no fixed scale to a double, and drop zones and nanoseconds. So
the server formats those as text, which Arrow parses.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from outfall.connectors.oracle.session import OracleSession
from outfall.connectors.oracle.types import NUMBER_DIGITS, TEXT_FORMATS, OracleColumn, column_of
from outfall.databases.retyping import narrowest_decimal, retyped
from outfall.datasets.dataset import Dataset
from outfall.datasets.workspace import Workspace
from outfall.threads import ahead

_ROWS, _ROWS_WITH_LOBS = 10_000, 100
_INT64_DIGITS = 19
# The driver's names of types, where they are not Oracle's.
_DECLARED = {
    "TIMESTAMP": "TIMESTAMP({scale})",
    "TIMESTAMP_TZ": "TIMESTAMP({scale}) WITH TIME ZONE",
    "TIMESTAMP_LTZ": "TIMESTAMP({scale}) WITH LOCAL TIME ZONE",
    "INTERVAL_DS": "INTERVAL DAY TO SECOND({scale})",
    "INTERVAL_YM": "INTERVAL YEAR TO MONTH",
}


def read(
    session: OracleSession, query: str, values: Sequence[Any], workspace: Workspace
) -> Dataset:
    with session.translating_errors(), session.connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM ({query}) q WHERE 1 = 0", list(values))
        columns = [column_of(field.name, _declared(field)) for field in cursor.description]
    schema = pa.schema((column.name, _sent_as(column)) for column in columns)
    fields = ", ".join(_field(session.quote(column.name), column) for column in columns)

    def batches() -> Iterator[pa.RecordBatch]:
        size = _ROWS_WITH_LOBS if any(column.is_large for column in columns) else _ROWS
        with session.translating_errors():
            for frame in session.connection.fetch_df_batches(
                f"SELECT {fields} FROM ({query}) q", list(values), size, fetch_decimals=True
            ):
                for batch in pa.table(frame).to_batches():
                    tidy = list(map(_tidy, batch.columns, columns))
                    yield pa.RecordBatch.from_arrays(tidy, schema=schema)

    sent = workspace.spool(Dataset(schema, lambda: ahead(batches())))
    return retyped(
        sent, {column.name: _type(column, sent) for column in columns}, session.shown, workspace
    )


def _declared(field: Any) -> str:
    name = field.type_code.name.removeprefix("DB_TYPE_")
    precision, scale = field.precision or 0, field.scale or 0
    if name == "NUMBER" and precision and 0 <= scale <= precision <= NUMBER_DIGITS:
        return f"NUMBER({precision},{scale})"
    return _DECLARED.get(name, name).format(scale=max(scale, 6))


def _is_sent_as_text(column: OracleColumn) -> bool:
    fixed = column.base == "NUMBER" and not column.significant_digits
    return column.base in TEXT_FORMATS and not (fixed or pa.types.is_duration(column.type))


def _field(name: str, column: OracleColumn) -> str:
    return f"{column.as_text(name)} AS {name}" if _is_sent_as_text(column) else name


def _sent_as(column: OracleColumn) -> pa.DataType:
    if pa.types.is_duration(column.type):
        return pa.month_day_nano_interval()
    return pa.string() if _is_sent_as_text(column) else column.type


def _tidy(values: pa.Array, column: OracleColumn) -> pa.Array:
    values = values.cast(_sent_as(column))
    if column.significant_digits:
        # Oracle writes a half as `.5`.
        return pc.replace_substring_regex(values, r"^(-?)\.", r"\10.")
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(values, r"(\.\d{6})000", r"\1")
    return values


def _type(column: OracleColumn, sent: Dataset) -> pa.DataType:
    if column.significant_digits:
        return narrowest_decimal(sent, column.name)
    if column.base == "NUMBER" and not column.type.scale and column.type.precision <= _INT64_DIGITS:
        return pa.int64()
    return pa.json_() if column.syntax == "json" else column.type
