"""What the one executor does alike for a file, a sheet, a folder and a lake."""

import random
from decimal import Decimal
from itertools import pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import outfall
from outfall.datasets.picking import RowPicker
from outfall.write.filesets import comparison
from tests.stores.support import read

OLD = [{"id": 1, "name": "a", "qty": 1}, {"id": 2, "name": "b", "qty": 2}]
TARGETS = [
    ("o.csv", {}),
    ("o.jsonl", {}),
    ("o.parquet", {}),
    ("o.xlsx::S", {}),
    ("o/", {}),
    ("o/", {"format": "delta"}),
    ("o.sqlite::t", {}),
]


@pytest.mark.parametrize(("target", "options"), TARGETS)
def test_update_needs_no_column_that_it_does_not_set(target, options):
    outfall.publish(OLD, target, **options)
    new = [
        {"id": 1, "name": "x", "qty": "not a number", "extra": 1},
        {"id": 2, "name": "b", "qty": "", "extra": 1},
        {"id": 3, "name": "y", "qty": "", "extra": 1},
    ]
    job = outfall.publish(
        new, target, mode="update", key_columns=["id"], update_columns=["name"], **options
    )
    [action] = job.actions
    assert (action.rows, action.inserted, action.updated, action.unchanged) == (3, 0, 1, 1)
    assert any("1 of the result's keys" in note for note in job.notes)
    assert read(target) == [OLD[0] | {"name": "x"}, OLD[1]]


@pytest.mark.parametrize(("target", "options"), TARGETS[2:6])
def test_a_result_that_is_all_rejected_wipes_nothing(target, options):
    outfall.publish(OLD, target, **options)
    with pytest.raises(outfall.TargetError, match="allow_empty"):
        outfall.publish(
            [{"id": 1, "qty": "many"}],
            target,
            mode="merge",
            key_columns=["id"],
            delete_missing=True,
            rejects="bad.csv",
            **options,
        )
    assert read(target) == OLD


@pytest.mark.parametrize(
    ("target", "options"), [("o.parquet", {}), ("o/", {}), ("o/", {"format": "delta"})]
)
def test_batch_size_bounds_a_row_group(target, options):
    outfall.publish(pa.table({"id": range(5)}), target, batch_size=2, **options)
    [path] = Path().rglob("*.parquet")
    metadata = pq.read_metadata(path)
    assert [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)] == [2, 2, 1]


def test_batch_size_bounds_a_record_batch_of_old_rows_too():
    outfall.publish(pa.table({"id": range(3)}), "o.arrow")
    outfall.publish(pa.table({"id": range(3)}), "o.arrow", mode="append", batch_size=2)
    with pa.ipc.open_file("o.arrow") as file:
        assert [len(file.get_batch(n)) for n in range(file.num_record_batches)] == [2, 1, 2, 1]


def test_wide_rows_are_compared_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(comparison, "_BUCKET_BYTES", 3500)
    sizes, differs = [], comparison._distinct
    monkeypatch.setattr(
        comparison, "_distinct", lambda old, new: sizes.append(len(old)) or differs(old, new)
    )
    outfall.publish([{"id": n, "text": "a"} for n in range(20)], "o.parquet")
    new = [{"id": n, "text": str(n % 10) * 1000} for n in reversed(range(5, 25))]
    outfall.publish(new, "o.parquet", mode="merge", key_columns=["id"])
    assert read("o.parquet") == [{"id": n, "text": "a"} for n in range(5)] + new[::-1]
    assert max(sizes) == 3


@pytest.mark.parametrize(
    ("target", "options"),
    [("o.parquet", {}), ("o/", {}), ("o/", {"format": "delta", "partition_by": ["name"]})],
)
@pytest.mark.parametrize("keys", [["id"], ["name"], ["name", "id"]])
def test_old_keys_are_found_without_the_other_columns(target, options, keys, monkeypatch):
    outfall.publish(OLD, target, **options)
    asked, batches = [], pq.ParquetFile.iter_batches

    def noting(file, *arguments, columns=None, **settings):
        asked.append(columns)
        return batches(file, *arguments, columns=columns, **settings)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", noting)
    new = [OLD[1] | {"qty": 5}, {"id": 3, "name": "c", "qty": 3}]
    outfall.publish(new, target, mode="merge", key_columns=keys, **options)
    stored_keys = [key for key in keys if key not in options.get("partition_by", [])]
    assert asked[0] == (stored_keys or None)
    assert sorted(read(target), key=itemgetter("id")) == [OLD[0], *new]


@pytest.mark.parametrize("seed", range(20))
def test_rows_are_picked_by_position_across_batches(seed):
    chance = random.Random(seed)
    cuts = [0, *sorted(chance.choices(range(51), k=6)), 50]
    batches = [pa.record_batch([pa.arange(*ends)], ["n"]) for ends in pairwise(cuts)]
    positions = np.sort(chance.choices(range(50), k=30))
    picker = RowPicker(batches)
    for some in np.split(positions, [0, 11, 12]):
        found = list(picker.at(some))
        assert [n for _, rows in found for n in rows["n"].to_pylist()] == some.tolist()
        assert all(rows["n"].to_pylist() == some[part].tolist() for part, rows in found)


def test_a_folder_reads_back_its_own_decimal_points():
    options = {"format": "csv", "delimiter": ";"}
    old = [{"id": 1, "price": Decimal("1.250")}, {"id": 2, "price": Decimal("2.500")}]
    outfall.publish(old, "o/", **options)
    new = [{"id": 2, "price": Decimal("3.000")}]
    outfall.publish(new, "o/", mode="merge", key_columns=["id"], **options)
    [part] = Path("o").glob("*.csv")
    assert part.read_text() == "id;price\n1;1.250\n2;3.000\n"
