"""Matches a result's rows with a file's by key, and finds what becomes of each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns import arrays
from outfall.columns.conversion import as_json_values, from_text
from outfall.columns.documents import unwrapped
from outfall.columns.reading import PLAIN, Reading
from outfall.columns.text import to_text
from outfall.columns.types import NESTED, kind_of
from outfall.datasets import duck
from outfall.datasets.dataset import BATCH_ROWS, Batches, Dataset, gathered, with_starts
from outfall.datasets.key_tables import comparable
from outfall.datasets.picking import RowPicker, masked
from outfall.datasets.workspace import Workspace
from outfall.destinations.delivery import Delivery
from outfall.threads import ahead
from outfall.write.filesets.endings import Endings
from outfall.write.filesets.examples import Examples
from outfall.write.filesets.row_changes import (
    DELETED,
    KEPT,
    UPDATED,
    KeyMatches,
    Mask,
    Operations,
    RowChanges,
)
from outfall.write.filesets.spill_buckets import Numbers, SpillBuckets
from outfall.write.plan import RowOperations, Rows, WritePlan

# No real column has these names. The first is the old row's, the second the new one's.
_POSITION = "\0position"
_NEW_POSITION = "\0new position"
# About how much of the new rows is compared at once.
_BUCKET_BYTES = 8 * 2**20
_JOIN_MEMORY = "128MB"


@dataclass(frozen=True)
class KeyRules:
    """What a plan asks of a comparison, in the file's names. It can be pickled."""

    operations: RowOperations
    keys: list[str]
    compared: list[str]
    # The keys, and the columns that are compared or take new values.
    changing: pa.Schema
    # How the source formats each column.
    source_readings: Mapping[str, Reading]
    endings: Endings | None

    @classmethod
    def of(cls, plan: WritePlan, delivery: Delivery) -> KeyRules:
        result = delivery.dataset
        used = plan.sent if plan.rows.keeps_versions else (*plan.match, *plan.updated)
        wanted = {column.name for column in used}
        changing = pa.schema(
            (column.name, column.type) for column in plan.sent if column.name in wanted
        )
        readings = {
            column.name: result.readings.get(name, PLAIN) for name, column in plan.columns.items()
        }
        keys, compared = ([column.name for column in some] for some in (plan.match, plan.compared))
        endings = Endings.of(plan, delivery) if plan.rows.marks_deleted else None
        return cls(plan.rows, keys, compared, changing, readings, endings)


def compare(old: Dataset, new: Dataset, rules: KeyRules, workspace: Workspace) -> RowChanges:
    """`old` is the file's rows, as stored. Every row with a key is changed, if several have it."""
    return _Comparison(replace(old, rows=old.count()), new, rules, workspace).changes()


class _Comparison:
    def __init__(self, old: Dataset, new: Dataset, rules: KeyRules, workspace: Workspace) -> None:
        self.old, self.new, self.rules, self.workspace = old, new, rules, workspace
        self.keys, self.changing = rules.keys, rules.changing
        self.operations: Operations = np.full(old.count(), KEPT, np.uint8)
        self.matched: Mask = np.zeros(new.count(), np.bool_)
        self.unchanged = 0
        self.examples = Examples(rules.keys)
        # How many old rows one spill bucket stands for. Fewer, if the new rows are wide.
        self.bucket_rows = BATCH_ROWS

    def changes(self) -> RowChanges:
        if (endings := self.rules.endings) is None:
            return self._among(np.ones(self.old.count(), np.bool_))
        current, brief = endings.survey(self.old, self._as_new)
        changes = endings.marking(self._among(current), self.old, brief, self._as_new)
        return replace(changes, updates=self.workspace.spool(changes.updates))

    def _among(self, current: Mask) -> RowChanges:
        """Only `current` rows are deleted. Where versions are kept, so are those that differ."""
        asked, workspace = self.rules.operations, self.workspace
        if asked.delete is Rows.UNMATCHED:
            self.operations[current] = DELETED
        placed = pa.schema([*self.changing, (_POSITION, pa.int64()), (_NEW_POSITION, pa.int64())])
        with SpillBuckets(placed, workspace.folder) as buckets:
            for rows, new_positions, positions in self._matches(current):
                is_deleted = current[positions] & (asked.delete is Rows.MATCHED)
                self.operations[positions] = np.where(is_deleted, DELETED, KEPT)
                if asked.update:
                    cells = rows.select(self.changing.names)
                    cells = cells.append_column(_POSITION, pa.array(positions))
                    cells = cells.append_column(_NEW_POSITION, pa.array(new_positions))
                    buckets.put(cells, positions // self.bucket_rows)
            self._add_examples("delete", self._old_keys(), self.operations == DELETED)
            updates = workspace.spool(Dataset(self.changing, partial(self._compare, buckets)))
        unmatched = int((~self.matched).sum())
        inserts = Dataset.empty(self.new.schema)
        if unmatched and asked.insert is Rows.UNMATCHED:
            picked = ~self.matched
            inserts = Dataset(inserts.schema, lambda: masked(self.new.batches(), picked), unmatched)
            self._add_examples("insert", self.new.batches(), picked)
        deleted = int((self.operations == DELETED).sum())
        lines = self.examples.lines()
        matches = KeyMatches(unmatched, updates.count(), deleted, self.unchanged, lines)
        return RowChanges(self.operations, updates, inserts, matches)

    def _add_examples(self, change: str, rows: Batches, wanted: Mask) -> None:
        for batch in masked(rows, wanted) if wanted.any() else ():
            self.examples.add(change, batch)
            if not self.examples.room(change):
                break

    def _old_keys(self) -> Batches:
        stored = self.old.stored_schema.names
        return self.old.read_columns([key for key in self.keys if key in stored])

    def _matches(self, current: Mask) -> Iterator[tuple[pa.RecordBatch, Numbers, Numbers]]:
        """Rows of the result, each beside its position and that of an old row with its key."""
        rows = RowPicker(self.new.read_stored())
        for pairs in self._pairs().batches():
            new, old = pairs[0].to_numpy(), pairs[1].to_numpy()
            if self.rules.operations.keeps_versions:
                new, old = new[current[old]], old[current[old]]
            else:
                self.matched[new] = True
            for part, picked in rows.at(new):
                yield picked, new[part], old[part]

    def _pairs(self) -> Dataset:
        """Positions of new rows, in order, and of old rows with equal keys. DuckDB can spill."""
        same = " AND ".join(f"new_keys.key{n} = old_keys.key{n}" for n in range(len(self.keys)))
        rows = "new_keys.row AS new, old_keys.row AS old"
        query = f"SELECT {rows} FROM new_keys JOIN old_keys ON {same} ORDER BY 1"
        sides = {"new_keys": self._measured_rows(), "old_keys": self._old_keys()}
        with duck.connect(self.workspace, memory_limit=_JOIN_MEMORY) as database:
            # As tables, so that their sizes are known and the smaller is the one that is hashed.
            for name, side in sides.items():
                # Spooled first, since DuckDB would disguise an error that reading them raises.
                keys = self.workspace.spool(self._numbered_keys(side))
                database.from_arrow(keys.reader()).create(name)
            # Spooled too, so that DuckDB's memory is free before the rows are sorted into buckets.
            pairs = database.sql(query).to_arrow_reader(BATCH_ROWS)
            return self.workspace.spool(Dataset(pairs.schema, lambda: pairs))

    def _measured_rows(self) -> Batches:
        """The new rows. Reading them finds how many a spill bucket can hold."""
        for batch in filter(len, self.new.read_stored()):
            fitting = batch.num_rows * _BUCKET_BYTES // max(batch.nbytes, 1)
            self.bucket_rows = max(1, min(self.bucket_rows, fitting))
            yield batch

    def _numbered_keys(self, rows: Batches) -> Dataset:
        samples = (pa.nulls(0, self.changing.field(key).type) for key in self.keys)
        fields = [(f"key{n}", comparable(sample).type) for n, sample in enumerate(samples)]
        schema = pa.schema([*fields, ("row", pa.int64())])

        def batches() -> Batches:
            for start, batch in with_starts(ahead(filter(len, rows))):
                keys = [comparable(self._as_new(batch, key)[0]) for key in self.keys]
                yield pa.record_batch([*keys, pa.arange(start, start + batch.num_rows)], schema)

        return Dataset(schema, batches)

    def _compare(self, buckets: SpillBuckets) -> Iterator[pa.RecordBatch]:
        """Settle which matched rows differ, and give their new values in the file's order."""
        old_rows = RowPicker(ahead(gathered(self.old.read_stored())))
        for bucket in range(math.ceil(len(self.operations) / self.bucket_rows)):
            if found := list(buckets.read(bucket)):
                new = pa.concat_batches(found)
                new = new.take(np.argsort(new[_POSITION].to_numpy()))
                for part, old in old_rows.at(new[_POSITION].to_numpy()):
                    yield from self._updates(old, new[part])

    def _updates(self, old: pa.RecordBatch, new: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        compared, keeps_versions = self.rules.compared, self.rules.operations.keeps_versions
        positions, new_positions = new[_POSITION].to_numpy(), new[_NEW_POSITION].to_numpy()
        new = new.drop_columns([_POSITION, _NEW_POSITION])
        differing = {name: self._differs(old, new, name) for name in compared}
        changed = reduce(np.logical_or, differing.values(), np.zeros(len(positions), np.bool_))
        self.operations[positions[changed]] = DELETED if keeps_versions else UPDATED
        self.matched[new_positions[~changed]] = True
        self.unchanged += int((~changed).sum())
        self.examples.add_updates(old, new, differing, changed)
        if changed.any() and not keeps_versions:
            yield new.filter(changed)

    def _differs(self, old: pa.RecordBatch, new: pa.RecordBatch, name: str) -> Mask:
        values, unreadable = self._as_new(old, name)
        return _distinct(values, new[name]) | unreadable

    def _as_new(self, old: pa.RecordBatch, name: str) -> tuple[pa.Array, Mask]:
        """An old column in the type of the new values, and which cells are no such value."""
        type = self.changing.field(name).type
        is_stored = old.schema.get_field_index(name) >= 0
        stored = old[name] if is_stored else pa.nulls(old.num_rows, type)
        reading = self.old.readings.get(name, PLAIN)
        if type == pa.json_() and reading.of_json:
            stored = as_json_values(stored, reading)
        else:
            stored = unwrapped(stored, reading)
        if stored.type == type:
            return stored, np.zeros(len(stored), np.bool_)
        text, source = to_text(stored), self.rules.source_readings[name]
        values = text if type == pa.string() else _parsed(text, reading, source, type)
        return values, _as_mask(text.is_valid()) & _as_mask(values.is_null())


def _parsed(text: pa.Array, own: Reading, source: Reading, type: pa.DataType) -> pa.Array:
    """Text of no evident type may be formatted as the source formats its values."""
    values = from_text(text, type, own)
    if kind_of(type) in NESTED:
        # Converting would take ["1"] for [1], and so leave it in the file.
        return arrays.keep(values, pc.equal(to_text(values), text))
    if own.type != pa.string() or values.null_count == text.null_count:
        return values
    other = from_text(text, type, source)
    return other if other.null_count < values.null_count else values


def _distinct(old: pa.Array, new: pa.Array) -> Mask:
    """NULL equals NULL and NaN equals NaN, but -0.0 is not 0.0."""
    type = old.type
    if pa.types.is_floating(type):
        bits = pa.int64() if type.bit_width == 64 else pa.int32()
        both_nan = _as_mask(pc.and_(pc.is_nan(old), pc.is_nan(new)))
        return _distinct(old.view(bits), new.view(bits)) & ~both_nan
    if pa.types.is_nested(type) or pa.types.is_interval(type) or hasattr(type, "storage_type"):
        old, new = to_text(old), to_text(new)
    return _as_mask(pc.not_equal(old, new)) | (_as_mask(old.is_null()) != _as_mask(new.is_null()))


def _as_mask(flags: pa.Array) -> Mask:
    """NULL is False."""
    return pc.and_kleene(flags, flags.is_valid()).to_numpy(zero_copy_only=False)
