"""Connectors' declarations, and the entry points through which they are found."""

import os
import subprocess
import sys

import pytest

import outfall
from outfall.errors import SpecError
from outfall.formats import compression
from outfall.formats.format import ENDINGS, OTHER_WORKBOOKS
from outfall.spec.action import Action
from outfall.spec.json_schema import json_schema
from outfall.spec.redaction import from_stored, to_stored
from outfall.spec.registry import GROUP, built_in, connector_for
from outfall.spec.scope import Scope

ACME = """
from datetime import timedelta

from outfall.spec.connector import DatabaseConnector
from outfall.spec.model import optional
from outfall.spec.options import SqlOptions
from outfall.spec.values import Duration


class AcmeOptions(SqlOptions):
    settle: Duration = optional(timedelta(0), "How long to let the rows settle.")


class AcmeConnector(DatabaseConnector):
    title = "Acme"
    synonyms = ("acmedb",)
    endings = ("acme",)
    default_port = 7000
    options = AcmeOptions
    database = "acme_driver:Acme"
"""
WATCHED_PUBLISH = """
import importlib.metadata
import sys

importlib.metadata.entry_points = lambda **_: sys.exit("All packages were listed.")
from outfall.cli.process import run

assert run() == 0
print(*sys.modules)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(entry_point="acme = outfall_acme:AcmeConnector"):
        metadata = tmp_path / "site" / "outfall_acme-1.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "entry_points.txt").write_text(f"[{GROUP}]\n{entry_point}\n")
        (metadata.parent / "outfall_acme.py").write_text(ACME)
        monkeypatch.syspath_prepend(metadata.parent)

    return install


def resolve(target, **options):
    return Scope.for_publish().resolve(Action(target, **options))


@pytest.mark.parametrize("connector", built_in(), ids=lambda connector: connector.name)
def test_every_declared_part_exists(connector):
    parts = ("destination", "database", "storage", "source", "check")
    loaded = [connector.load(part) for part in parts if getattr(connector, part)]
    assert loaded and all(map(callable, loaded))


def test_no_two_connectors_share_a_word():
    names = [word for each in built_in() for word in {each.name, *each.schemes, *each.synonyms}]
    endings = [ending for connector in built_in() for ending in connector.endings]
    assert len(set(names)) == len(names) and len(set(endings)) == len(endings)


def test_the_file_connector_has_every_formats_endings():
    known = {end[1:] for ends in (*ENDINGS.values(), *compression.ENDINGS.values()) for end in ends}
    only_read = {"zip", *(ending[1:] for ending in OTHER_WORKBOOKS)}
    assert known | only_read == set(connector_for("file").endings)


def modules_after(*arguments):
    command = [sys.executable, "-c", WATCHED_PUBLISH, *arguments]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()[-1].split()


def test_help_reads_no_declaration():
    assert not [name for name in modules_after("--help") if "connectors" in name]


def test_publishing_a_file_imports_no_other_connectors_code(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    modules = modules_after("publish", f"{tmp_path}/a.csv", f"{tmp_path}/b.tsv", "-o", "bom=true")
    inside = [name.split(".") for name in modules if name.startswith("outfall.connectors.")]
    assert {parts[2] for parts in inside if len(parts) > 3} == {"file"}
    assert not {"httpx", "psycopg", "pymysql", "fsspec", "pyiceberg", "deltalake"} & set(modules)


def test_an_outsiders_urls_are_read_as_declared(install):
    install()
    target = resolve("acmedb://ann:p@ss@db.example.com:7000/shop::orders")
    location = target.address.location
    assert (target.destination, location.password, location.path) == ("acme", "p@ss", "shop")
    assert location.identity == "acme://db.example.com/shop"
    assert resolve("shop.acme::orders").destination == "acme"


def test_an_outsiders_option_is_typed_stored_and_described(install):
    install()
    action = from_stored(to_stored(Action("acme://host/shop::orders", settle="2m")))
    options = Scope.for_publish().resolve(action).options
    assert (type(options).__name__, options.settle.total_seconds()) == ("AcmeOptions", 120)
    assert "settle" in json_schema("flow")["$defs"]["Options"]["properties"]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("a.db::t", {"settle": "1s"}, "`settle` is an option for Acme. Remove it."),
        ("acme://h/d::t", {"setle": "1s"}, "Did you mean 'settle'"),
        ("acme://h/d::t", {"settle": "soon"}, "not a length of time"),
        ("acme://h/d::t", {"retries": 1}, "`retries` is an option for an API"),
        ("acne://h/d::t", {}, "Did you mean 'acme'"),
    ],
)
def test_mistakes_with_an_outsider(install, target, options, message):
    install()
    with pytest.raises(SpecError, match=message):
        resolve(target, **options)


def test_a_shared_option_goes_only_to_its_connector(install):
    install()
    actions = [Action("a.db::t"), Action("acme://h/d::t")]
    shared = Scope.for_publish().share_options(actions, {"settle": "1s"})
    assert [action.options for action in shared] == [{}, {"settle": "1s"}]


def test_a_connector_without_a_destination_is_no_target(install):
    install()
    with pytest.raises(SpecError, match="Acme can be read, but not written"):
        outfall.publish([{"id": 1}], "acme://h/d::t")


@pytest.mark.parametrize("value", ["outfall_gone:Connector", "outfall_acme:AcmeOptions"])
def test_a_broken_package_is_named_and_stops_no_built_in_connector(install, value):
    install(f"acme = {value}")
    assert resolve("a.csv", delimiter=";").destination == "file"
    with pytest.raises(SpecError, match=f"The connector acme .{value}. .* Fix or uninstall"):
        resolve("acme://h/d::t")


def test_a_bare_destination_gets_the_options_of_its_kind_of_target(install):
    install("acme = outfall_acme:AcmeConnector\n[outfall.destinations]\nzip = outfall_zip:Zip")
    assert resolve("zip:///a.zip", delimiter=";", retries=1).options.delimiter == ";"
    assert resolve("zip:///a.zip::t").options.pre_sql == []
    with pytest.raises(SpecError, match="`settle` is an option for Acme"):
        resolve("zip:///a.zip::t", settle="1s")


def test_the_command_line_lists_connectors_and_their_options(install, cli):
    install()
    assert "acme:// acmedb://" in cli("connectors").stdout
    options = cli("connectors", "acmedb").stdout
    assert "let the rows settle" in options and "pre_sql" in options and "delimiter" not in options
    assert "outfall connectors file" in cli("connectors", "s3").stdout
    assert cli("connectors", "acne").code == 2


def test_a_file_that_a_plugin_leaves_open_is_written_as_the_program_ends(tmp_path, install):
    install()
    log = tmp_path / "acme.log"
    with (tmp_path / "site" / "outfall_acme.py").open("a") as module:
        module.write(
            f"\nimport sys\nsys.acme_log = open({str(log)!r}, 'w')\nsys.acme_log.write('hi')\n"
        )
    command = [sys.executable, "-m", "outfall", "publish", "a.csv", "acme://localhost/shop::a"]
    found = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    run = subprocess.run(command, env=found, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2 and "Acme can be read, but not written" in run.stderr
    assert log.read_text() == "hi"
