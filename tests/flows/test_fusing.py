"""A run that prunes and streams its steps gives what a run that holds them all gives."""

import json
import random
import re
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import outfall
from outfall.datasets.dataset import BATCH_ROWS

_TESTS = [
    "id % 3 <> 1",
    "PRICE > 2.5",
    "kind IN ('a', 'b')",
    "note IS NOT NULL",
    "true",
    "id < 0",
    "id > (SELECT avg(id) FROM s0)",
    "row_number() OVER (ORDER BY id DESC) % 2 = 0",
]
_VALUES = [
    "price * 1.19",
    "id + 1",
    "upper(kind) || coalesce(note, '')",
    "id > 9 ? price : 0.125",
    "sum(id) OVER (PARTITION BY kind)",
    "(SELECT max(note) FROM s0)",
    "box.w",
    '"box.w"',
    "blank",
    "7",
    # Each of these stops the job.
    "CAST(kind AS INTEGER)",
    "prise",
]
_QUERIES = [
    "SELECT kind, count(*) AS n, sum(price) AS total FROM {0} GROUP BY ALL ORDER BY ALL",
    "SELECT count(*) AS n FROM {0}",
    "SELECT * EXCLUDE (note) FROM {0}",
    "SELECT id, COLUMNS('^v') FROM {0}",
    "SELECT id, box FROM {0} LIMIT 3",
    "SELECT a.id, b.note FROM {0} a JOIN s0 b USING (id) ORDER BY ALL",
    "SELECT row::VARCHAR AS text FROM {0} AS row",
]
_CHECKS = [
    {"not_null": "note", "severity": "warn"},
    {"expression": "id IN (SELECT id FROM s0 WHERE kind = 'a')", "severity": "warn"},
    {"min_rows": 1},
]


@pytest.fixture
def sources():
    ids = range(24)
    table = pa.table(
        {
            "id": ids,
            "price": pa.array([Decimal(id) / 4 for id in ids], pa.decimal128(9, 2)),
            "kind": ["abc"[id % 3] for id in ids],
            "note": [f"note {id}" if id % 5 else None for id in ids],
            "box": [{"h": id, "w": -id} for id in ids],
            "box.w": [id * 10 for id in ids],
            "blank": pa.nulls(24, pa.string()),
        }
    )
    pq.write_table(table, "in.parquet", row_group_size=10)
    pq.write_to_dataset(table, "parts", partition_cols=["kind"])
    lines = (json.dumps(row, default=float) for row in table.to_pylist())
    Path("in.jsonl").write_text("\n".join(lines))
    return ["in.parquet", "in.parquet", "parts/", "in.jsonl"]


def random_steps(chance, sources):
    steps = [{"load": {"source": chance.choice(sources)}}]
    for number in range(1, chance.randint(2, 5)):
        if chance.random() < 0.5:
            step = {"filter": {"where": chance.choice(_TESTS)}}
        else:
            column = chance.choice([f"v{number}", f"v{number}", "note"])
            step = {"calculate": {"assign": {column: chance.choice(_VALUES)}}}
        [settings] = step.values()
        if chance.random() < 0.15:
            settings["dataset"] = f"s{chance.randrange(number)}"
        if chance.random() < 0.15:
            settings["checks"] = chance.choice(_CHECKS)
        steps.append(step)
    if chance.random() < 0.8:
        steps.append({"sql": {"query": chance.choice(_QUERIES).format(f"s{len(steps) - 1}")}})
    for number, step in enumerate(steps):
        [settings] = step.values()
        is_sent = step is steps[-1] or chance.random() < 0.1
        action = {"target": f"out/{number}.parquet", "options": {"mode": "replace"}}
        settings["output"] = [f"s{number}", *[action] * is_sent]
    return steps


def outcome(run, steps, all_datasets):
    try:
        job = run(json.dumps({"steps": steps}, indent=1), all_datasets=all_datasets)
    except outfall.Error as error:
        # Of several bad values, DuckDB's threads may meet any first.
        return type(error), re.sub(r"convert string '\w+'", "convert", str(error))
    written = [pq.read_table(action.target) for action in job.actions]
    for action in job.actions:
        Path(action.target).unlink()
    described = [(list(map(repr, table.schema)), table.to_pylist()) for table in written]
    marks = [field.metadata for table in written for field in table.schema]
    return list(job.row_counts.items()), job.notes, described, marks


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(12, 200))]
)
def test_any_flow_ends_the_same_fused_or_not(run, sources, seed):
    steps = random_steps(random.Random(seed), sources)
    # With two mistakes, either may be met first.
    if sum(json.dumps(steps).count(value) for value in _VALUES[-2:]) > 1:
        steps = json.loads(json.dumps(steps).replace("prise", "7").replace("INTEGER", "TEXT"))
    assert outcome(run, steps, False) == outcome(run, steps, True)


_CHAIN = """
    steps:
      - load: {source: in.parquet, output: loaded}
      - filter: {where: id %% 3 > 0, output: kept}
      - calculate: {assign: {unread: "%s"}, output: middle}
      - calculate: {assign: {twice: id * 2}, output: last}
      - sql: {query: "SELECT id, twice FROM last", output: [result, out.parquet]}
"""


def test_rows_of_many_batches_keep_their_order_and_are_counted(run):
    rows = 6 * BATCH_ROWS
    pq.write_table(pa.table({"id": pa.arange(0, rows)}), "in.parquet")
    job = run(_CHAIN % "1", all_datasets=False)
    later = dict.fromkeys(["kept", "middle", "last", "result"], rows * 2 // 3)
    assert job.row_counts == {"loaded": rows, **later}
    assert list(job.datasets) == ["result"]
    found = duckdb.sql("FROM 'out.parquet'").fetchall()
    assert found == [(id, id * 2) for id in range(rows) if id % 3]


def test_an_error_in_a_column_that_nothing_reads_names_its_own_step(run):
    pq.write_table(pa.table({"id": [1, 2]}), "in.parquet")
    place = r"^flow.yaml:4: step 3 \(calculate middle\), column 'unread': no\.$"
    with pytest.raises(outfall.Error, match=place):
        run(_CHAIN % "id = 2 ? error('no') : 1", all_datasets=False)
    assert not Path("out.parquet").exists()


def test_a_streamed_load_names_itself_and_reads_only_the_needed_columns(run):
    broken = pa.array([b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"id": [1], "text": broken}), "in.parquet")
    with pytest.raises(outfall.SourceError, match=r"^flow.yaml:2: step 1 \(load loaded\): in.par"):
        run(_CHAIN % "text", all_datasets=False)
    assert run(_CHAIN % "1", all_datasets=False).row_counts["result"] == 1


def test_a_kept_job_has_every_column_of_every_dataset(run, sources):
    job = run(_CHAIN % "1", all_datasets=False, keep="1h")
    outfall.republish(job.id, "loaded", "again.parquet")
    assert pq.read_table("again.parquet").to_pylist() == pq.read_table("in.parquet").to_pylist()
