"""Random modes, options and text formats on every kind of target, against one model."""

import inspect
import random
from itertools import islice

import pytest

import outfall
from outfall.testing.trial import Trial, expect_counts
from tests.conformance import test_databases as databases
from tests.conformance.differential.random_jobs import RandomJobs
from tests.conformance.differential.stamped_jobs import StampedJobs
from tests.conformance.differential.text_formats import (
    CsvFiles,
    CsvFolders,
    JsonFiles,
    random_csv_options,
)
from tests.files.harnesses import TYPED, Files, Folders, Sheets
from tests.stores.harnesses import Delta, EmbeddedStore, Iceberg


def variant(base, **settings):
    return type(base.__name__, (base,), settings)


HARNESSES = {
    "csv": CsvFiles,
    "csv_folder": CsvFolders,
    "json": variant(JsonFiles, ending=".json"),
    "jsonl": variant(JsonFiles, ending=".jsonl"),
    "jsonl_folder": variant(Folders, options={"format": "jsonl", "max_rows_per_file": 3}),
    "workbook": Sheets,
    "parquet": variant(Files, ending=".parquet", features=TYPED),
    "avro": variant(Files, ending=".avro", features=TYPED),
    "orc": variant(Files, ending=".orc", features=TYPED),
    "arrow": variant(Files, ending=".arrow", features=TYPED),
    "folder": variant(Folders, features=TYPED, options={"max_rows_per_file": 3}),
    "store": EmbeddedStore,
    "delta": Delta,
    "iceberg": Iceberg,
    "sqlite": databases.SQLiteHarness,
    "duckdb": databases.DuckDBHarness,
    "postgresql": databases.PostgreSQLHarness,
    "mariadb": databases.MariaDBHarness,
}
# How many of the seeds CI runs, if not one. Text has the most formats to try.
QUICK_SEEDS = {"csv": 4, "csv_folder": 2, "jsonl": 2, "avro": 0, "orc": 0, "arrow": 0}
SEEDS = 25
JOBS = 10

CASES = [
    pytest.param(kind, seed, marks=() if seed < QUICK_SEEDS.get(kind, 1) else pytest.mark.long)
    for kind in HARNESSES
    for seed in range(SEEDS)
]
# The conformance suite runs these modes on every kind. CI adds one seed for each executor.
STAMPED_CASES = [
    pytest.param(
        kind, seed, marks=() if not seed and kind in ("csv", "sqlite") else pytest.mark.long
    )
    for kind in HARNESSES
    for seed in range(8)
]


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_random_jobs_follow_the_model(request, tmp_path_factory, kind, seed):
    harness = make_harness(request, kind, seed)
    # Without a header, columns go by their place.
    by_place, is_json = harness.options.get("header") is False, isinstance(harness, JsonFiles)
    jobs = RandomJobs(harness, seed, fixed_columns=by_place, keys_only=is_json)
    check_all(Trial(harness, tmp_path_factory.mktemp("trial")), islice(jobs, JOBS))


@pytest.mark.parametrize("history", [True, False], ids=["history", "soft_delete"])
@pytest.mark.parametrize(("kind", "seed"), STAMPED_CASES)
def test_stamped_jobs_follow_the_model(request, tmp_path_factory, kind, seed, history):
    harness = make_harness(request, kind, seed)
    harness.options = {name: value for name, value in harness.options.items() if name != "header"}
    jobs = StampedJobs(harness, seed, history=history)
    check_all(Trial(harness, tmp_path_factory.mktemp("trial")), islice(jobs, JOBS))


def make_harness(request, kind, seed):
    fixtures = inspect.signature(HARNESSES[kind]).parameters
    harness = HARNESSES[kind](*map(request.getfixturevalue, fixtures))
    if kind.startswith("csv"):
        harness.options = harness.options | random_csv_options(random.Random(seed))
    elif kind in ("json", "jsonl") and seed % 2:
        harness.options = {"date_format": "dd/MM/yyyy"}
    if seed % 3 == 2:
        harness.options = {**harness.options, "verify": True}
    print("Options:", harness.options)
    return harness


def check_all(trial, jobs):
    rows = None
    for job in jobs:
        try:
            check(trial, job, rows)
        except Exception as error:
            error.add_note(f"Job {job.options}, undone={job.undone}")
            error.add_note(f"Target: {rows}\nResult: {job.source.to_pylist()}")
            raise
        rows = rows if job.undone else job.effect.rows


def check(trial, job, before):
    preview = trial.publish(job.source, dry_run=True, **job.options)
    receipt = trial.publish(job.source, keep="1d" if job.undone else None, **job.options)
    trial.expect(job.effect.rows, tidy=not job.undone)
    expect_counts(receipt, job.effect)
    expect_counts(preview, job.effect)
    if job.undone:
        outfall.undo(receipt.id)
        trial.expect(before)
