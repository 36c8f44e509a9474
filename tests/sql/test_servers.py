"""Reaching PostgreSQL and MariaDB: passwords, rights, locks and TLS."""

import socket
import subprocess
import sys
from contextlib import closing

import pytest
import trustme

import outfall
from tests.sql.databases import on

ONE = [{"id": 1}]
servers = on("pg", "maria")


def one_line(cli, target, *more):
    with open("one.csv", "w") as file:
        file.write("id\n1\n")
    result = cli("publish", "one.csv", "copy.csv", target, "--json", *more)
    assert result.code in (1, 2)
    assert "\n" not in result.json["error"]
    assert "Traceback" not in result.stderr
    return result.json["error"], result.stdout + result.stderr


@servers
def test_wrong_password(db, cli, tmp_path):
    url = db.database.url.replace(db.database.server.password, "wr0ng-pear")
    error, everything = one_line(cli, f"{url}::t")
    assert "password" in error
    assert "wr0ng" not in everything
    assert [path.name for path in tmp_path.iterdir()] == ["one.csv"]


@servers
def test_missing_schema_and_database(db, cli):
    assert "nowhere" in one_line(cli, f"{db.url}::nowhere.t")[0].partition(": ")[2]
    assert "_not" in one_line(cli, f"{db.database.url}_not::t")[0].partition(": ")[2]


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_nothing_listens(cli, scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        target = f"{scheme}://me:s3cret-fig@127.0.0.1:{unused.getsockname()[1]}/shop::t"
        error, everything = one_line(cli, target)
    assert "refused" in error
    assert "s3cret" not in everything
    assert "left over" not in everything


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_unknown_setting(cli, scheme):
    error, _ = one_line(cli, f"{scheme}://me@127.0.0.1/shop?connect_timout=3::t")
    assert "Did you mean 'connect_timeout'" in error


@servers
@pytest.mark.parametrize("password", ["$plum7", "a@b/c#d%2F!", "zażółć"])
def test_odd_passwords_and_missing_rights(db, cli, password):
    db.sql("CREATE TABLE t (id int)")
    db.become("SELECT, INSERT ON t", password=password)
    db.publish(ONE, mode="append")
    for table, mode in [("t", "replace"), ("t", "drop"), ("u", "create")]:
        error, everything = one_line(cli, f"{db.url}::{table}", "--mode", mode)
        assert "rights" in error
        assert password not in everything
        assert "left over" not in everything
    assert db.rows() == [(1,)]


@pytest.mark.parametrize(("scheme", "driver"), [("postgresql", "psycopg"), ("mysql", "pymysql")])
def test_missing_driver(scheme, driver):
    script = (
        f"import sys; sys.modules['{driver}'] = None; from outfall.cli.app import main;"
        f"sys.argv[1:] = ['publish', 'a.csv', '{scheme}://127.0.0.1/shop::t']; sys.exit(main())"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert f"[{scheme}]" in ran.stderr


@servers
def test_lock_timeout(db):
    db.publish(ONE)
    with closing(db.database.connect(autocommit=False)) as other:
        other.cursor().execute("UPDATE t SET id = 2")
        db.refuses(ONE, "raise lock_timeout", mode="replace", lock_timeout="0.1s")


@pytest.mark.parametrize(
    ("server", "verified"),
    [("postgresql_tls", "sslmode=verify-full&sslrootcert={}"), ("mariadb_tls", "ssl_ca={}")],
)
def test_certificate_is_verified(request, server, verified):
    database = request.getfixturevalue(server)
    trustme.CA().cert_pem.write_to_path("stranger.pem")
    with pytest.raises(outfall.TargetError, match="certificate"):
        outfall.publish(ONE, f"{database.url}?{verified.format('stranger.pem')}::t")
    outfall.publish(ONE, f"{database.url}?{verified.format(database.server.ca_file)}::t")
    assert database.sql("SELECT * FROM t") == [(1,)]


def test_required_tls_is_never_dropped(mariadb):
    with pytest.raises(outfall.TargetError, match="SSL"):
        outfall.publish(ONE, f"{mariadb.url}?ssl_mode=REQUIRED::t")
