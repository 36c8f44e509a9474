import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("scheme", "driver"),
    [
        ("snowflake", "snowflake"),
        ("bigquery", "google"),
        ("oracle", "oracledb"),
        ("redshift", "psycopg"),
    ],
)
def test_missing_driver_names_its_extra(scheme, driver, tmp_path):
    (tmp_path / "rows.csv").write_text("id\n1\n")
    script = (
        f"import sys; sys.modules[{driver!r}] = None; from outfall.cli.app import main;"
        f"sys.exit(main(['publish', 'rows.csv', '{scheme}://127.0.0.1/shop::orders']))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    (line,) = run.stderr.strip().splitlines()
    assert run.returncode == 2 and f"[{scheme}]" in line
