"""Many timestamps as text, from tables of their parts. Arrow takes twice as long."""

from __future__ import annotations

from functools import cache

import numpy as np
import pyarrow as pa

from outfall.columns import arrays
from outfall.columns.arrays import Numbers
from outfall.columns.types import UNIT_DIGITS

# With fewer, making the tables takes longer than they save.
_LEAST_ROWS = 4096
_DAY_SECONDS = 86_400
# From 1970: the years that have four digits.
_DAYS = range(-354_285, 2_932_897)


def from_tables(values: pa.Array) -> pa.Array | None:
    """As Arrow's cast without a zone, with one more 0 after a fraction. None if it is no use."""
    if len(values) - values.null_count < _LEAST_ROWS:
        return None
    ticks, digits = arrays.ticks(values), UNIT_DIGITS[values.type.unit]
    counts = ticks.fill_null(ticks.drop_null()[0]).to_numpy()
    day = _DAY_SECONDS * 10**digits
    first, last = int(counts.min()) // day, int(counts.max()) // day
    if not digits or first not in _DAYS or last not in _DAYS or last - first > len(values) // 2:
        return None
    counts = counts - first * day
    # Each part's place, its table, and what one step in that stands for.
    parts = [
        (0, _dates(first, last), day),
        (11, _minutes(), 60 * 10**digits),
        (16, _seconds(), 10**digits),
        *((20 + done, _thousand(), 10 ** (digits - done - 3)) for done in range(0, digits, 3)),
    ]
    width = len("2000-01-01 00:00:00.0") + digits
    content = np.empty(len(values) * width, np.uint8)
    for place, table, step in parts:
        whole = counts // step
        counts -= whole * step
        np.ndarray(len(values), table.dtype, content, place, (width,))[:] = table.take(whole)
    offsets = np.arange(len(values) + 1, dtype=np.int32) * width
    return arrays.with_nulls_of(values, pa.string(), offsets, content)


# NumPy is fastest with entries of 4, 8 or 16 bytes. The next part overwrites what is too much.
def _dates(first: int, last: int) -> Numbers:
    text = pa.array(np.arange(first, last + 1, dtype=np.int32), pa.date32()).cast(pa.string())
    return arrays.text_bytes(arrays.with_suffix(text, " " * 6))[1].view("V16")


@cache
def _minutes() -> Numbers:
    return np.array([b"%02d:%02d" % divmod(minute, 60) for minute in range(24 * 60)], "S8").view(
        "u8"
    )


@cache
def _seconds() -> Numbers:
    return np.array([b":%02d." % second for second in range(60)]).view("u4")


@cache
def _thousand() -> Numbers:
    return np.array([b"%03d0" % number for number in range(1000)]).view("u4")
