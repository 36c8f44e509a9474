"""One sheet of a workbook, as the target of a write plan."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

from outfall.columns.column import Column
from outfall.columns.matching import find_name, listed
from outfall.columns.types import NUMBERS, kind_of
from outfall.connectors.workbook import WorkbookOptions
from outfall.datasets.dataset import Dataset
from outfall.datasets.fitting import conformed, renamed
from outfall.destinations.delivery import Delivery
from outfall.errors import TargetError
from outfall.formats import load_format
from outfall.formats.format import Writer
from outfall.formats.xlsx.area import TableArea, Wanted
from outfall.formats.xlsx.editing import RowEdits
from outfall.formats.xlsx.workbook import Workbook
from outfall.write.filesets.executor import Inserted, Partition
from outfall.write.filesets.row_changes import DELETED, UPDATED, RowChanges
from outfall.write.filesets.single_file import SingleFile
from outfall.write.filesets.type_rules import LooseTypes
from outfall.write.plan import ExistingTarget, MatchBy, Rows, TargetAction, intent_of


def sheet_name(book: Workbook, delivery: Delivery) -> str:
    """A target that names no sheet means the first."""
    name = delivery.address.name[0] if delivery.address.name else next(iter(book.names), "Sheet1")
    return book.find(name) or name


def find_area(book: Workbook, name: str, delivery: Delivery) -> TableArea | None:
    options = WorkbookOptions.of(delivery.options)
    wanted = Wanted(delivery.dataset.schema.names, options.header, options.start_cell)
    return book.find_area(name, wanted, delivery.address.shown, delivery.workspace)


def count_rows(area: TableArea | None) -> int:
    return area.table.dataset.count() if area and area.table else 0


class Sheet(SingleFile):
    """A sheet that someone designed is a table with fixed columns. Any other can be made again."""

    def __init__(self, delivery: Delivery, book: Workbook, name: str, *, exists: bool) -> None:
        super().__init__(delivery, load_format("xlsx"), exists=exists)
        self._book, self._name = book, name
        self._own_options = WorkbookOptions.of(delivery.options)
        self._intent = intent_of(self.options)
        self._is_keyed = self._intent.rows.match_by is MatchBy.KEY
        if self._is_keyed:
            self.types = _ComparedTypes(self.format, self.options)
        # Set by `describe`. None if the sheet is written from nothing.
        self._area: TableArea | None = None
        self._count = 0

    def describe(self) -> ExistingTarget | None:
        if not self.exists or self._intent.action is TargetAction.CREATE:
            return ExistingTarget() if self.exists else None
        area = find_area(self._book, self._name, self.delivery)
        self._count = count_rows(area)
        if area is None and self._book.find(self._name) and self._is_designed():
            area = TableArea.at_corner(len(self.delivery.dataset.schema), self.options.header)
        if area is None or (not self._intent.keeps_rows and self._can_be_made_again(area)):
            return ExistingTarget()
        self._area = area
        columns = self.read_columns()
        if self._intent.action is TargetAction.RECREATE:
            self._refuse_other_columns(columns)
        return ExistingTarget(columns)

    def _is_designed(self) -> bool:
        return self._book.is_pointed_at(self._name) or self._book.has_formatting(self._name)

    def _can_be_made_again(self, area: TableArea) -> bool:
        if self._own_options.template or not area.is_plain or self._book.is_pointed_at(self._name):
            return False
        is_dropped = self._intent.action is TargetAction.RECREATE and not self._has_same_names(area)
        return area.is_generated or is_dropped or not self._book.has_formatting(self._name)

    def _has_same_names(self, area: TableArea) -> bool:
        own = area.table.places if area.table else ()
        given = self.delivery.dataset.schema.names
        return {name.lower() for name in own} == {name.lower() for name in given}

    def _refuse_other_columns(self, columns: list[Column]) -> None:
        own = [column.name for column in columns if not column.generated]
        given = self.delivery.dataset.schema.names
        if own and {name.lower() for name in own} != {name.lower() for name in given}:
            raise TargetError(
                f"{self.shown}: mode drop would give the sheet other columns than {listed(own)}, "
                "which its design relies on. Use mode replace, with new_columns=add for new ones."
            )

    def load(self) -> Dataset:
        area = self._area
        if area is None or area.table is None:
            return Dataset.empty()
        extras = [*area.table.extras, *["formulas among its values"] * area.has_other_formulas]
        if self._is_keyed and extras:
            raise TargetError(
                f"{self.shown}: the sheet has {' and '.join(extras)}, so its rows cannot be "
                "changed safely. Use mode append or replace, or a new sheet."
            )
        rows = area.table.dataset
        return rows if self.options.header else renamed(rows, self.names_for(rows.schema.names))

    def read_written(self, path: Path) -> Dataset:
        with Workbook(path, self.shown) as book:
            area = find_area(book, self._name, self.delivery)
        if area is None or area.table is None:
            return Dataset.empty()
        rows, first = area.table.dataset, area.places.start
        if self._area and self.options.header:
            own = {name.lower(): name for name in self.schema.names}
            return renamed(rows, [own.get(name.lower(), name) for name in rows.schema.names])
        # By place: there is no header, or the reader may have tidied its names.
        by_place = {place: name for name, place in self._old_places().items()}
        by_place = by_place or dict(enumerate(self.schema.names, first))
        places = area.table.places.items()
        return renamed(rows, [by_place.get(place, name) for name, place in places])

    def read_columns(self) -> list[Column]:
        """A blank column has no type yet, and takes the result's."""
        rows = self.read()
        blank = set(rows.schema.names if self._is_keyed else ())
        for batch in rows.read_stored() if blank else ():
            blank = {name for name in blank if batch[name].null_count == len(batch)}
        given = {field.name.lower(): field.type for field in self.delivery.dataset.schema}
        schema = pa.schema(
            field.with_type(given.get(field.name.lower(), field.type))
            if field.name in blank
            else field
            for field in rows.schema
        )
        calculated = self._calculated_names()
        return [
            replace(column, generated=column.name in calculated)
            for column in self.format.columns(schema, self.options)
        ]

    def _calculated_names(self) -> list[str]:
        """New rows may have values of their own there, but an old row's formula is never lost."""
        formulas = (
            self._area.calculated if self._area and self._intent.rows.changes_old_rows else {}
        )
        names = [name for name, place in self._old_places().items() if place in formulas]
        if keys := [
            key for key in self.options.key_columns if key.lower() in map(str.lower, names)
        ]:
            raise TargetError(f"{self.shown}: formulas give {listed(keys)}. Choose another key.")
        return names

    def _old_places(self) -> dict[str, int]:
        places = self._area.table.places.values() if self._area and self._area.table else ()
        return dict(zip(self.read().schema.names, places, strict=True))

    def count(self) -> int:
        return self._count

    def writer(self, schema: pa.Schema) -> Writer:
        note, start = self.delivery.workspace.note, self._own_options.start_cell or "A1"
        return self._book.make(self._name, schema, self.options, self.shown, note, start)

    def insert(self, rows: Dataset, skip: Collection[Partition]) -> Inserted:
        return Inserted(self.append(rows)) if self._area else super().insert(rows, skip)

    def append(self, rows: Dataset, edits: RowEdits | None = None) -> int:
        assert self._area
        old = self._old_places()
        free = count(max(old.values(), default=self._area.places.start - 1) + 1)
        places = {}
        for name in (column.name for column in self.plan.sent):
            # Under `drop` the plan has the result's names, whose case may not be the header's.
            is_new = not old or name in (column.name for column in self.plan.added)
            places[name] = next(free) if is_new else old[find_name(name, list(old), "", self.shown)]
        writer = self._book.edit(
            self._name,
            self._area,
            places,
            self.options,
            self.shown,
            self.delivery.workspace.note,
            replaces=self.plan.rows.delete is Rows.ALL,
            edits=edits,
        )
        return self.write(writer, conformed(rows, self.schema, self.shown).batches())

    def edit(self, changes: RowChanges) -> None:
        edits = RowEdits(
            deleted=np.flatnonzero(changes.operations == DELETED),
            updated=np.flatnonzero(changes.operations == UPDATED),
            columns=[column.name for column in self.plan.updated],
            values=conformed(changes.updates, self.schema, self.shown).batches(),
        )
        self.append(changes.inserts, edits)


class _ComparedTypes(LooseTypes):
    """Values are compared with the cells in the column's type. A number's cell holds any float."""

    def receiving(self, column: Column, dataset: Dataset, name: str) -> Column:
        type = dataset.schema.field(name).type
        if pa.types.is_floating(type) and kind_of(column.type) in NUMBERS:
            return Column(column.name, type)
        return super().receiving(column, dataset, name)
