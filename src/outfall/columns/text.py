"""Values of every type as exact text, and as strict JSON."""

from __future__ import annotations

import binascii
import json
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns import arrays, calendar_text
from outfall.columns.arrays import joined
from outfall.columns.reading import PLAIN, Reading
from outfall.columns.types import FRACTIONS, MOMENTS, NESTED, UNIT_DIGITS, Kind, kind_of

# In a JSON column, it stands for a key that its object does not have. No JSON text is empty.
ABSENT = ""

# Arrow formats years up to this many days from 1970, and no further.
_FORMATTED_DAYS = 11_000_000
_UUID_DIGITS = [place for place in range(36) if place not in (8, 13, 18, 23)]


def to_text(values: pa.Array, reading: Reading = PLAIN, timezone: str | None = None) -> pa.Array:
    """Each value as text that says all of it. `conversion.from_text` is the reverse.

    Instants are in UTC, bytes are `\\x` and hex digits, lengths of time are as in ISO 8601, and
    nested values are JSON. `reading` gives the decimal mark and the date format. NULL stays NULL,
    and a date becomes NULL if that format cannot hold it exactly.
    """
    values = arrays.plain(values)
    kind = kind_of(values.type)
    if kind in NESTED:
        return to_json(values)
    if kind in MOMENTS and reading.date_format:
        # Few runs have a date format, so the others do not load its code.
        from outfall.columns import date_formats

        values = date_formats.in_timezone(values, reading.date_format, timezone)
        return date_formats.format_dates(values, to_text(values), reading.date_format)
    text = _FORMATTERS[kind](values) if kind in _FORMATTERS else values.cast(pa.string())
    if kind in FRACTIONS and reading.decimal == ",":
        return pc.replace_substring(text, ".", ",")
    return text


def significant_digits(values: pa.Array) -> pa.Array:
    """Of integers or decimals: the count of digits, less zeros that lead or that end a fraction."""
    text = to_text(values)
    text = pc.ascii_rtrim(text, "0") if getattr(values.type, "scale", 0) else text
    return pc.binary_length(pc.ascii_ltrim(pc.replace_substring(text, ".", ""), "-0"))


def _floats(values: pa.Array) -> pa.Array:
    """orjson is faster than Arrow, and writes those of a usual size as we do."""
    if values.type != pa.float64() or not len(values):
        return _any_floats(values)
    numbers = values.fill_null(0).to_numpy()
    content = np.frombuffer(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    ends = np.append(np.flatnonzero(content == ord(",")), len(content) - 1)
    text = arrays.slices(content, np.append(0, ends[:-1]) + 1, ends)
    size = np.abs(numbers)
    unusual = pa.array(~((size >= 1e-4) & (size < 1e16)) & (size != 0))
    text = arrays.patch(text, unusual, lambda mask: _any_floats(values.filter(mask)))
    return arrays.with_nulls_of(values, pa.string(), *text.buffers()[1:])


def _any_floats(values: pa.Array) -> pa.Array:
    text = values.cast(pa.string())
    # Only these need more: whole numbers, NaN, and what Arrow gives an exponent too early.
    size = pc.abs(values)
    ordinary = pc.and_(pc.not_equal(pc.floor(size), size), pc.less(size, 1e10))
    return arrays.patch(
        text, pc.invert(ordinary), lambda mask: _round_floats(text.filter(mask), size.filter(mask))
    )


def _round_floats(text: pa.Array, size: pa.Array) -> pa.Array:
    def without_exponent(mask: pa.Array) -> pa.Array:
        digits = text.filter(mask).cast(pa.decimal128(24, 7)).cast(pa.string())
        return _trim_fraction(digits)

    large = pc.and_(pc.match_substring(text, "e+"), pc.less(size, 1e16))
    text = arrays.patch(text, large, without_exponent)
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    text = pc.if_else(whole, joined(text, ".0"), text)
    words = pc.index_in(text, pa.array(["nan", "inf", "-inf"]))
    return pc.coalesce(pa.array(["NaN", "Infinity", "-Infinity"]).take(words), text)


def _decimals(values: pa.Array) -> pa.Array:
    precision, scale = values.type.precision, values.type.scale
    whole_type = pa.decimal128(38, 0) if values.type.bit_width == 128 else pa.decimal256(76, 0)
    digits = values.view(whole_type)
    # Arrow formats decimals slowly, and small ones with an exponent.
    if precision <= 18:
        digits = digits.cast(pa.int64(), safe=False)
    text = digits.cast(pa.string())
    if not scale:
        return text
    short = pc.less_equal(pc.binary_length(text), scale + 1)
    text = arrays.patch(text, short, lambda mask: _zero_filled(text.filter(mask), scale + 1))
    return pc.binary_replace_slice(text, -scale, -scale, ".")


def _zero_filled(text: pa.Array, digits: int) -> pa.Array:
    filled = pc.ascii_lpad(pc.ascii_ltrim(text, "-"), digits, "0")
    return pc.if_else(pc.starts_with(text, "-"), joined("-", filled), filled)


def _trim_fraction(text: pa.Array) -> pa.Array:
    """Text that has a point, without the zeros that end it."""
    return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")


def _dates(values: pa.Array) -> pa.Array:
    # Many rows share a day, and looking it up takes less time than writing it.
    coded = values.dictionary_encode()
    days = coded.dictionary
    return _with_far_years(days.cast(pa.string()), days, "D", _FORMATTED_DAYS).take(coded.indices)


def _timestamps(values: pa.Array) -> pa.Array:
    unit = values.type.unit
    if (text := calendar_text.from_tables(values)) is not None:
        text = _trim_fraction(text)
        return text if values.type.tz is None else arrays.with_suffix(text, "+00:00")
    text = values.view(pa.timestamp(unit)).cast(pa.string())
    limit = min(_FORMATTED_DAYS * 86_400 * 10 ** UNIT_DIGITS[unit], 2**63 - 2)
    text = _with_far_years(text, values, unit, limit)
    if unit != "s":
        text = _trim_fraction(text)
    if values.type.tz is None:
        return text
    with_zone = arrays.with_suffix(text, "+00:00")
    if not arrays.has_byte(text, "y"):
        return with_zone
    return pc.if_else(pc.ends_with(text, "infinity"), text, with_zone)


def _with_far_years(text: pa.Array, values: pa.Array, unit: str, limit: int) -> pa.Array:
    counts = arrays.ticks(values)
    extremes = pc.min_max(counts).as_py()
    if extremes["min"] is None or -limit <= extremes["min"] <= extremes["max"] <= limit:
        return text
    # DuckDB and PostgreSQL mean infinity by the highest count.
    endless = 2 ** (values.type.bit_width - 1) - 1

    def far_moment(count: int) -> str:
        if abs(count) >= endless:
            return "infinity" if count > 0 else "-infinity"
        return str(np.int64(count).view(f"datetime64[{unit}]")).replace("T", " ")

    far = pc.or_(pc.less(counts, -limit), pc.greater(counts, limit))
    return arrays.patch(
        text, far, lambda mask: arrays.each_distinct(counts.filter(mask), far_moment, pa.string())
    )


def _times(values: pa.Array) -> pa.Array:
    text = values.cast(pa.string())
    if values.type.unit != "s":
        text = _trim_fraction(text)
    # PostgreSQL and DuckDB allow the end of the day, which Arrow cannot format.
    end = pc.equal(arrays.ticks(values), 86_400 * 10 ** UNIT_DIGITS[values.type.unit])
    return pc.if_else(end, "24:00:00", text) if end.true_count else text


def _durations(values: pa.Array) -> pa.Array:
    digits = UNIT_DIGITS[values.type.unit]
    seconds = arrays.ticks(values).cast(pa.decimal128(19, 0)).view(pa.decimal128(19, digits))
    text = _decimals(seconds)
    return joined("PT", _trim_fraction(text) if digits else text, "S")


def _intervals(values: pa.Array) -> pa.Array:
    def iso_interval(interval: tuple[int, int, int]) -> str:
        months, days, nanoseconds = interval
        calendar = (f"{months}M" if months else "") + (f"{days}D" if days else "")
        seconds = f"T{Decimal(nanoseconds).scaleb(-9).normalize():f}S"
        return f"P{calendar}{seconds if nanoseconds or not calendar else ''}"

    return arrays.each_distinct(values, iso_interval, pa.string())


def _bytes(values: pa.Array) -> pa.Array:
    offsets, content = arrays.text_bytes(values)
    digits = arrays.with_nulls_of(values, pa.string(), offsets * 2, binascii.hexlify(content.data))
    return joined("\\x", digits)


def _uuids(values: pa.Array) -> pa.Array:
    digits = binascii.hexlify(arrays.fixed_bytes(values.storage, np.uint8).tobytes())
    text = np.full((len(values), 36), ord("-"), np.uint8)
    text[:, _UUID_DIGITS] = np.frombuffer(digits, np.uint8).reshape(-1, 32)
    offsets = np.arange(len(values) + 1, dtype=np.int32) * 36
    return arrays.with_nulls_of(values, pa.string(), offsets, text.reshape(-1))


_FORMATTERS = {
    Kind.TEXT: lambda values: values,
    Kind.FLOAT: _floats,
    Kind.DECIMAL: _decimals,
    Kind.DATE: _dates,
    Kind.TIME: _times,
    Kind.TIMESTAMP: _timestamps,
    Kind.DURATION: _durations,
    Kind.INTERVAL: _intervals,
    Kind.BINARY: _bytes,
    Kind.UUID: _uuids,
}


def to_json(values: pa.Array) -> pa.Array:
    """Each value as JSON text. NULL stays NULL; inside a list or an object it is `null`."""
    values = arrays.plain(values)
    match kind_of(values.type):
        case Kind.BOOLEAN | Kind.INTEGER | Kind.DECIMAL:
            return to_text(values)
        case Kind.FLOAT:
            text = to_text(values)
            words = pc.invert(pc.is_finite(values))
            return arrays.patch(text, words, lambda mask: _strings(text.filter(mask)))
        case Kind.JSON:
            # Valid JSON breaks lines only between its tokens.
            text = pc.replace_substring(values.storage, "\n", " ")
            return pc.replace_substring(text, "\r", " ")
        case Kind.LIST:
            return _enclosed("[", values, _or_null(arrays.items_of(values)), "]")
        case Kind.MAP:
            keys, items = arrays.items_of(values).flatten()
            pairs = joined(_as_strings(keys), ":", _or_null(items))
            return _enclosed("{", values, pairs, "}")
        case Kind.STRUCT:
            objects = _objects(values.type.names, values.flatten(), len(values))
            return arrays.keep(objects, values.is_valid())
    return _as_strings(values)


def rows_to_json(batch: pa.RecordBatch) -> pa.Array:
    """One object a row."""
    return _objects(batch.schema.names, batch.columns, batch.num_rows)


def _or_null(values: pa.Array) -> pa.Array:
    return to_json(values).fill_null("null")


def _enclosed(opening: str, lists: pa.Array, items: pa.Array, closing: str) -> pa.Array:
    return joined(opening, pc.binary_join(arrays.regroup(lists, items), ","), closing)


def _objects(names: Sequence[str], columns: Sequence[pa.Array], rows: int) -> pa.Array:
    if not names:
        return pa.repeat("{}", rows)
    parts: list[pa.Array | str] = []
    has_absent = False
    for name, values in zip(names, columns, strict=True):
        key, text = f",{json.dumps(name, ensure_ascii=False)}:", _or_null(values)
        if values.type == pa.json_() and (absent := pc.equal(text, ABSENT)).true_count:
            parts += [pc.if_else(absent, "", key), text]
            has_absent = True
        else:
            parts += [key, text]
    if has_absent:
        return joined("{", arrays.byte_slices(joined(*parts), 1, 2**31 - 1), "}")
    return joined("{" + parts[0][1:], *parts[1:], "}")


def _as_strings(values: pa.Array) -> pa.Array:
    text = to_text(values)
    if pa.types.is_timestamp(values.type):
        text = pc.replace_substring(text, " ", "T", max_replacements=1)
    return _strings(text)


def _strings(text: pa.Array) -> pa.Array:
    """Text in quotes, with a pass for just those special characters that occur."""
    _, content = arrays.text_bytes(text)
    special = [code for code in b'\\"' if (content == code).any()]
    for code in special + np.unique(content[content < 0x20]).tolist():
        text = pc.replace_substring(text, chr(code), json.dumps(chr(code))[1:-1])
    return joined('"', text, '"')
