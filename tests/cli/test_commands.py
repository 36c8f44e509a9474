"""The command line's own manners: streams, receipts, exit codes and start-up."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

OUTFALL = [sys.executable, "-m", "outfall"]
RECEIPT = {"id", "status", "started_at", "parameters", "error", "datasets", "actions"}
ACTION = {"dataset", "type", "target", "mode", "status", "rows", "inserted", "updated", "deleted"}


@pytest.fixture(autouse=True)
def source():
    Path("in.csv").write_text("id,name\n1,Desk\n2,Lamp\n")


def test_progress_goes_to_standard_error_and_the_summary_to_standard_output(cli):
    run = cli("publish", "in.csv", "out.parquet", "shop.sqlite::t", "--job-id", "night")
    assert "shop.sqlite::t: published" in run.stderr
    lines = [line.split() for line in run.stdout.splitlines()]
    assert lines[1] == ["out.parquet", "create", "published", "2", "2"]
    assert lines[-1][:3] == ["Job", "night", "published"]


@pytest.mark.parametrize(
    ("arguments", "code", "status"),
    [
        (["in.csv", "out.csv"], 0, "published"),
        (["in.csv", "out.csv", "--dry-run"], 0, "previewed"),
        (["missing.csv", "out.csv"], 1, "failed"),
        (["in.csv", "out.csv", "--mode", "merge"], 2, "failed"),
        (["in.csv", "out.csv", "-o", "job_id=x"], 2, "failed"),
        (["in.csv", "out.csv", "--set", "region"], 2, "failed"),
        (["in.csv", "out.csv", "--nonsense"], 2, "failed"),
    ],
)
def test_json_is_one_receipt_whatever_happens(cli, arguments, code, status):
    run = cli("publish", *arguments, "--json")
    assert (run.code, run.json["status"], bool(run.json["error"])) == (code, status, code > 0)
    assert run.json.keys() >= RECEIPT
    assert all(action.keys() >= ACTION for action in run.json["actions"])
    assert "Traceback" not in run.stderr


def test_history_lists_jobs_and_gives_each_receipt_back(cli):
    published = cli("publish", "in.csv", "out.csv", "--json").json
    failed = cli("publish", "in.csv", "out.csv", "--json").json
    assert cli("jobs", "--json").json == [failed, published]
    assert failed["error"] in cli("jobs", failed["id"]).stdout
    assert [line.split()[0] for line in cli("jobs").stdout.splitlines()[1:]] == [
        failed["id"],
        published["id"],
    ]
    assert cli("jobs", "nothing").code == 2


def test_a_password_in_a_mistyped_command_is_not_echoed(cli):
    run = cli("jobs", "a", "postgresql://me:hunter2@db/shop")
    assert (run.code, "hunter2" in run.stderr) == (2, False)


def test_data_cannot_send_control_codes_to_the_terminal(cli):
    Path("in.csv").write_text("k\n\x1b[2Jboo\n\x1b[2Jboo\n")
    run = cli("publish", "in.csv", "out.csv", "--mode", "merge", "--key", "k")
    assert (run.code, "boo" in run.stderr, "\x1b" in run.stderr) == (1, True, False)


def test_a_terminal_gets_a_bar_for_each_target():
    ours, theirs = pty.openpty()
    command = [*OUTFALL, "publish", "in.csv", "one.csv", "two.csv"]
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=terminal) as job:
        os.close(theirs)
        drawn = b""
        with suppress(OSError):
            while piece := os.read(ours, 65536):
                drawn += piece
    os.close(ours)
    assert job.returncode == 0
    assert all(part.encode() in drawn for part in ("one.csv", "two.csv", "━"))


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *OUTFALL[1:], *arguments]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


def test_help_imports_no_engine_or_driver():
    imported = imported_by("--help")
    assert "typer" in imported
    assert not imported & {"pyarrow", "duckdb", "numpy", "pydantic", "psycopg", "sqlglot", "httpx"}


@pytest.mark.parametrize(
    "command",
    [
        "publish in.csv out.parquet",
        "-q publish in.csv out.parquet",
        "--log-format json --verbose publish in.csv out.parquet",
        "--log-format=json run plain.yaml",
        "run -q plain.yaml",
    ],
)
def test_a_job_starts_without_pandas_wherever_its_log_flags_stand(command):
    Path("plain.yaml").write_text("steps: [{load: {source: in.csv, output: out.parquet}}]\n")
    imported = imported_by(*command.split())
    assert Path("out.parquet").exists()
    assert "pyarrow" in imported
    assert "pandas.core" not in imported


def test_a_quiet_flow_with_a_python_step_still_has_pandas():
    Path("steps.py").write_text("def first(rows):\n    return rows.to_pandas().head(1)\n")
    Path("own.yaml").write_text(
        "steps: [{python: {dataset: in.csv, function: 'steps:first', output: out.csv}}]\n"
    )
    assert "pandas.core" in imported_by("-q", "run", "own.yaml")
    assert Path("out.csv").read_text().splitlines() == ["id,name", "1,Desk"]
