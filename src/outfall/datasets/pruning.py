"""Drops the values of columns that nothing will read."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa

from outfall.columns.guessed import with_mark
from outfall.datasets.dataset import Batches, Dataset

# Casefolded names of columns. None stands for all of them.
Needed = frozenset[str] | None


def either(*needs: Iterable[str] | None) -> Needed:
    """The columns that any of these needs."""
    if any(names is None for names in needs):
        return None
    return frozenset(name.casefold() for names in needs for name in names or ())


def needed_columns(schema: pa.Schema, needed: Needed) -> list[str]:
    return [name for name in schema.names if needed is None or name.casefold() in needed]


def pruned(dataset: Dataset, needed: Needed) -> Dataset:
    """The other columns are NULL, and take no room. They keep their names, for error messages.

    The stored batches may lack those columns already.
    """
    stored = dataset.stored_schema
    kept = set(needed_columns(stored, needed))
    if kept.issuperset(stored.names):
        return dataset
    schema = pa.schema(
        field
        if field.name in kept
        else with_mark(pa.field(field.name, pa.null()), dataset.is_guessed(field.name))
        for field in stored
    )

    def without_values(batches: Batches) -> Batches:
        for batch in batches:
            nulls = pa.nulls(batch.num_rows)
            columns = [batch[name] if name in kept else nulls for name in schema.names]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    readings = {name: reading for name, reading in dataset.readings.items() if name in kept}
    return dataset.through(
        without_values, stored_schema=schema, readings=readings, definition=dataset.definition
    )
