"""Which slots come, and which of them run, on a clock that the test moves."""

import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import outfall
from outfall.scheduling import discovery, scheduler, worker
from outfall.scheduling.scheduler import Scheduler

pytestmark = pytest.mark.usefixtures("every_history")

STEPS = """
parameters: {region: North}
steps:
  - load:
      data: [n: 1]
      output:
        - {target: "out/{region} {now:yyyy-MM-dd HH.mm X}.csv", when: scheduled}
        - {target: manual.csv, when: manual}
"""


class InProcess:
    """A worker that has done its work by the time it is made."""

    def __init__(self, order):
        self._receipt = worker.carry_out(order).to_json()

    def is_done(self):
        return True

    def answer(self):
        return self._receipt


class Clocked:
    def __init__(self, env="dev"):
        self.log = []
        self.scheduler = Scheduler(env=env, clock=lambda: self.now, log=self.log.append)

    def at(self, time, ticks=1):
        self.now = datetime.fromisoformat(time) if isinstance(time, str) else time
        for _ in range(ticks):
            self.scheduler.tick()
        return self


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    monkeypatch.setattr(scheduler, "Worker", InProcess)


def write(schedule, name="sales.yaml", steps=STEPS):
    Path(name).write_text(f"{steps}schedules:\n  - {{{schedule}}}\n")


def written():
    return sorted(path.stem for path in Path("out").glob("*.csv"))


def slots():
    return [(slot.time, slot.status) for slot in outfall.list_schedules().schedules[0].slots][::-1]


def run_through(start, hours, step_minutes=30):
    clock, start = Clocked(), datetime.fromisoformat(start).astimezone(UTC)
    for minutes in range(0, hours * 60, step_minutes):
        clock.at(start + timedelta(minutes=minutes))
    return clock


def test_a_time_that_the_clocks_skip_runs_once_they_have():
    write("cron: 30 2 * * *, timezone: Europe/Berlin")
    run_through("2026-03-28T00:00+01:00", hours=71)
    assert written() == [
        "North 2026-03-28 02.30 +01",
        "North 2026-03-29 03.00 +02",
        "North 2026-03-30 02.30 +02",
    ]


@pytest.mark.parametrize(("cron", "runs"), [("15 2 * * *", 1), ("15 * * * *", 25)])
def test_the_hour_that_comes_twice(cron, runs):
    write(f"cron: {cron}, timezone: Europe/Berlin")
    run_through("2026-10-25T00:20+02:00", hours=25)
    assert len([name for name in written() if "10-25" in name]) == runs


@pytest.mark.parametrize("weekday", ["0", "7", "SUN"])
def test_sunday(cli, weekday):
    write(f"cron: 0 6 * * {weekday}, timezone: America/Los Angeles")
    [listed] = cli("schedules", "--at", "2026-02-28", "--json").json
    days = ["01T06:00:00-08:00", *(f"{day:02}T06:00:00-07:00" for day in (8, 15, 22, 29))]
    assert listed["next"] == [f"2026-03-{day}" for day in days]


@pytest.mark.parametrize("every_history", ["local", "postgresql"], indirect=True)
def test_a_late_start_runs_the_slot_once_whoever_else_starts():
    write("cron: 0 6 * * *, parameters: {region: South}")
    for _ in range(3):
        Clocked().at("2026-01-05T06:05Z", ticks=2)
    assert written() == ["South 2026-01-05 06.00 Z"]
    assert len(outfall.history()) == 1
    assert not Path("manual.csv").exists()


def test_a_new_schedule_does_not_run_the_distant_past():
    write("cron: 0 6 * * *, catch_up: all")
    Clocked().at("2026-01-05T15:00Z")
    assert slots() == []


@pytest.mark.parametrize(
    ("catch_up", "statuses"),
    [
        ("latest", ["missed", "missed", "published"]),
        ("all", ["published"] * 3),
        ("none", ["missed"] * 3),
    ],
)
def test_catching_up(catch_up, statuses):
    write(f"cron: 0 6 * * *, catch_up: {catch_up}")
    Clocked().at("2026-01-05T05:00Z")
    Clocked().at("2026-01-07T09:00Z", ticks=4).at("2026-01-08T06:00:02Z")
    assert [status for _, status in slots()] == [*statuses, "published"]
    assert len(written()) == statuses.count("published") + 1
    assert outfall.list_schedules().schedules[0].missed == statuses.count("missed")


def test_edits_are_picked_up_and_never_repeat_a_slot():
    write("cron: 0 6 * * *")
    clock = Clocked().at("2026-01-05T06:00Z").at("2026-01-05T06:20Z")
    write("cron: 10 6 * * *")
    clock.at("2026-01-05T06:21Z").at("2026-01-06T06:10Z")
    write("cron: 10 6 * * *, name: renamed")
    Clocked().at("2026-01-06T06:15Z")
    assert written() == ["North 2026-01-05 06.00 Z", "North 2026-01-06 06.10 Z"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("removed", [False, True])
def test_a_pause_is_not_caught_up(restart, removed):
    write("cron: 0 6 * * *, catch_up: all")
    clock = Clocked().at("2026-01-05T05:00Z")
    write("cron: 0 6 * * *, catch_up: all, enabled: false")
    if removed:
        Path("sales.yaml").write_text(STEPS)
    clock = (Clocked() if restart else clock).at("2026-01-07T09:00Z")
    write("cron: 0 6 * * *, catch_up: all")
    clock.at("2026-01-07T09:01Z")
    assert written() == []


def test_a_broken_file_is_reported_once_and_caught_up_when_mended(cli):
    write("cron: 0 6 * * *")
    write("cron: 0 6 * * *, parameters: {region: East}", "other.yaml")
    clock = Clocked().at("2026-01-05T05:00Z")
    write("cron: 0 6 * *")
    clock.at("2026-01-05T06:00Z", ticks=3)
    assert written() == ["East 2026-01-05 06.00 Z"]
    assert len([line for line in clock.log if line.startswith("Error: sales.yaml:10:")]) == 1
    listing = cli("schedules", "--json")
    assert (listing.code, len(listing.json)) == (2, 1)
    assert "sales.yaml:10:" in listing.stderr
    write("cron: 0 6 * * *")
    clock.at("2026-01-05T09:00Z")
    assert "North 2026-01-05 06.00 Z" in written()


def test_a_fault_in_checking_one_file_leaves_the_other_schedules_running(monkeypatch):
    def check(file):
        if file.name == "other":
            raise SystemError("bad argument")

    monkeypatch.setattr(discovery, "check_as_written", check)
    write("cron: 0 6 * * *")
    write("cron: 0 6 * * *, parameters: {region: East}", "other.yaml")
    clock = Clocked().at("2026-01-05T06:00Z")
    assert written() == ["North 2026-01-05 06.00 Z"]
    assert any(line.startswith("Error: other.yaml:") for line in clock.log)


def test_a_failed_slot_is_not_repeated():
    write("cron: 0 6 * * *", steps="steps: [load: {source: none.csv, output: a.csv}]\n")
    clock = Clocked().at("2026-01-05T06:00Z", ticks=3)
    assert slots() == [("2026-01-05T06:00:00+00:00", "failed")]
    assert sum("started job" in line for line in clock.log) == 1


def test_a_slot_whose_process_always_dies_is_given_up(monkeypatch):
    class Dying(InProcess):
        def __init__(self, order):
            self._receipt = None

    monkeypatch.setattr(scheduler, "Worker", Dying)
    write("cron: 0 6 * * *")
    clock = Clocked().at("2026-01-05T06:00Z", ticks=6)
    assert sum("started job" in line for line in clock.log) == scheduler.MAX_TRIES
    assert slots()[0][1] == "failed"


def test_an_unfinished_job_is_resumed_before_the_next_slot(http_server):
    action = f"{{target: '{http_server.url()}/{{now}}', options: {{retries: 0}}}}"
    steps = f"steps: [load: {{data: [n: 1], output: [{action}, '{{now}}.csv']}}]\n"
    write("cron: 0 6 * * *", steps=steps)
    http_server.reply_in_turn(500)
    clock = Clocked().at("2026-01-05T06:00Z")
    assert slots()[0][1] == "unfinished"
    clock.at("2026-01-06T06:00Z")
    assert [call.path for call in http_server.accepted] == ["/rows/2026-01-05", "/rows/2026-01-06"]
    assert [status for _, status in slots()] == ["published", "published"]


@pytest.mark.parametrize("every_history", ["local"], indirect=True)
def test_newer_records_are_refused(cli, outfall_home):
    write("cron: 0 6 * * *")
    Clocked().at("2026-01-05T05:00Z")
    sqlite3.connect(outfall_home / "scheduling.sqlite").execute("PRAGMA user_version = 99")
    result = cli("schedules")
    assert result.code == 1
    assert "newer Outfall" in result.stderr


APPENDING = "steps: [load: {data: [n: 1], output: {target: runs.csv, options: {mode: append}}}]\n"


def test_each_environment_has_its_own_slots():
    write("cron: 0 6 * * *", steps=APPENDING)
    for env in ("dev", "prod", "dev", "prod"):
        Clocked(env).at("2026-01-05T06:05Z")
    ran = [(slot.env, slot.status) for slot in outfall.list_schedules().schedules[0].slots]
    assert ran == [("dev", "published"), ("prod", "published")]
    assert Path("runs.csv").read_text() == "n\n1\n1\n"


@pytest.mark.parametrize("every_history", ["local"], indirect=True)
@pytest.mark.parametrize("order", [("dev", "prod"), ("prod", "dev")])
def test_slots_of_format_1_go_to_the_environment_that_ran_them(order, outfall_home):
    write("cron: 0 6 * * *", steps=APPENDING)
    Clocked("prod").at("2026-01-05T06:05Z")
    [job] = outfall.history()
    sqlite3.connect(outfall_home / "scheduling.sqlite").executescript("""
        UPDATE schedules SET file = replace(file, '#prod', '');
        UPDATE slots SET file = replace(file, '#prod', '');
        PRAGMA user_version = 1""")
    started = {env: "started" in str(Clocked(env).at("2026-01-05T06:10Z").log) for env in order}
    assert started == {"dev": True, "prod": False}
    listed = outfall.list_schedules().schedules[0].slots
    assert [slot.env for slot in listed if slot.job_id == job.id] == ["prod"]


@pytest.mark.parametrize("catch_up", ["latest", "all", "none"])
@pytest.mark.parametrize("restart", [False, True])
def test_it_recovers_from_a_clock_that_was_a_year_ahead(catch_up, restart):
    write(f"cron: 0 6 * * *, catch_up: {catch_up}")
    clock = Clocked().at("2026-01-04T06:00Z").at("2027-01-05T09:00Z")
    for time in ("2026-01-05T06:00:02Z", "2026-01-05T12:00Z", "2026-01-06T06:00:02Z"):
        (Clocked() if restart else clock).at(time, ticks=2)
    this_year = [name for name in written() if "2026" in name]
    assert this_year == [f"North 2026-01-{day} 06.00 Z" for day in ("04", "05", "06")]
    assert outfall.list_schedules().schedules[0].missed == 0


@pytest.mark.parametrize("every_history", ["postgresql"], indirect=True)
def test_two_checkouts_with_one_history_run_a_slot_once(monkeypatch, tmp_path):
    steps = APPENDING.replace("runs.csv", str(tmp_path / "runs.csv"))
    for folder, project in [("first", "sales"), ("second", "sales"), ("third", "hr")]:
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        Path("outfall.yaml").write_text(f"name: {project}\n")
        write("cron: 0 6 * * *", steps=steps)
        ran = "started" in str(Clocked().at("2026-01-05T06:05Z").log)
        assert ran == (folder != "second")
    assert (tmp_path / "runs.csv").read_text() == "n\n1\n1\n"
