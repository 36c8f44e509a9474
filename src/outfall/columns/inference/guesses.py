"""The types that a column of text might have. Each guess is shown values until one does not fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns import arrays, parsing
from outfall.columns.date_formats import date_pattern, to_iso
from outfall.columns.parsing import all_match
from outfall.columns.reading import Reading
from outfall.columns.types import INSTANT

DECIMAL_DIGITS = 38
# No-break space, narrow no-break space and apostrophes: between digits they mean nothing else.
GROUP_MARKS = "\u00a0\u202f'\u2019"
POINT = Reading(pa.string(), ".", "," + GROUP_MARKS)
COMMA = Reading(pa.string(), ",", "." + GROUP_MARKS + " ")

_DAY_FIRST = ("d/M/yyyy", "d.M.yyyy", "d-M-yyyy")
# The same dates, read the other way.
RIVALS = {day_first: f"M{day_first[1]}d{day_first[3:]}" for day_first in _DAY_FIRST}
_DATE_FORMATS = (
    *RIVALS,
    *RIVALS.values(),
    *("yyyy-M-d", "yyyy/M/d", "d MMM yyyy", "d-MMM-yyyy", "MMM d, yyyy", "MMM d yyyy"),
)
_TIME_TYPES = (
    pa.date32(),
    pa.timestamp("us"),
    INSTANT,
    pa.timestamp("ns"),
    pa.timestamp("ns", "UTC"),
)


@dataclass
class Guess(ABC):
    format: Reading

    @abstractmethod
    def takes(self, text: pa.Array) -> bool:
        """Whether all of these values fit. If so, they count towards `reading`."""

    def reading(self) -> Reading | None:
        """For the values taken. None if, together, they are not of this type after all."""
        return self.format


@dataclass
class Pattern(Guess):
    pattern: str

    def takes(self, text: pa.Array) -> bool:
        return all_match(text, self.pattern)


@dataclass
class Number(Guess):
    """Integers and decimals."""

    whole_digits: int = 0
    scale: int = 0
    past_64_bits: bool = False
    marks: str = ""
    # Some value could not be read with the other decimal mark: 1,5 as against 1,500.
    proves_mark: bool = False

    def takes(self, text: pa.Array) -> bool:
        if self._is_nothing_new(text):
            return True
        if not all_match(text, parsing.number_pattern(self._as_seen)):
            if not all_match(text, parsing.number_pattern(self.format)):
                return False
            marks = (mark for mark in self.format.grouping if mark not in self.marks)
            self.marks += "".join(
                mark for mark in marks if pc.match_substring(text, mark).true_count
            )
        plain = parsing.with_point(text, self._as_seen)
        self._measure(plain)
        if (self.scale or self.marks) and not self.proves_mark:
            other = COMMA if self.format.decimal == "." else POINT
            self.proves_mark = not all_match(text, parsing.number_pattern(other))
        return self.whole_digits + self.scale <= DECIMAL_DIGITS

    def _is_nothing_new(self, text: pa.Array) -> bool:
        """Whether these are plain numbers, no longer than earlier ones. That takes one pass."""
        is_settled = self.proves_mark or not (self.scale or self.marks)
        # Among numbers of 19 digits, only the value tells which are past 64 bits.
        digits = self.whole_digits if self.past_64_bits else min(self.whole_digits, 18)
        if not (is_settled and digits and self.whole_digits + self.scale <= DECIMAL_DIGITS):
            return False
        fraction = rf"(?:[{self.format.decimal}]\d{{1,{self.scale}}})?" if self.scale else ""
        return all_match(text, rf"-?(?:0|[1-9]\d{{0,{digits - 1}}}){fraction}")

    @property
    def _as_seen(self) -> Reading:
        return replace(self.format, grouping=self.marks)

    def _measure(self, plain: pa.Array) -> None:
        lengths = pc.binary_length(plain)
        point = pc.find_substring(plain, ".")
        has_point = pc.greater_equal(point, 0)
        if has_point.true_count:
            places = pc.subtract(lengths, point).filter(has_point)
            self.scale = max(self.scale, pc.max(places).as_py() - 1)
        sign = pc.starts_with(plain, "-").cast(pa.int32())
        whole = pc.max(pc.subtract(pc.if_else(has_point, point, lengths), sign)).as_py()
        self.whole_digits = max(self.whole_digits, whole)
        if whole > 18 and not self.past_64_bits:
            self.past_64_bits = parsing.parse_as(plain, POINT, pa.int64()).null_count > 0

    def reading(self) -> Reading | None:
        if " " in self.marks and not self.scale:
            return None  # as likely telephone numbers
        is_integer = not (self.scale or self.past_64_bits)
        type = pa.int64() if is_integer else pa.decimal128(DECIMAL_DIGITS, self.scale)
        return replace(self._as_seen, type=type)


@dataclass
class Float(Guess):
    has_number: bool = False
    # Something shows that a program printed floats. A code such as 1E5 alone does not.
    printed: bool = False

    def takes(self, text: pa.Array) -> bool:
        if self.format.decimal == "," and pc.match_substring(text, ".").true_count:
            return False
        text = parsing.with_point(text, self.format)
        try:
            if parsing.fitting_floats(text, pa.float64()).false_count:
                return False
        except pa.ArrowInvalid:
            return False
        if not (self.has_number and self.printed):
            self.has_number |= not all_match(text, parsing.NOT_FINITE)
            self.printed |= bool(
                pc.match_substring_regex(text, r"\.|^-?\d[eE][-+]|[nN]").true_count
            )
        return True

    def reading(self) -> Reading | None:
        return self.format if self.has_number and self.printed else None


@dataclass
class Moment(Guess):
    """Dates, wall-clock times and instants, in one format."""

    types: tuple[pa.DataType, ...] = _TIME_TYPES

    def takes(self, text: pa.Array) -> bool:
        if date_format := self.format.date_format:
            if parsing.matches(text, date_pattern(date_format)).false_count:
                return False
            text = to_iso(pc.unique(text), date_format)
        if text.null_count:
            return False
        # Each type that is left holds all earlier values, so none has to be looked at again.
        for number, type in enumerate(self.types):
            if parsing.all_fit_time(text, type):
                self.types = self._holding(text, type, self.types[number:])
                return True
        return False

    @staticmethod
    def _holding(
        text: pa.Array, type: pa.DataType, types: tuple[pa.DataType, ...]
    ) -> tuple[pa.DataType, ...]:
        """Of `types`, those that hold the values which `type` holds."""
        zone = getattr(type, "tz", None)
        offsets, content = arrays.text_bytes(text)
        # Each value's first four bytes as one number: far faster than comparing text.
        years = np.ndarray(len(content) - 3, ">u4", content, 0, (1,))[offsets[:-1]]
        near = int.from_bytes(b"1678") <= years.min() and years.max() < int.from_bytes(b"2262")
        return (
            type,
            *(later for later in types[1:] if later.tz == zone and (near or later.unit != "ns")),
        )

    def reading(self) -> Reading | None:
        return replace(self.format, type=self.types[0])


def number_guesses(decimal: str | None) -> list[Guess]:
    """The first that takes every value is the column's."""
    guesses: list[Guess] = []
    for format in (POINT, COMMA):
        if decimal in (None, format.decimal):
            guesses += [Number(format), Float(Reading(pa.float64(), format.decimal))]
    return guesses


def date_guesses(date_format: str | None) -> list[Guess]:
    formats = (date_format, None) if date_format else (None, *_DATE_FORMATS)
    return [Moment(Reading(pa.date32(), date_format=format)) for format in formats]


def all_guesses(decimal: str | None, date_format: str | None) -> list[Guess]:
    numbers, dates = number_guesses(decimal), date_guesses(date_format)
    # A stated format comes first, as yyyyMMdd is also an integer.
    return [
        *(dates + numbers if date_format else numbers + dates),
        Pattern(Reading(pa.bool_()), "(?i:true|false)"),
        Pattern(Reading(pa.time64("us")), r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"),
    ]
