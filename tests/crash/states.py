"""What a target should hold, and how what it does hold differs.

A state maps `orders`, `orders_2` and so on to their rows, as tuples.
"""

from collections import Counter
from datetime import UTC, datetime

from outfall.testing.model import effect, orders, stamped_effect

COLUMNS = ("id", "item", "region")
_HISTORY_COLUMNS = ("valid_from", "valid_to")
# All that a scenario may write: mode `new` adds a number.
NAMES = tuple(f"{name}{n}" for name in ("orders", "returns") for n in ("", "_2", "_3"))


def _result(keys, version, regions):
    """Of rows with one key, a third are the same in each version, and a few are NULL."""
    return [
        (key, f"v{version if key % 3 else 0}" if key % 7 else None, regions[key % len(regions)])
        for key in keys
    ]


RESULTS = {
    "seed": _result(range(40), 0, ["north", "south"]),
    "job": _result(range(3, 51), 1, ["west", "south"]),
    "rival": _result(range(5, 56), 2, ["west", "south", "east"]),
}
# The job and its rival have the same time, so that mode `history` takes them in either order.
TIMES = {job: datetime(2026, 6, 1 if job == "seed" else 2, tzinfo=UTC) for job in RESULTS}


def rows_of(job, table):
    """No two tables have a row in common, so a row in the wrong one is seen."""
    shift = 0 if table == "orders" else 1000
    return [(key + shift, *others) for key, *others in RESULTS[job]]


def as_tuple(row):
    """Of a row that a reader gave by its columns' names. Any other column makes it differ."""
    times = [_as_instant(row[name]) for name in _HISTORY_COLUMNS if name in row]
    others = sorted(row.keys() - {*COLUMNS, *_HISTORY_COLUMNS})
    return (int(row["id"]), row["item"], row["region"], *times, *others)


def _as_instant(value):
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    return value and value.replace(tzinfo=value.tzinfo or UTC)


def after(scenario, jobs):
    """The state once the seed and then these jobs have been published, in that order."""
    mode, state = scenario.mode, {}
    jobs = jobs if mode == "create" else ["seed", *jobs]
    for table in scenario.tables:
        if mode in ("create", "new"):
            for number, job in enumerate(jobs, 1):
                state[f"{table}_{number}" if number > 1 else table] = rows_of(job, table)
        else:
            state[table] = list(map(as_tuple, _changed(mode, table, jobs)))
    return state


def _changed(mode, table, jobs):
    rows = []
    for job in jobs:
        result = orders(*rows_of(job, table))
        if mode == "history":
            rows = stamped_effect(rows, result, TIMES[job], job, mode=mode, key_columns=["id"]).rows
        else:
            rows = result if job == "seed" else effect(mode, rows, result).rows
    return rows


def difference(expected, found):
    """None if they are the same. Otherwise its kind and a description."""
    wanted, held = counted(expected), counted(found)
    extra, lost = held - wanted, wanted - held
    wanted_rows = {row for _, row in wanted}
    # A row that is only in another table is lost from its own, and not doubled.
    surplus = Counter(row for _, row in extra.elements())
    surplus -= Counter(row for _, row in lost.elements())
    if doubled := sum(count for row, count in surplus.items() if row in wanted_rows):
        return "doubled", f"{doubled} rows too often"
    if lost:
        return "lost", f"{lost.total()} rows missing, and {extra.total()} others there"
    if extra or expected.keys() != found.keys():
        return "wrong", f"{extra.total()} rows too many, in {sorted(found)}"
    return None


def counted(state):
    return Counter((name, row) for name, rows in state.items() for row in rows)
