"""A table of many files as a set of files: a change adds some, and removes others."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

import numpy as np
import pyarrow as pa

from outfall.columns.column import Column
from outfall.columns.matching import find_name, listed
from outfall.datasets.dataset import Batches, ByColumn, Dataset
from outfall.datasets.fitting import conformed, conforming
from outfall.datasets.workspace import Opener
from outfall.destinations.delivery import Delivery
from outfall.destinations.protocol import Counts
from outfall.errors import TargetError
from outfall.threads import ahead
from outfall.write.filesets.executor import FileSet, Inserted, Partition
from outfall.write.filesets.row_changes import (
    BatchCursor,
    KeyMatches,
    Operations,
    RowChanges,
    edited,
)
from outfall.write.filesets.type_rules import FileTypes


@dataclass(frozen=True, eq=False)
class DataFile:
    rows: int
    # None if it was written when the table had other partitions.
    partition: Partition | None
    # The table format's own description of it.
    entry: Any
    # Reads a new file before the commit, for the option `verify`. A preview has none.
    staged: Opener | None = None


@dataclass
class WrittenFiles:
    files: list[DataFile] = field(default_factory=list)
    # Rows that were left out, since their partition was to be skipped.
    skipped: int = 0
    notes: list[str] = field(default_factory=list)


# A task for `Dataset.map_shards`. Its rows have all of the table's columns.
WriteTask = Callable[[Dataset, str], WrittenFiles]


class DataFiles(FileSet):
    """It collects the files that are `added` and `removed`, for its owner to commit."""

    holds_json_rows = False

    def __init__(self, delivery: Delivery, types: FileTypes) -> None:
        if delivery.options.verify:
            # Only this machine's staged files can be read back.
            delivery = replace(delivery, dataset=replace(delivery.dataset, cluster=None))
        super().__init__(delivery, types)
        self.added: list[DataFile] = []
        self.removed: list[DataFile] = []
        # For a write task's temporary files. Another machine uses its own usual place.
        self.scratch = None if delivery.dataset.cluster else delivery.workspace.folder
        self._listed: list[DataFile] | None = None
        self._opened: dict[DataFile, Dataset] = {}

    @abstractmethod
    def list_files(self) -> list[DataFile]: ...

    @abstractmethod
    def opener(self, file: DataFile) -> Opener:
        """Gives its rows in the same order each time."""

    @abstractmethod
    def writer(self, skip: Collection[Partition] = ()) -> WriteTask: ...

    @abstractmethod
    def rewrites_all(self) -> bool:
        """Whether the plan's new columns or types need every old file to be written again."""

    def old_files(self) -> list[DataFile]:
        if self._listed is None:
            self._listed = self.list_files()
        return self._listed

    def read(self) -> Dataset:
        files = self.old_files()

        def only(names: Sequence[str]) -> Batches:
            for file in files:
                yield from self._conformed(self.open(file)).read_columns(names)

        read = ByColumn(lambda: chain.from_iterable(map(self.read_file, files)), only)
        return Dataset(self.schema, read, sum(file.rows for file in files))

    def old_values(self, column: Column) -> Iterator[pa.Array]:
        schema = pa.schema([(column.name, column.type)])
        for file in self.old_files():
            yield from (
                batch[0] for batch in conformed(self.open(file), schema, self.shown).batches()
            )

    def open(self, file: DataFile) -> Dataset:
        """With the columns that it was written with. A remote file is fetched once."""
        if file not in self._opened:
            self._opened[file] = self.opener(file)(self.delivery.workspace)
        return self._opened[file]

    def read_file(self, file: DataFile) -> Batches:
        return self._conformed(self.open(file)).batches()

    def insert(self, rows: Dataset, skip: Collection[Partition] = ()) -> Inserted:
        results = self._conformed(rows).map_shards(self.writer(skip))
        files = self.take(results)
        skipped = sum(written.skipped for written in results)
        return Inserted(
            sum(file.rows for file in files), skipped, {file.partition for file in files}
        )

    def edit(self, changes: RowChanges) -> None:
        files = self.old_files()
        ends = np.cumsum([file.rows for file in files], dtype=np.int64)
        by_file = zip(files, np.split(changes.operations, ends[:-1]), strict=False)
        touched = {file: operations for file, operations in by_file if operations.any()}
        self.rewrite(touched, changes)

    def rewrite(self, touched: dict[DataFile, Operations], changes: RowChanges) -> None:
        """Write these files again with their changes, and the new rows with them."""
        updates = BatchCursor.over(changes.updates)

        def batches() -> Batches:
            for file, operations in touched.items():
                # Arrow's allocator would hold on to what earlier threads have freed.
                pa.default_memory_pool().release_unused()
                yield from edited(ahead(self.read_file(file)), operations, updates)
            yield from self._conformed(changes.inserts).batches()

        self.take([self.writer()(Dataset(self.schema, batches), self.next_attempt())])
        self.removed += touched

    def change_by_key(self, rows: Dataset) -> KeyMatches:
        if not rows.cluster:
            return super().change_by_key(rows)
        from outfall.write.filesets.on_cluster import change_on_cluster

        files = self.old_files()
        openers = [(self._conforming(file), file.rows) for file in files]
        done = change_on_cluster(openers, rows, self.plan, self.delivery, self.writer())
        self.take(filter(None, done.rewritten))
        self.removed += compress(files, done.rewritten)
        self.insert(done.inserts)
        return done.matches

    def delete_all(self) -> int:
        return self._remove(self.old_files())

    def list_partitions(self) -> Collection[Partition]:
        partitions = {file.partition for file in self.old_files()}
        if None in partitions:
            raise TargetError(
                f"{self.shown} has files from when it was partitioned otherwise, so its "
                "partitions cannot be told apart. Rewrite those files, or use mode merge."
            )
        return {partition or () for partition in partitions}

    def delete_partitions(self, partitions: Collection[Partition | None]) -> int:
        both = set(self.list_partitions()).intersection(partitions)
        return self._remove([file for file in self.old_files() if file.partition in both])

    def finish(self) -> None:
        if not self.rewrites_all():
            return
        removed = set(self.removed)
        staying = [file for file in self.old_files() if file not in removed]
        if cluster := self.delivery.dataset.cluster:
            from outfall.write.filesets.on_cluster import copy_each

            openers = list(map(self._conforming, staying))
            self.take(copy_each(cluster.executors, openers, self.writer()))
            self.removed += staying
        else:
            unchanged = {file: np.zeros(file.rows, np.uint8) for file in staying}
            self.rewrite(unchanged, RowChanges.of_append(0, Dataset.empty(self.schema)))

    def verify(self, counts: Counts) -> int | None:
        from outfall.write.filesets.verifying import verify_data_files

        is_readable = all(file.staged for file in self.added)
        return verify_data_files(self, counts) if is_readable else None

    def next_attempt(self) -> str:
        """For the names of the next files that this process writes."""
        return f"r{len(self.added)}"

    def take(self, results: Iterable[WrittenFiles]) -> list[DataFile]:
        files: list[DataFile] = []
        for written in results:
            files += written.files
            for note in written.notes:
                self.delivery.workspace.note(note)
        self.added += files
        return files

    def check_partitioning(self, actual: Sequence[str], mode_to_change: str) -> list[str]:
        """Refuse a `partition_by` that is not the table's. Returns it, in the table's names."""
        names = list(dict.fromkeys([*self.schema.names, *actual]))
        asked = self.asked_partitions(names)
        if asked and set(asked) != set(actual):
            raise TargetError(
                f"{self.shown} is partitioned by {listed(actual) or 'nothing'}, not by "
                f"{listed(asked)}. To change that, write it again with mode {mode_to_change}."
            )
        return asked

    def asked_partitions(self, names: Sequence[str]) -> list[str]:
        asked = self.options.partition_by
        return [find_name(name, names, "partition_by", self.shown) for name in asked]

    def _conformed(self, rows: Dataset) -> Dataset:
        return conformed(rows, self.schema, self.shown, json_rows=self.holds_json_rows)

    def _conforming(self, file: DataFile) -> Opener:
        return conforming(self.opener(file), self.schema, self.shown)

    def _remove(self, files: list[DataFile]) -> int:
        self.removed += files
        return sum(file.rows for file in files)
