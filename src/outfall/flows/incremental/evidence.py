"""Looks at rows to settle what a target's state alone cannot tell."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from outfall.datasets.dataset import Dataset
from outfall.engines.checks import find_column
from outfall.engines.engine import Engine
from outfall.engines.incremental.cursors import Cursor, for_database
from outfall.engines.incremental.fingerprints import Fingerprints, fingerprints_of
from outfall.engines.incremental.reading import IncrementalLoad
from outfall.engines.incremental.watermark import Watermark
from outfall.engines.steps import LoadNode
from outfall.errors import Error
from outfall.flows.incremental.records import Witness
from outfall.sources import open_source
from outfall.sources.tables import primary_key
from outfall.spec.address import Address
from outfall.spec.options import MERGING_MODES, SourceOptions
from outfall.spec.target import Target


def witness_of(rows: Dataset, load: LoadNode, engine: Engine) -> Witness | None:
    """The last of the rows that are published. None if they lack the cursor's column."""
    assert load.step.incremental
    try:
        cursor = _cursor(rows, load.step.incremental.column, load, engine)
        cursor.check_order(None, "")
        value = cursor.highest()
    except Error:
        return None
    if value is None:
        return None
    return Witness(cursor.name, *cursor.compares_as, value, cursor.count_equal(value))


def target_has(witness: Witness, target: Address, load: LoadNode, engine: Engine) -> bool | None:
    """None if that cannot be seen, as when the target keeps the column in another type."""
    with suppress(Error):
        held = _with_value(_rows_from(witness, target, engine), witness, load, engine)
        return None if held is None else held.count() >= witness.rows
    return None


def count_after_writing(
    witness: Witness, rows: Dataset, target: Target, load: LoadNode, engine: Engine
) -> int | None:
    """How many rows with the witness's value the target will have. None if that cannot be seen."""
    with suppress(Error):
        held = _with_value(_rows_from(witness, target.address, engine), witness, load, engine)
        if held is None:
            return None
        if target.options.mode not in MERGING_MODES:
            return held.count() + witness.rows
        key = target.options.key_columns or primary_key(target.address, None)
        if key and (new := _with_value(rows, witness, load, engine)):
            return len(np.union1d(*(_keys_of(each, key, load, engine) for each in (held, new))))
    return None


def target_lacks(rows: Dataset, target: Address, load: LoadNode, engine: Engine) -> bool:
    """Whether the cursor's values show that none of these rows is in the target."""
    assert load.step.incremental
    column = load.step.incremental.column
    try:
        new = _cursor(rows, column, load, engine)
        old = _cursor(_rows_of(target, engine), column, load, engine)
        return new.compares_as == old.compares_as and not new.shares_a_value_with(old)
    except Error:
        return False


def source_has_rows_of(watermark: Watermark, load: LoadNode, engine: Engine) -> bool:
    if load.subject or not watermark.sample:
        return False
    with load.site.at():
        return IncrementalLoad(load, engine, {}).has_rows_of(watermark)


def source_is_past(watermark: Watermark, load: LoadNode, engine: Engine) -> bool:
    """Whether the watermark would hold back none of its rows unseen."""
    if load.subject:
        return False
    with load.site.at():
        return not IncrementalLoad(load, engine, {}).has_rows_below(watermark)


def _rows_from(witness: Witness, target: Address, engine: Engine) -> Dataset:
    """At least those from the witness's value on."""
    bound = for_database(witness.value, witness.kind)
    return _rows_of(target, engine, None if bound is None else (witness.column, bound))


def _with_value(rows: Dataset, witness: Witness, load: LoadNode, engine: Engine) -> Dataset | None:
    cursor = _cursor(rows, witness.column, load, engine)
    if cursor.compares_as != (witness.kind, witness.has_zone):
        return None
    return cursor.keep(rows, f"{cursor.sql} = $floor", witness.value)


def _keys_of(rows: Dataset, key: Sequence[str], load: LoadNode, engine: Engine) -> Fingerprints:
    columns = tuple(find_column(rows, name) for name in key)
    return fingerprints_of(rows, Watermark(None, "", columns), engine.session(load.site.scope))


def _rows_of(target: Address, engine: Engine, since: tuple[str, Any] | None = None) -> Dataset:
    return open_source(target, SourceOptions(), engine.workspace.quiet(), since=since)


def _cursor(rows: Dataset, column: str, load: LoadNode, engine: Engine) -> Cursor:
    site = load.site
    return Cursor(rows, column, engine.session(site.scope), engine.workspace, site.place())
