"""What every test gets: its own folder and history, no network, and the command line."""

import io
import json
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from outfall.datasets.workspace import Workspace

SERVERS = Path(__file__).with_name("servers")

pytest.register_assert_rewrite("tests.servers")
pytest_plugins = [f"tests.servers.{module.stem}" for module in sorted(SERVERS.glob("*.py"))]

# A shell starts background jobs with SIGINT ignored, and Outfall leaves an ignored signal so.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def outfall_home(tmp_path, monkeypatch):
    """Work in `tmp_path`. History lies beside it, so that it holds only what the test wrote."""
    home = tmp_path.with_name(f"{tmp_path.name}-home")
    monkeypatch.setenv("OUTFALL_HOME", str(home))
    monkeypatch.chdir(tmp_path)
    return home


@pytest.fixture(autouse=True)
def no_secrets_yet(monkeypatch):
    """A process hides a secret for good, so one test's would be starred out of the next's."""
    monkeypatch.setattr("outfall.secrets._spellings", set())
    monkeypatch.setattr("outfall.secrets._pattern", None)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def workspace(tmp_path_factory, notes):
    return Workspace(tmp_path_factory.mktemp("workspace"), notes.append)


@dataclass(frozen=True)
class Run:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli(monkeypatch):
    """`cli("publish", "a.csv", "b.parquet", stdin=b"")` runs the command in this process."""
    from outfall.cli.app import main

    def stream(content=b""):
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", write_through=True)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", stream(stdin))
        with redirect_stdout(stream()) as stdout, redirect_stderr(stream()) as stderr:
            code = main([os.fspath(argument) for argument in arguments])
        return Run(code, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode())

    return run
