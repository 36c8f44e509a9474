"""Loads rows into BigQuery as Parquet, by load jobs."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
from google.cloud import bigquery

from outfall.columns.column import Column
from outfall.columns.text import to_text
from outfall.connectors.bigquery import types
from outfall.connectors.bigquery.session import PATIENCE, BigQuerySession
from outfall.databases.catalog import TableName
from outfall.databases.parquet_parts import parquet_parts
from outfall.datasets.dataset import Dataset
from outfall.errors import MisfitError
from outfall.threads import ahead

# Each part is a job, which takes seconds however small it is.
_PART_BYTES = 2**30
# A query may use 1,000 tables, and its planning slows long before.
_TABLES_A_QUERY = 200
# If a job is never resumed, BigQuery drops its staging tables after this long.
_STAGING_LIFE = timedelta(days=7)


def create_staging(session: BigQuerySession, name: TableName, fields: Sequence[Any]) -> None:
    table = bigquery.Table(session.reference(name), fields)
    table.expires = datetime.now(UTC) + _STAGING_LIFE
    with session.translating_errors():
        session.client.create_table(table, exists_ok=True, **PATIENCE)


def load(
    session: BigQuerySession, name: TableName, columns: Sequence[Column], rows: Dataset
) -> int:
    """Into a table that this job has made, with just these columns."""
    fields = session.resource(name).schema
    parsed = [
        types.base_of(field) in types.PARSED and not types.is_array(field) for field in fields
    ]
    if not any(parsed) and rows.cluster is None:
        return _load_parquet(session, name, fields, columns, rows)
    sent, values = [], []
    for field, is_text in zip(fields, parsed, strict=True):
        value = f"s.{session.quote(field.name)}"
        sent.append(bigquery.SchemaField(field.name, "STRING") if is_text else field)
        values.append(types.from_text(value, field) if is_text else value)
    tables = session.beside(rows, partial(_load_aside, name, session.region, sent, columns))
    inserted = 0
    for start in range(0, len(tables), _TABLES_A_QUERY):
        some = (f"SELECT * FROM {table}" for table in tables[start : start + _TABLES_A_QUERY])
        inserted += session.execute(
            f"INSERT INTO {session.qualify(name)} ({session.names(columns)})"
            f" SELECT {', '.join(values)} FROM ({' UNION ALL '.join(some)}) s"
        )
    return inserted


def _load_aside(
    beside: TableName,
    region: str | None,
    fields: Sequence[Any],
    columns: Sequence[Column],
    session: BigQuerySession,
    rows: Dataset,
    attempt: str,
) -> str:
    """Into a table of this attempt's own, so that a failed one's rows are never read."""
    session.region, name = region, beside.beside(f"{beside.name}_{attempt}")
    create_staging(session, name, fields)
    _load_parquet(session, name, fields, columns, rows)
    return session.qualify(name)


def _load_parquet(
    session: BigQuerySession,
    name: TableName,
    fields: Sequence[Any],
    columns: Sequence[Column],
    rows: Dataset,
) -> int:
    parquet = bigquery.ParquetOptions()
    parquet.enable_list_inference = True
    config = bigquery.LoadJobConfig(
        source_format="PARQUET",
        parquet_options=parquet,
        # Without a schema, wall-clock times would arrive as instants.
        schema=fields,
        create_disposition="CREATE_NEVER",
        write_disposition="WRITE_APPEND",
    )
    if not all(field.name.isascii() and field.name.isidentifier() for field in fields):
        config.column_name_character_map = "STRICT"

    def submit(file: BinaryIO, job_id: str) -> Any:
        return session.client.load_table_from_file(
            file,
            session.reference(name),
            job_id=job_id,
            location=session.region,
            job_config=config,
            timeout=PATIENCE["timeout"],
        )

    schema = pa.schema(
        pa.field(field.name, column.type, nullable=field.is_nullable)
        for field, column in zip(fields, columns, strict=True)
    )
    parts = parquet_parts(ahead(_checked(rows, session.shown)), schema, _PART_BYTES)
    return sum(session.run_job(partial(submit, file)).output_rows or 0 for file in parts)


def _checked(rows: Dataset, shown: str) -> Iterator[pa.RecordBatch]:
    done = rows.rows_before
    for batch in rows.batches():
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            if types.loses_nulls(values):
                row = next(n for n in range(len(values)) if types.loses_nulls(values.slice(n, 1)))
                raise MisfitError(
                    f"{shown}, column {name!r}, row {done + row + 1:,}: BigQuery cannot store a "
                    "NULL array, or a NULL in one. Remove it, or use a STRING column for its JSON.",
                    column=name,
                    row=done + row + 1,
                    value=to_text(values.slice(row, 1))[0].as_py(),
                )
        done += batch.num_rows
        yield batch
