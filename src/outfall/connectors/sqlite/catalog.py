"""What SQLite's catalog says of a source table."""

from outfall.databases.catalog import CatalogQueries

CATALOG = CatalogQueries(
    # Not the shadow tables in which a full-text index keeps its data.
    base_tables="""SELECT name FROM pragma_table_list
        WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'""",
    columns="""
        SELECT name, NULL, nullif(dflt_value, 'NULL'),
            pk = 1 AND upper(type) = 'INTEGER' AND max(pk) OVER () = 1
        FROM pragma_table_xinfo({name})""",
    indexes="""
        SELECT i.name, i."unique", NULL, iif(i.partial, NULL, c.name)
        FROM pragma_index_list({name}) i, pragma_index_info(i.name) c
        WHERE i.origin <> 'pk' ORDER BY i.name, c.seqno""",
    # A foreign key that names no columns points to the primary key.
    # CROSS keeps SQLite from starting with every table of the schema.
    foreign_keys="""
        SELECT k.id, 'main', p.name, k.on_delete, k.on_update, k."from",
            (SELECT name FROM pragma_table_info(p.name)
                WHERE iif(k."to" IS NULL, pk = k.seq + 1, name = k."to" COLLATE NOCASE))
        FROM pragma_foreign_key_list({name}) k
        CROSS JOIN sqlite_schema p ON p.type = 'table' AND p.name = k."table" COLLATE NOCASE
        ORDER BY k.id, k.seq""",
)
