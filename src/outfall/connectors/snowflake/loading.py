"""Loads rows into Snowflake: Parquet files are put on a stage, and then copied."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

import pyarrow as pa

from outfall.columns.column import Column
from outfall.connectors.snowflake import types
from outfall.connectors.snowflake.session import SnowflakeSession
from outfall.databases.database import DatabaseError
from outfall.databases.parquet_parts import parquet_parts
from outfall.datasets.dataset import Dataset
from outfall.threads import ahead

# A warehouse loads its files side by side. The connector holds each in memory, to encrypt it.
_PART_BYTES = 32 * 2**20
# The most that one COPY may name.
_FILES_A_COPY = 1000
# Without these, times arrive as numbers, bytes as text, and the text \N as NULL.
_PARQUET = "TYPE = PARQUET USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()"


def load(session: SnowflakeSession, table: str, columns: Sequence[Column], rows: Dataset) -> int:
    """Fields are picked one by one: MATCH_BY_COLUMN_NAME would store JSON as a string."""
    fields = pa.schema((f"c{number}", column.type) for number, column in enumerate(columns))
    values = ", ".join(map(types.cast, (f"$1:{name}" for name in fields.names), columns))
    loaded = 0
    with _stage(session, table, shared=rows.cluster is not None) as place:
        files = list(chain.from_iterable(session.beside(rows, partial(_put, place, fields))))
        # By name, since a task that failed may have left others.
        for start in range(0, len(files), _FILES_A_COPY):
            named = ", ".join(map(session.literal, files[start : start + _FILES_A_COPY]))
            copied = session.records(
                f"COPY INTO {table} ({session.names(columns)}) FROM (SELECT {values} FROM {place})"
                f" FILES = ({named}) FILE_FORMAT = ({_PARQUET})"
                " ON_ERROR = ABORT_STATEMENT PURGE = TRUE"
            )
            loaded += sum(file.get("rows_loaded", 0) for file in copied)
    return loaded


@contextmanager
def _stage(session: SnowflakeSession, table: str, *, shared: bool) -> Iterator[str]:
    """Beside the table. Unless other sessions need it, it is gone with this one, come what may."""
    schema, *_, name = (token[0] for token in session.syntax.tokens(table))
    stage = f'{schema}.{name[:-1]}_{uuid.uuid4().hex[:12]}"'
    session.execute(f"CREATE {'' if shared else 'TEMPORARY '}STAGE {stage}")
    try:
        yield f"@{stage}" if schema[1:-1].isidentifier() else session.literal(f"@{stage}")
    finally:
        if shared:
            with suppress(DatabaseError):
                session.execute(f"DROP STAGE {stage}")


def _put(
    place: str, fields: pa.Schema, session: SnowflakeSession, rows: Dataset, attempt: str
) -> list[str]:
    names: list[str] = []
    for file in parquet_parts(ahead(rows.batches()), fields, _PART_BYTES):
        names.append(f"part_{attempt}_{len(names)}.parquet")
        # The name is new, but a presigned upload has no way to check that.
        options = "AUTO_COMPRESS = FALSE OVERWRITE = TRUE"
        session.run(f"PUT 'file://{names[-1]}' {place} {options}", file=file)
    return names
