import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform

import outfall
from outfall.testing.faults import dying
from tests.stores.harnesses import declare_iceberg, iceberg_rows
from tests.stores.support import clicks, ids, read

TABLE = "lake::shop.orders"
MERGE = {"mode": "merge", "key_columns": ["id"]}


@pytest.fixture
def catalog(tmp_path):
    declare_iceberg()
    uri, warehouse = f"sqlite:///{tmp_path}/catalog.db", f"file://{tmp_path}/lake"
    with load_catalog("default", uri=uri, warehouse=warehouse) as catalog:
        catalog.create_namespace("shop")
        yield catalog


def rows(catalog):
    found = iceberg_rows(catalog.load_table("shop.orders").metadata_location)
    return sorted(found, key=lambda row: row["id"])


def visit(number, day, page="home"):
    return {"id": number, "at": datetime(2026, 6, day, number), "page": page}


def test_a_recorded_id_is_refused_for_other_work(catalog, tmp_path, monkeypatch):
    outfall.publish([visit(1, 1)], TABLE, job_id="nightly", mode="append")
    monkeypatch.setenv("OUTFALL_HOME", str(tmp_path / "empty"))
    with pytest.raises(outfall.SpecError, match="new --job-id"):
        outfall.publish([visit(2, 1)], TABLE, job_id="nightly", **MERGE)
    assert outfall.publish([visit(1, 1)], TABLE, job_id="nightly", mode="append").already_published


def test_a_table_with_partition_transforms(catalog):
    first = pa.Table.from_pylist([visit(1, 1), visit(2, 1), visit(3, 2)])
    table = catalog.create_table("shop.orders", first.schema)
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform(), "at_day")
    table.append(first)

    outfall.publish([visit(2, 1, "cart"), visit(4, 3)], TABLE, job_id="nightly", **MERGE)
    assert table.refresh().current_snapshot().summary["outfall.job"] == "nightly"
    with pytest.raises(outfall.TargetError, match="partitioned by 'at_day'"):
        outfall.publish([visit(5, 2)], TABLE, mode="replace_partitions", partition_by=["at"])
    outfall.publish([visit(5, 2)], TABLE, mode="replace_partitions", partition_by=["at_day"])
    assert (
        rows(catalog) == read(TABLE) == [visit(1, 1), visit(2, 1, "cart"), visit(4, 3), visit(5, 2)]
    )
    assert len(table.refresh().scan("at >= '2026-06-03T00:00:00'").plan_files()) == 1

    with table.update_spec() as spec:
        spec.add_field("id", BucketTransform(4), "id_bucket")
    by = {"partition_by": ["at_day", "id_bucket"]}
    with pytest.raises(outfall.TargetError, match="partitioned otherwise"):
        outfall.publish([visit(6, 2)], TABLE, mode="add_partitions", **by)
    outfall.publish([visit(1, 1, "exit")], TABLE, delete_missing=True, **MERGE)
    outfall.publish([visit(7, 4)], TABLE, mode="replace")
    assert rows(catalog) == [visit(7, 4)]


@pytest.mark.parametrize(
    "values",
    [
        ["a/b", "", "50% é", None],
        [None, date(2026, 6, 1)],
        [Decimal("1.50"), Decimal("-20.00")],
        [datetime(2026, 6, 1, 9, 0, 0, 5), datetime(2026, 6, 1)],
    ],
)
def test_partition_values_are_exact(catalog, values):
    sent = [{"id": number, "value": value} for number, value in enumerate(values)]
    outfall.publish(sent, TABLE, partition_by=["value"])
    sent[0]["id"] = -1
    job = outfall.publish(sent[:1], TABLE, mode="replace_partitions", partition_by=["value"])
    assert job.actions[0].deleted == 1
    assert rows(catalog) == read(TABLE) == sent


def test_many_partitions_are_replaced(catalog):
    sent = [{"id": number, "group": number} for number in range(300)]
    outfall.publish(sent, TABLE, partition_by=["group"])
    outfall.publish(sent[:1], TABLE, mode="replace")
    assert read(TABLE) == sent[:1]


def test_drop_changes_types_and_partitions_at_once_and_is_undone(catalog):
    outfall.publish(clicks(1), TABLE, partition_by=["region"])
    other = [{"page": "home", "id": "two"}]
    for by in ([], ["page"]):
        job = outfall.publish(other, TABLE, mode="drop", partition_by=by, keep="1d")
        table = catalog.load_table("shop.orders")
        assert [field.name for field in table.spec().fields] == by
        assert (table.schema().column_names, read(TABLE)) == (["page", "id"], other)
        outfall.undo(job.id)
        assert read(TABLE) == rows(catalog) == clicks(1)
    with pytest.raises(outfall.TargetError, match="is or was a partition"):
        outfall.publish(clicks(1, region=7), TABLE, mode="drop")


def test_the_tables_own_rules_hold(catalog):
    schema = pa.schema([pa.field("id", pa.int32(), False), ("price", pa.decimal128(4, 2))])
    catalog.create_table("shop.orders", schema)
    job = outfall.publish([{"id": 2**40}], TABLE, mode="append", type_changes="widen", keep="1d")
    assert ids(TABLE) == [2**40]
    with pytest.raises(outfall.MisfitError, match="NULL"):
        outfall.publish([{"id": None}], TABLE, mode="replace")
    outfall.undo(job.id)
    assert rows(catalog) == []


def test_more_places_never_move_the_point_in_old_values(catalog):
    catalog.create_table("shop.orders", pa.schema({"price": pa.decimal128(4, 2), "id": pa.int32()}))
    outfall.publish([{"id": 1, "price": 1.25}], TABLE, mode="append")
    outfall.publish([{"id": 2, "price": 0.125}], TABLE, mode="append", type_changes="widen")
    table = catalog.load_table("shop.orders")
    assert table.schema().column_names == ["price", "id"]
    assert sorted(map(str, table.scan().to_arrow()["price"])) == ["0.125", "1.250"]


def test_a_partition_column_is_not_replaced_by_a_wider_one(catalog):
    outfall.publish([{"id": 1}], TABLE, partition_by=["id"])
    with pytest.raises(outfall.TargetError, match="partitioned, sorted or identified"):
        outfall.publish([{"id": 1.5}], TABLE, mode="append", type_changes="widen")


def test_drop_takes_away_a_column_that_the_table_is_sorted_by(catalog):
    outfall.publish([visit(1, 1)], TABLE)
    with catalog.load_table("shop.orders").update_sort_order() as order:
        order.asc("page", IdentityTransform())
    outfall.publish([{"id": 2, "page": "cart"}], TABLE, mode="drop")
    assert catalog.load_table("shop.orders").sort_order().fields
    job = outfall.publish([{"id": 3}], TABLE, mode="drop", keep="1h")
    assert (rows(catalog), catalog.load_table("shop.orders").sort_order().fields) == (
        [{"id": 3}],
        [],
    )
    outfall.undo(job.id)
    assert rows(catalog) == [{"id": 2, "page": "cart"}]


def test_the_branchs_retention_outlasts_a_job_and_its_undo(catalog):
    outfall.publish([visit(1, 1)], TABLE)
    table = catalog.load_table("shop.orders")
    table.manage_snapshots().create_branch(
        table.current_snapshot().snapshot_id, "main", min_snapshots_to_keep=30
    ).commit()
    job = outfall.publish([visit(2, 1)], TABLE, mode="append", keep="1h")
    assert table.refresh().refs()["main"].min_snapshots_to_keep == 30
    outfall.undo(job.id)
    assert table.refresh().refs()["main"].min_snapshots_to_keep == 30


def delete_first_row(table):
    """By a file of position deletes, as Spark and Trino do. pyiceberg has no call for it."""
    [task] = table.scan().plan_files()
    path = f"{table.location()}/data/deletes.parquet"
    pq.write_table(pa.table({"file_path": [task.file.file_path], "pos": [0]}), path)
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=task.file.partition,
        record_count=1,
        file_size_in_bytes=1,
    )
    deletes.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)


def test_deletes_of_a_file_that_is_gone_are_not_taken_for_lost_rows(catalog):
    outfall.publish([{"id": number, "n": 0} for number in (1, 2, 3)], TABLE)
    delete_first_row(catalog.load_table("shop.orders"))
    Path("load.yaml").write_text(
        "steps: [{load: {source: rows.csv, incremental: {column: n},"
        f" output: {{target: '{TABLE}', options: {{mode: merge, key_columns: [id]}}}}}}}}]"
    )
    Path("rows.csv").write_text("id,n\n2,1\n3,2\n")
    outfall.run("load.yaml")
    assert read(TABLE) == [{"id": 2, "n": 1}, {"id": 3, "n": 2}]
    table = catalog.load_table("shop.orders")
    assert table.current_snapshot().summary["total-position-deletes"] == "1"
    assert json.loads(table.properties["outfall.state"])["rows"] == 2
    outfall.publish([{"id": 4, "n": 0}], TABLE, mode="append")
    Path("rows.csv").write_text("id,n\n2,1\n3,2\n5,3\n")
    outfall.run("load.yaml")
    assert json.loads(table.refresh().properties["outfall.state"])["rows"] == 4


def test_undo_refuses_once_the_old_snapshot_has_expired(catalog):
    outfall.publish(clicks(1), TABLE)
    job = outfall.publish(clicks(2), TABLE, mode="replace", keep="1d")
    table = catalog.load_table("shop.orders")
    table.maintenance.expire_snapshots().by_id(table.snapshots()[0].snapshot_id).commit()
    with pytest.raises(outfall.TargetError, match="expired"):
        outfall.undo(job.id)


def test_a_connection_starts_from_the_project_and_a_dry_run_makes_nothing(tmp_path, monkeypatch):
    declare_iceberg()
    Path("flows").mkdir()
    monkeypatch.chdir("flows")
    outfall.publish(clicks(1), "lake::orders", dry_run=True)
    with pytest.raises(outfall.SourceError, match="does not exist"):
        read("lake::orders")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flows", "outfall.yaml"]
    outfall.publish(clicks(1), "lake::orders", compression="none")
    [file] = tmp_path.glob("lake/default/orders/data/*/*.parquet")
    assert pq.read_metadata(file).row_group(0).column(0).compression == "UNCOMPRESSED"
    assert (tmp_path / "catalog.db").exists()


def test_a_warehouse_on_s3(s3):
    # With no region, pyiceberg would ask Amazon for the bucket's.
    access = {"s3.endpoint": s3.endpoint, "s3.region": "us-east-1"}
    declare_iceberg(warehouse=f"{s3.url}lake", **access)
    outfall.publish(clicks(1, 2), TABLE)
    outfall.publish(clicks(2, 3, region="south"), TABLE, **MERGE)
    assert read(TABLE) == clicks(1) + clicks(2, 3, region="south")


def test_a_catalog_can_be_tested(catalog):
    outfall.check_connection("lake")
    catalog.close()
    Path("catalog.db").write_text("This is no database, whatever its name says.")
    with pytest.raises(outfall.TargetError, match="not a database"):
        outfall.check_connection("lake")


@pytest.mark.parametrize(
    ("settings", "table", "words"),
    [
        ({"uri": None}, "orders", "`uri`"),
        ({"warehouse": None}, "orders", "`warehouse`"),
        ({"warehouse": "lake"}, "orders", "such as lake/"),
        ({"warehouse": "C#/lake/"}, "orders", "no # or"),
        ({}, '"a/../../../b"', "cannot hold"),
        ({}, '"a#b"', "cannot hold"),
    ],
)
def test_a_table_that_could_not_be_found_again_is_not_made(tmp_path, settings, table, words):
    declare_iceberg(**settings)
    with pytest.raises(outfall.Error, match=words):
        outfall.publish(clicks(1), f"lake::{table}")
    assert {path.name for path in tmp_path.iterdir()} <= {"outfall.yaml", "catalog.db"}


@pytest.mark.parametrize("moment", ["after apply", "before commit"])
def test_abandoning_new_tables_of_a_new_namespace_leaves_no_files(catalog, outfall_home, moment):
    catalog.drop_namespace("shop")
    with dying(moment, outfall_home):
        outfall.publish([{"id": 1}], TABLE, "lake::shop.returns", job_id="night")
    assert len(list(Path("lake").rglob("*.parquet"))) == 2
    outfall.resume("night", abandon=True)
    assert not [path for path in Path("lake").rglob("*") if path.is_file()]
    assert not catalog.list_namespaces()
