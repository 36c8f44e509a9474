"""A seeded slice of what `python -m tests.crash` does at length, and proof that it can fail."""

import random
from dataclasses import replace

import pytest

from tests.crash.bench import open_bench
from tests.crash.campaign import attempt, random_cases, rehearse
from tests.crash.faults import FillDisk, Kill, TakeOver
from tests.crash.scenarios import KINDS, RECEIVERS, Scenario
from tests.crash.trial import Case

# One bench serves them all.
pytestmark = pytest.mark.xdist_group("crash")


@pytest.fixture(scope="module")
def bench():
    with open_bench() as bench:
        yield bench


def struck_without_violation(bench, cases):
    results = [attempt(bench, case) for case in cases]
    assert not [f"{result.case!r}\n{result.report}" for result in results if result.violation]
    return sum(result.struck for result in results)


def case_at(bench, scenario, step, fault, *, resumes=True):
    """At the first such step, or at the last for a name like "last api POST"."""
    steps, _ = rehearse(bench, scenario)
    numbers = [number for number, name in enumerate(steps) if name == step.removeprefix("last ")]
    return Case(scenario, numbers[-1 if step.startswith("last ") else 0], fault, resumes)


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("append", ("file", "postgresql")),
        Scenario("drop", ("mariadb",), many_tables=True),
        Scenario("merge", ("folder",), undo=True),
    ],
    ids=str,
)
def test_no_kind_of_fault_breaks_a_guarantee(bench, scenario):
    cases = random_cases(bench, scenario, random.Random(str(scenario)), rounds=1)
    # Kills and signals always strike. Others may find nothing to, and are then not counted.
    assert struck_without_violation(bench, cases) >= 2


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("append", ("store",)),
        Scenario("history", ("delta",)),
        Scenario("create", ("delta",), undo=True),
        Scenario("append", ("duckdb",)),
        Scenario("append", ("s3-file",)),
        Scenario("append", ("sqlite", "api", "mail"), scratch="folder"),
        Scenario("merge", ("crm",)),
    ],
    ids=str,
)
def test_a_kill_inside_a_commit_breaks_none(bench, scenario):
    steps, _ = rehearse(bench, scenario)
    last = max(number for number, step in enumerate(steps) if step == "after commit")
    middle = (steps.index("before commit") + last + 1) // 2
    assert struck_without_violation(bench, [Case(scenario, middle, Kill(), resumes=True)]) == 1


@pytest.mark.parametrize(
    ("scenario", "step", "fault"),
    [
        (Scenario("create", ("iceberg",)), "before commit", FillDisk(300, spares_journal=True)),
        (Scenario("append", ("iceberg",), undo=True), "iceberg metadata written", Kill()),
        (Scenario("create", ("folder",), undo=True), "last os.unlink", Kill()),
        (Scenario("create", ("iceberg",), many_tables=True), "last after stage", Kill()),
    ],
    ids=[
        "half a metadata file",
        "an undo's metadata file",
        "an undo's empty folder",
        "two tables in a new namespace",
    ],
)
def test_recovery_removes_what_a_failed_commit_left(bench, scenario, step, fault):
    assert struck_without_violation(bench, [case_at(bench, scenario, step, fault)]) == 1


def test_a_second_recovery_removes_the_folder_that_the_first_had_emptied(bench):
    scenario = Scenario("add_partitions", ("store",), undo=True)
    first = case_at(bench, scenario, "before commit", Kill())
    case = replace(first, step=first.step + 3, second_kill=5)
    assert struck_without_violation(bench, [case]) == 1


@pytest.mark.long
@pytest.mark.parametrize("kind", ["store", "iceberg"])
def test_resume_removes_what_a_job_staged_after_it_was_taken_for_dead(bench, kind):
    scenario = Scenario("merge", (kind,), scratch="folder")
    steps, _ = rehearse(bench, scenario)
    staging = range(steps.index("before stage"), steps.index("after stage"))
    cases = [Case(scenario, step, TakeOver(), resumes=True) for step in staging]
    assert struck_without_violation(bench, cases) == len(cases)


@pytest.mark.long
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in RECEIVERS])
def test_a_stalled_job_in_mode_new_and_its_heir_make_one_table(bench, kind):
    scenario = Scenario("new", (kind,), scratch="folder")
    steps, _ = rehearse(bench, scenario)
    turns = range(steps.index("before stage"), steps.index("after commit") + 1, 3)
    results = [attempt(bench, Case(scenario, step, TakeOver(), resumes=False)) for step in turns]
    assert any(result.struck for result in results)
    # Rows are checked before leftovers. What it stages once its heir has ended is a known limit.
    assert not [result.report for result in results if result.violation not in (None, "left over")]


def broken(breakage, scenario, step, violation, *, in_ci=False):
    marks = () if in_ci else pytest.mark.long
    return pytest.param(
        breakage, scenario, step, violation, marks=marks, id=f"{breakage}: {scenario}"
    )


def appending(*kinds, **traits):
    return Scenario("append", kinds, **traits)


HISTORY = Scenario("history", ("sqlite",))
MANY = appending("postgresql", many_tables=True)


@pytest.mark.parametrize(
    ("breakage", "scenario", "step", "violation"),
    [
        *(broken("trusting", appending(kind), "before commit", "lost") for kind in KINDS),
        *(
            broken("forgetful", appending(kind), "after commit", "doubled")
            for kind in KINDS
            if kind != "crm"
        ),
        broken("trusting", HISTORY, "before commit", "lost"),
        broken("trusting", MANY, "before commit", "lost"),
        broken("commit-log", appending("postgresql"), "after commit", "doubled", in_ci=True),
        broken("untidy", appending("s3-file"), "after stage", "left over"),
        broken("untidy", appending("iceberg"), "after stage", "left over"),
        broken("calls-first", appending("file", "api"), "after commit", "called early"),
        broken("unsettled", appending("api"), "last api POST", "sent again"),
        broken("no-upload", appending("api", scratch="bucket"), "before commit", "stuck"),
    ],
)
def test_the_checks_fail_when_the_product_is_broken(
    bench, monkeypatch, breakage, scenario, step, violation
):
    case = case_at(bench, scenario, step, Kill(), resumes=breakage != "forgetful")
    assert not attempt(bench, case).violation
    monkeypatch.setattr(bench, "breakage", breakage)
    result = attempt(bench, case)
    assert result.violation == violation, result.report
