"""Seeded jobs with random modes, options and rows, each with the effect that it must have."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from itertools import count
from typing import Any

import pyarrow as pa

from outfall.testing.harness import Feature, Harness, Row
from outfall.testing.model import CHANGING, KEYED, PARTITIONED, WIPING, Effect, effect

# Few values, so that keys and whole rows often meet. Windows-1252 can hold each of them.
_DAYS = [date(2026, month, day) for month in (1, 2, 12) for day in (1, 2, 12, 28)]
_ITEMS = ["tea", "Tea", "tea ", "NA", "\\N", 'a,"b";\t|c', "two\nlines", "it's 5%", "café €"]
_PRICES = [Decimal(text) for text in ("0.000", "1.250", "-1.250", "19.990", "123456.789")]
_TIMES = [datetime(2026, 2, 1, 9, 30), datetime(2026, 1, 2, 9, 30), datetime(2026, 1, 2, 9, 30, 1)]
COLUMNS: dict[str, tuple[pa.DataType, Sequence[Any]]] = {
    "id": (pa.int64(), range(12)),
    "sold_on": (pa.date32(), _DAYS),
    "code": (pa.string(), ["1", "01", "1.0", "1.00", "1e0", "a", "b", "2026-01-02"]),
    "region": (pa.string(), ["north", "south", "west", None]),
    "item": (pa.string(), [*_ITEMS, None]),
    "price": (pa.decimal128(9, 3), [*_PRICES, None]),
    "paid_at": (pa.timestamp("us"), [*_TIMES, None]),
    "sent": (pa.bool_(), [True, False, None]),
    "revision": (pa.int64(), range(1000)),
}
_ADDED_COLUMN = (pa.int64(), [7, 8, None])
KEYS = [["id"], ["sold_on"], ["code"], ["sold_on", "id"]]
# The others are in every result, so that no key or partition becomes NULL by omission.
_OPTIONAL = ("item", "price", "paid_at", "sent")


@dataclass(frozen=True)
class RandomJob:
    source: pa.Table
    options: dict[str, Any]
    effect: Effect
    # It is kept, and undone right away.
    undone: bool = False


class RandomJobs:
    """Jobs on one target, without end. The first creates it.

    With `fixed_columns`, each result has just the target's columns, in their order.
    With `keys_only`, the target is JSON, where a column goes with the last row that has its key.
    """

    def __init__(
        self,
        harness: Harness,
        seed: int | str,
        *,
        fixed_columns: bool = False,
        keys_only: bool = False,
    ) -> None:
        self._harness = harness
        self._chance = random.Random(seed)
        self._fixed_columns = fixed_columns
        self._keys_only = keys_only
        self._columns = list(COLUMNS)
        self._rows: list[Row] = []
        self._new_names = (f"extra_{number}" for number in count(1))
        self._partitioned = harness.modes >= set(PARTITIONED) and self._sometimes(0.6)

    def __iter__(self) -> Iterator[RandomJob]:
        self._rows = self._random_rows(self._columns)
        options = self._options("add_partitions" if self._partitioned else "create")
        yield RandomJob(
            table_of(self._rows, self._columns), options, Effect(self._rows, len(self._rows))
        )
        while True:
            yield self._next_job()

    def _next_job(self) -> RandomJob:
        options = self._options(self._mode())
        source_columns, columns = self._choose_columns(options)
        new = self._random_rows(source_columns)
        if options["mode"] in KEYED:
            new = self._with_usable_keys(new, options)
            self._choose_changes(source_columns, columns, options)

        taken = [{name: row[name] for name in columns if name in row} for row in new]
        expected = effect(old=padded(self._rows, columns), new=taken, **options)
        expected = replace(expected, rows=padded(expected.rows, columns))
        if self._keys_only and expected.rows and _empties_a_column(expected.rows):
            return self._next_job()
        undone = Feature.UNDO in self._harness.features and self._sometimes(0.25)
        if not undone:
            self._rows, self._columns = expected.rows, columns
            # Whether the partitioning outlives these modes differs by the kind of target.
            self._partitioned = self._partitioned and options["mode"] not in WIPING
        return RandomJob(table_of(new, source_columns), options, expected, undone)

    def _mode(self) -> str:
        modes = [*CHANGING, *["append", "update", "delete"] * 2, *["merge"] * 6, *PARTITIONED]
        usable = self._harness.modes - (set() if self._partitioned else set(PARTITIONED))
        return self._chance.choice([mode for mode in modes if mode in usable])

    def _options(self, mode: str) -> dict[str, Any]:
        if mode in KEYED:
            return {"mode": mode, "key_columns": self._chance.choice(KEYS)}
        return {"mode": mode} | ({"partition_by": ["region"]} if mode in PARTITIONED else {})

    def _choose_columns(self, options: dict[str, Any]) -> tuple[list[str], list[str]]:
        """Those of the result, and those of the target afterwards. It may set `new_columns`."""
        columns = self._columns
        # Without rows, a JSON file has no columns left to match.
        if self._fixed_columns or options["mode"] in WIPING or not self._rows:
            return columns, columns
        given = [name for name in columns if name not in _OPTIONAL or self._sometimes(0.8)]
        if self._sometimes(0.3):
            given.append(next(self._new_names))
            can_add = Feature.ADD_COLUMNS in self._harness.features and options["mode"] != "delete"
            options["new_columns"] = "add" if can_add and self._sometimes(0.5) else "ignore"
            if options["new_columns"] == "add":
                columns = [*columns, given[-1]]
        return self._chance.sample(given, len(given)), columns

    def _choose_changes(
        self, source_columns: list[str], columns: list[str], options: dict[str, Any]
    ) -> None:
        """Sets the options that say what a keyed mode changes."""
        if options["mode"] == "merge" and self._sometimes(0.25):
            options["delete_missing"] = True
        if options["mode"] != "delete" and columns == self._columns and self._sometimes(0.35):
            values = set(source_columns).intersection(columns).difference(options["key_columns"])
            options["update_columns"] = self._chance.sample(sorted(values), 2)
        if options["mode"] == "delete" or (
            options["mode"] == "update" and "update_columns" in options
        ):
            # These jobs write no other column, so one that the target lacks needs no option.
            options.pop("new_columns", None)

    def _random_rows(self, columns: Sequence[str]) -> list[Row]:
        """New rows, and copies of the target's with a few values changed or none."""
        copied = self._chance.sample(self._rows, min(len(self._rows), self._chance.randint(1, 5)))
        new: list[Row] = [{}] * self._chance.randint(2, 5)
        return [
            {
                name: like[name] if name in like and self._sometimes(0.9) else self._value(name)
                for name in columns
            }
            for like in copied + new
        ]

    def _with_usable_keys(self, rows: list[Row], options: dict[str, Any]) -> list[Row]:
        """A key may repeat only with `latest_by`, which this may set, and then without a tie."""
        distinct = options["key_columns"]
        if self._sometimes(0.3):
            options["latest_by"] = "revision"
            distinct = [*distinct, "revision"]
        return list({tuple(row[name] for name in distinct): row for row in rows}.values())

    def _value(self, column: str) -> Any:
        return self._chance.choice(COLUMNS.get(column, _ADDED_COLUMN)[1])

    def _sometimes(self, probability: float) -> bool:
        return self._chance.random() < probability


def _empties_a_column(rows: Sequence[Row]) -> bool:
    return any(all(row[name] is None for row in rows) for name in rows[0])


def table_of(rows: Sequence[Row], columns: Sequence[str]) -> pa.Table:
    schema = pa.schema({name: COLUMNS.get(name, _ADDED_COLUMN)[0] for name in columns})
    return pa.Table.from_pylist(rows, schema)


def padded(rows: Sequence[Row], columns: Sequence[str]) -> list[Row]:
    return [{name: row.get(name) for name in columns} for row in rows]
