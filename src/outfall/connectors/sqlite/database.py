"""SQLite."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

from outfall.columns.column import Column
from outfall.connectors.sqlite.catalog import CATALOG
from outfall.connectors.sqlite.session import SQLiteSession
from outfall.connectors.sqlite.types import FIXED, column_of, stored
from outfall.databases.catalog import Reference, Table, TableName, references_from
from outfall.databases.database import DatabaseError
from outfall.datasets.dataset import Dataset
from outfall.datasets.definition import ColumnDefinition
from outfall.datasets.incoming import check_distinct
from outfall.datasets.workspace import Workspace
from outfall.threads import ahead

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class ForeignKeys:
    """Finds, before the COMMIT, the broken foreign keys that it would refuse.

    SQLite only enforces them where asked to, so a table may hold old orphans. Those do not count.
    """

    def __init__(self, session: SQLiteSession) -> None:
        self._session = session
        self._old_orphans: dict[str, int] = {}

    def watch(self, name: TableName, table: Table | None) -> None:
        """Before a table is written."""
        references = table.references if table else ()
        if (table and table.intercepted) or any(
            reference.on_update == "CASCADE" for reference in references
        ):
            self.watch_all()
        self._watch([name.name, *(reference.child.name for reference in references)])

    def watch_all(self) -> None:
        self._watch(self._session.all_tables())

    def recount(self, name: TableName) -> None:
        """After deleting from a table: an old orphan that is gone excuses no new one."""
        if old := self._old_orphans.get(name.name):
            self._old_orphans[name.name] = min(old, self._orphans(name.name)[0])

    def check(self) -> None:
        for child, old in self._old_orphans.items():
            orphans, parent = self._orphans(child)
            if orphans > old:
                raise DatabaseError(
                    self._session.shown,
                    f"a foreign key of {child} would point to a row that {parent} lacks. "
                    "Correct the rows, or publish both tables in one job",
                )

    def _watch(self, tables: list[str]) -> None:
        for table in tables:
            if table not in self._old_orphans:
                self._old_orphans[table] = self._orphans(table)[0]

    def _orphans(self, table: str) -> tuple[int, str]:
        """How many there are, and a table that one of them points to."""
        name = self._session.literal(table)
        if not self._session.scalar(f"SELECT count(*) FROM pragma_foreign_key_list({name})"):
            return 0, ""
        return self._session.fetch(
            f"SELECT count(*), max(parent) FROM pragma_foreign_key_check({name})"
        )[0]


class SQLite(SQLiteSession):
    catalog = CATALOG

    def schemas(self) -> list[str]:
        return ["main"]

    def all_tables(self, schema: str | None = None) -> list[str]:
        return self.strings(
            "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')"
            " AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY 1"
        )

    def exists(self, name: TableName) -> bool:
        named = f"name = {self.literal(name.name)} AND type IN ('table', 'view')"
        return bool(self.scalar(f"SELECT 1 FROM sqlite_schema WHERE {named}"))

    def resolve(self, name: Sequence[str]) -> TableName:
        *schema, table = name
        if [part.lower() for part in schema] not in ([], ["main"]):
            raise DatabaseError(self.shown, "SQLite has no schemas. Leave out all but the table")
        found = self.scalar(f"SELECT name {self._entries('name', table)} AND type <> 'trigger'")
        return TableName("main", found or table)

    def describe(self, name: TableName) -> Table | None:
        found = self.fetch(
            f"SELECT type, sql {self._entries('name', name.name)} AND type <> 'trigger'"
        )
        if not found:
            return None
        ((kind, sql),) = found
        words = " ".join(self.syntax.words(sql or ""))
        columns, key = self._columns(
            name, strict=words.endswith(("STRICT", "STRICT WITHOUT ROWID"))
        )
        return Table(
            name,
            columns,
            kind=kind,
            primary_key=key,
            references=self._references(name, key),
            intercepted=bool(
                self.scalar(f"SELECT 1 {self._entries('tbl_name', name.name)} AND type = 'trigger'")
            ),
            loose=frozenset(column.name for column in columns if "COLLATE" in words),
            traits=frozenset({"resolves conflicts"} if "ON CONFLICT" in words else ()),
        )

    def column(self, name: str, declared: str) -> Column:
        return column_of(name, declared)

    def define_column(self, column: Column) -> ColumnDefinition:
        # SQLite holds no text to its declared length.
        return replace(super().define_column(column), max_characters=None)

    def views_on(self, table: TableName) -> list[str]:
        views = self.fetch("SELECT name, sql FROM sqlite_schema WHERE type = 'view'")
        return [view for view, sql in views if self.syntax.names_table(sql, table.name)]

    def definition(self, table: Table) -> tuple[list[str], list[str]] | None:
        create, *rest = self.strings(
            f"SELECT sql {self._entries('tbl_name', table.name.name)} AND sql IS NOT NULL"
            " ORDER BY type <> 'table', rowid"
        )
        return [create], rest

    def redeclare(self, table: TableName, column: Column, declared: str) -> None:
        """Change a column's declared type, but none of its values.

        ALTER TABLE cannot, and SQLite's manual gives this way for changes that touch no row.
        """
        entry = f"{self._entries('name', table.name)} AND type = 'table'"
        sql = self.scalar(f"SELECT sql {entry}")
        start, end = self._declaration(sql, column)
        edited = self.literal(sql[:start] + declared + sql[end:])
        version = self.scalar("PRAGMA schema_version")
        self.execute("PRAGMA writable_schema = ON")
        self.execute(
            f"UPDATE sqlite_schema SET sql = {edited} WHERE rowid = (SELECT rowid {entry})"
        )
        self.execute(f"PRAGMA schema_version = {version + 1}")
        self.execute("PRAGMA writable_schema = RESET")
        self.scalar(f"SELECT 1 FROM {self.qualify(table)} LIMIT 0")

    @cached_property
    def foreign_keys(self) -> ForeignKeys:
        return ForeignKeys(self)

    def execute_within(self, sql: str, values: Mapping[str, Any]) -> None:
        self.foreign_keys.watch_all()
        super().execute_within(sql, values)

    def load(self, table: str, columns: Sequence[Column], rows: Dataset) -> int:
        places = ", ".join("?" * len(columns))
        insert = f"INSERT INTO {table} ({self.names(columns)}) VALUES ({places})"
        storable = (
            list(map(stored, batch.columns, columns)) for batch in rows.batches() if batch.num_rows
        )
        return sum(self.execute_for(insert, arrays) for arrays in ahead(storable))

    def not_before(self, column: str, place: str, value: Any) -> str:
        # Text may be a time in any format and zone, or a number, and sorts as neither.
        if isinstance(value, date) or (isinstance(value, str) and _DAY.match(value)):
            earlier = f"date({place}, '-1 day')"
            return f"coalesce(date({column}) >= {earlier}, true) OR typeof({column}) <> 'text'"
        if isinstance(value, str):
            return "true"
        return f"{column} >= {place} OR typeof({column}) = 'text'"

    def read_table(
        self, table: Table, workspace: Workspace, where: str = "", values: Sequence[Any] = ()
    ) -> Dataset:
        from outfall.connectors.sqlite.reading import read

        if where:
            return super().read_table(table, workspace, where, values)
        return read(self, self.qualify(table.name), table.columns, workspace)

    def read(self, query: str, values: Sequence[Any], workspace: Workspace) -> Dataset:
        from outfall.connectors.sqlite.reading import read

        # A view tells the declared types, but takes no parameters. The table then holds the rows,
        # which are gone through twice; it declares no types, so it converts nothing.
        unbound = self.syntax.fill(query, lambda name: "NULL")
        self.execute(f"CREATE TEMP VIEW _outfall_query AS {unbound}")
        columns, _ = self._columns(TableName("temp", "_outfall_query"))
        check_distinct([_without_counter(column.name) for column in columns], self.shown)
        self.execute(f"CREATE TEMP TABLE _outfall_result ({self.names(columns)})")
        self.execute(f"INSERT INTO temp._outfall_result {query}", values)
        result = read(self, "temp._outfall_result", columns, workspace)
        self.execute("DROP VIEW temp._outfall_query")
        self.execute("DROP TABLE temp._outfall_result")
        return result

    def _declaration(self, sql: str, column: Column) -> tuple[int, int]:
        """Where a column's type stands in a CREATE TABLE."""
        variants = (column.name, column.name.replace('"', '""'))
        tokens = list(self.syntax.tokens(sql))
        for before, name in pairwise(tokens):
            if (
                before[0] in ("(", ",")
                and name[0].strip("`[]'").removeprefix('"').removesuffix('"') in variants
            ):
                start = len(sql) - len(sql[name.end() :].lstrip())
                if column.declared and sql[start:].upper().startswith(column.declared.upper()):
                    return start, start + len(column.declared)
        raise DatabaseError(self.shown, f"the column {column.name!r} cannot be widened")

    def _entries(self, field: str, name: str) -> str:
        return f"FROM sqlite_schema WHERE {field} = {self.literal(name)} COLLATE NOCASE"

    def _columns(
        self, table: TableName, *, strict: bool = False
    ) -> tuple[tuple[Column, ...], tuple[str, ...]]:
        """A table's columns, and its primary key."""
        found = self.fetch(
            'SELECT name, type, "notnull", dflt_value IS NOT NULL, hidden, pk FROM'
            f" pragma_table_xinfo({self.literal(table.name)}, {self.literal(table.schema)})"
            " WHERE hidden <> 1"
        )
        key = tuple(row[0] for row in sorted(found, key=lambda row: row[-1]) if row[-1])
        columns = []
        for name, declared, required, defaulted, computed, _ in found:
            # Such a column is the row's id, and would put a number in the place of a NULL.
            numbered = key == (name,) and declared.upper() == "INTEGER"
            columns.append(
                replace(
                    column_of(name, "" if strict and declared.upper() == "ANY" else declared),
                    nullable=not (required or numbered),
                    has_default=bool(defaulted or numbered),
                    generated=bool(computed),
                    base=FIXED if numbered or strict else "",
                )
            )
        return tuple(columns), key

    def _references(self, table: TableName, key: tuple[str, ...]) -> tuple[Reference, ...]:
        found = references_from(
            self.fetch(
                "SELECT 'main', t.name, k.id, k.on_delete, k.on_update,"
                """ k."from", coalesce(k."to", '')"""
                " FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table'"
                # This spares a look at each of the other tables.
                " AND t.sql LIKE '%REFERENCES%'"
                f' AND k."table" = {self.literal(table.name)} COLLATE NOCASE ORDER BY 2, 3, k.seq'
            )
        )
        # A foreign key that names no columns points to the primary key.
        return tuple(
            reference if reference.columns[0] else replace(reference, columns=key)
            for reference in found
        )


def _without_counter(name: str) -> str:
    """A view names the second of two `id` columns `id:1`."""
    return name.removesuffix(":1")
