"""Imported once by the process that jobs are forked from.

It must read no rows: the thread pools of Polars and deltalake do not survive a fork.
"""

import functools
import gc
import io
import os
import pkgutil
import re
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import botocore.loaders
import botocore.session
import typer.main

import outfall
from outfall.spec.options import Options, SourceOptions
from tests.crash import steps

_LIBRARIES = """
    adbc_driver_sqlite.dbapi aiobotocore.session aiohttp deltalake duckdb httpcore polars s3fs
    pyarrow.acero pyarrow.dataset pyarrow.parquet pyiceberg.catalog.sql pyiceberg.io.pyarrow
    pyiceberg.avro.decoder_fast sqlalchemy.dialects.sqlite
    outfall.testing.faults tests.crash.child"""
_UNUSED = re.compile(
    r"\.(__main__|reports?|serve|testing|web|xlsx)\b"
    r"|avro|bigquery|oracle|redshift|snowflake|spark|azure|gcs|hdfs|hive|metastore|sftp"
)


def _import_all(package):
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not _UNUSED.search(found.name):
            module = import_module(found.name)
            if found.ispkg:
                _import_all(module)


def _keep_what_every_command_builds():
    """None of it depends on the job."""
    from outfall.cli.app import app

    for model in (Options, SourceOptions):
        model.model_rebuild(force=True)
    typer.main.get_command = functools.cache(typer.main.get_command)
    typer.main.get_command(app)
    # The description of S3's API, which each new client would parse again.
    loader = botocore.loaders.create_loader()
    botocore.session.create_loader = lambda _paths=None: loader
    for part in ("service-2", "endpoint-rule-set-1", "paginators-1"):
        loader.load_service_model("s3", part)
    loader.load_data_with_path("endpoints")


def _plan_a_job():
    """Its source is missing, so it ends once its project, targets and options have been read."""
    from outfall.cli.app import main

    targets = ["a.csv", "a/", "a.sqlite::a", "a.duckdb::a", "shop::a", "lake::a.a"]
    project = """{
        stores: {shop: {location: shop/}},
        connections: {lake: {type: iceberg, uri: "sqlite:///lake.db", warehouse: lake/}}}"""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, OUTFALL_HOME=folder),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        Path("outfall.yaml").write_text(project)
        Path("flow.yaml").write_text("steps: [load: {source: missing.csv, output: a.csv}]")
        main(["publish", "missing.csv", *targets, "--mode=merge", "--key=id", "--at=2026-06-01"])
        main(["check", "flow.yaml"])


for library in _LIBRARIES.split():
    import_module(library)
_import_all(outfall)
_keep_what_every_command_builds()
_plan_a_job()
steps.wrap_once()
# A collection in a child would touch every page, and so copy it.
gc.freeze()
