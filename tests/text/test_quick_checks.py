"""The quick ways to check and to write many values agree with the plain ways for each."""

import random
import re

import numpy as np
import pyarrow as pa
import pytest

from outfall import threads
from outfall.columns import arrays, calendar_text, parsing
from outfall.columns.inference.guesses import COMMA, POINT, Float, Moment, Number
from outfall.columns.reading import Reading
from outfall.columns.text import to_text
from outfall.columns.types import UNIT_DIGITS
from outfall.errors import SourceError
from outfall.formats import compression
from outfall.formats.csv import blocks
from tests.text.support import read

NUMBERS = ["0", "7", "-12", "007", "1.5", "2.50", "1,5", "1,234", "1.234", ".5", "1.", "-", "1\n2"]
NUMBERS += ["9223372036854775807", "9223372036854775808", "9" * 38, "0.123456", "1e-7", "+1", ""]


def test_all_match_is_a_match_of_each():
    chance, found = random.Random(1), set()
    for _ in range(300):
        values = chance.choices([*NUMBERS, None], k=chance.randrange(4))
        each = all(re.fullmatch(parsing.FLOAT, value) for value in values[1:] if value is not None)
        assert parsing.all_match(pa.array(values, pa.string())[1:], parsing.FLOAT) == each, values
        found.add(each)
    assert found == {True, False}


@pytest.mark.parametrize("format", [POINT, COMMA])
def test_numbers_read_the_same_in_any_batches(format):
    chance = random.Random(2)
    for _ in range(150):
        values = chance.choices(chance.sample(NUMBERS, 3), k=4)
        at_once, in_turn = Number(format), Number(format)
        taken = at_once.takes(pa.array(values))
        assert all(in_turn.takes(pa.array([value])) for value in values) == taken, values
        assert not taken or in_turn.reading() == at_once.reading(), values


@pytest.mark.parametrize("odd", ["007", "+1", "1.", "infinity", "0x10", "1e0001", "1 ", "a"])
def test_text_that_only_arrow_takes_for_a_float_is_none(odd):
    assert Float(Reading(pa.float64())).takes(pa.array(["1e-7", "3", "2.50", "nan"]))
    assert not Float(Reading(pa.float64())).takes(pa.array(["1e-7", odd]))


def test_floats_are_written_as_python_does():
    chance = np.random.default_rng(3)
    numbers = chance.integers(-(2**53), 2**53, 5000) / 2.0 ** chance.integers(0, 60, 5000)
    values = [*numbers[abs(numbers) >= 1e-4].tolist(), None, 0.0, -0.0, 1e-4, 1e16, 1e15]
    assert to_text(pa.array(values)[1:]).to_pylist() == [
        None if value is None else repr(value) for value in values[1:]
    ]


def outcome(content):
    try:
        result = read(content)
    except SourceError as error:
        return str(error)
    return result.table.schema, result.typed_as, result.notes


def test_usual_quotes_are_those_that_the_pattern_passes(monkeypatch):
    fields = ["a", "", '"a"', '"a,b"', '"a\nb"', '"a""b"', '""', "é"] * 4 + ['5"', '"a"b', '"a']
    monkeypatch.setattr(compression, "PIECE_BYTES", 16)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", (16, 16))
    for seed in range(40):
        chance = random.Random(seed)
        content = "k,v,n\n" + "".join(
            f"{chance.choice(fields)},{chance.choice(fields)},{number}\n" for number in range(6)
        )
        quick = outcome(content)
        with monkeypatch.context() as patch:
            patch.setattr(blocks.Blocks, "_has_usual_quotes", lambda *_: False)
            assert outcome(content) == quick, content


@pytest.mark.parametrize("late", ["007", "1.25", "9223372036854775808", "1e-7", "n/a"])
def test_a_late_row_changes_a_type_on_threads_too(late, monkeypatch):
    content = "a,b\n" + "".join(f"{number},{number}\n" for number in range(300)) + f"{late},1\n"
    in_one_batch = outcome(content)
    monkeypatch.setattr(threads, "_THREADED_ROWS", 1)
    monkeypatch.setattr(compression, "PIECE_BYTES", 600)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", (600, 600))
    assert outcome(content) == in_one_batch
    assert in_one_batch[0].types[0] != pa.int64()


@pytest.mark.parametrize("zone", [None, "UTC"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("year", [999, 1000, 1700, 1969, 2024, 9999])
def test_many_timestamps_are_written_as_a_few_are(unit, zone, year):
    chance, second = np.random.default_rng(year), 10 ** UNIT_DIGITS[unit]
    year = min(max(year, 1678), 2260) if unit == "ns" else year
    start = int(np.datetime64(f"{year:04}-01-01", "s").astype(np.int64)) * second
    counts = start + chance.integers(0, 365 * 86_400 * second, 6000)
    # Some are whole seconds, and others end in one zero or more.
    counts -= counts % 10 ** chance.integers(0, UNIT_DIGITS[unit] + 1, 6000)
    values = pa.array(counts, pa.timestamp(unit, zone), mask=chance.random(6000) < 0.1)[3:]
    is_quick = calendar_text.from_tables(values) is not None
    assert is_quick == (unit != "s" and year > 999)
    in_parts = [to_text(values[first : first + 1000]) for first in range(0, len(values), 1000)]
    assert to_text(values).equals(pa.concat_arrays(in_parts))


@pytest.mark.parametrize("rows", [[0], [4999], [0, 1, 4999], [17, 2000]])
def test_a_patch_of_few_rows_leaves_the_others(rows):
    plain = [None if row % 7 == 3 else str(row) for row in range(-5, 5000)]
    marked = pa.array([row in rows or (None if row % 2 else False) for row in range(5000)])
    patched = arrays.patch(
        pa.array(plain)[5:], marked, lambda _: pa.array([f"<{row}>" for row in rows])
    )
    assert patched.to_pylist() == [
        f"<{row}>" if row in rows else text for row, text in enumerate(plain[5:])
    ]


@pytest.mark.parametrize(
    ("year", "is_near"), [("1677", False), ("1678", True), ("2261", True), ("2262", False)]
)
def test_nanoseconds_in_a_late_batch_need_every_year_within_their_reach(year, is_near):
    guess = Moment(Reading(pa.date32()))
    assert guess.takes(pa.array(["x", "2020-01-01 10:00", f"{year}-01-01", "2020-01-01"])[1:])
    assert guess.takes(pa.array(["2020-01-01 10:00:00.123456789"])) == is_near
