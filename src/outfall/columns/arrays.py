"""Small operations on Arrow arrays that PyArrow lacks, or lacks for some types."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns.types import plain_type

Numbers = npt.NDArray[Any]

# Copying this many values one by one takes longer than cutting an array once.
_ROWS_PER_SPLICE = 1000


def keep(values: pa.Array, wanted: pa.Array) -> pa.Array:
    """`values`, with NULL wherever `wanted` is false."""
    if wanted.false_count == 0:
        return values
    return values.take(pc.if_else(wanted, pa.array(np.arange(len(values))), None))


def patch(values: pa.Array, where: pa.Array, fix: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`values`, where the marked rows hold `fix(mask)`: one value for each marked row."""
    if where.true_count == 0:
        return values
    mask = where.fill_null(False)
    if isinstance(values, pa.ExtensionArray):
        fixed = pc.replace_with_mask(values.storage, mask, fix(mask).storage)
        return pa.ExtensionArray.from_storage(values.type, fixed)
    if values.type == pa.string() and mask.true_count * _ROWS_PER_SPLICE < len(values):
        return _spliced(values, pc.indices_nonzero(mask).to_pylist(), fix(mask))
    return pc.replace_with_mask(values, mask, fix(mask))


def _spliced(values: pa.Array, rows: list[int], fixed: pa.Array) -> pa.Array:
    pieces, start = [], 0
    for number, row in enumerate(rows):
        pieces += [values[start:row], fixed[number : number + 1]]
        start = row + 1
    return pa.concat_arrays([*pieces, values[start:]])


def lost(before: pa.Array, after: pa.Array) -> pa.Array:
    """The rows that had a value and are now NULL."""
    return pc.and_(before.is_valid(), after.is_null())


def each_distinct(values: pa.Array, change: Callable[[Any], Any], type: pa.DataType) -> pa.Array:
    """`change` applied in Python, once for each distinct value: for rare types and values."""
    coded = values.dictionary_encode()
    changed = pa.array([change(value) for value in coded.dictionary.to_pylist()], type)
    return changed.take(coded.indices)


def ticks(values: pa.Array) -> pa.Array:
    """The 64-bit counts of days, seconds or parts of a second behind dates and times."""
    return values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())


def from_ticks(counts: pa.Array, type: pa.DataType) -> pa.Array:
    """The reverse of `ticks`, with NULL for counts that the type has no room for."""
    if type.bit_width == 32:
        counts = within(counts, -(2**31), 2**31 - 1).cast(pa.int32())
    return counts.view(type)


def within(values: pa.Array, low: Any, high: Any) -> pa.Array:
    """`values`, with NULL for those below `low` or above `high`."""
    low, high = pa.scalar(low, values.type), pa.scalar(high, values.type)
    return keep(values, pc.and_(pc.greater_equal(values, low), pc.less_equal(values, high)))


def with_nulls_of(model: pa.Array, type: pa.DataType, *buffers: Any) -> pa.Array:
    """An array made of these buffers, which is NULL where `model` is."""
    valid = model.is_valid().buffers()[1] if model.null_count else None
    return pa.Array.from_buffers(type, len(model), [valid, *map(pa.py_buffer, buffers)])


def text_bytes(values: pa.Array) -> tuple[Numbers, Numbers]:
    """Text or binary values as their offsets, from 0, and the bytes that those point into."""
    _, offsets, content = values.buffers()
    if not len(values) or content is None:
        return np.zeros(len(values) + 1, np.int32), np.zeros(0, np.uint8)
    starts = np.frombuffer(offsets, np.int32, len(values) + 1, values.offset * 4)
    return starts - starts[0], np.frombuffer(content, np.uint8)[starts[0] : starts[-1]]


def cut_at(content: Any, places: npt.ArrayLike) -> pa.Array:
    """The text between each place and the next. Its bytes are neither copied nor checked."""
    offsets = np.asarray(places, np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def slices(content: Any, starts: Numbers, ends: Numbers) -> pa.Array:
    """The text from each start to its end. They must be in order, and not overlap."""
    places = np.zeros(2 * len(starts) + 1, np.int32)
    places[1::2], places[2::2] = starts, ends
    return cut_at(content, places).take(np.arange(1, len(places), 2, dtype=np.int32))


def has_byte(text: pa.Array, character: str) -> bool:
    """Whether any value may hold this ASCII character. Far faster than a search of each value."""
    return bool((text_bytes(text)[1] == ord(character)).any())


def first_bytes(text: pa.Array) -> Numbers:
    """Of values that are not empty."""
    offsets, content = text_bytes(text)
    return content.take(offsets[:-1])


def byte_slices(text: pa.Array, start: int, stop: int) -> pa.Array:
    """Of each value. Neither end may lie inside a character."""
    return pc.binary_slice(text.view(pa.binary()), start, stop).view(pa.string())


def fixed_bytes(values: pa.Array, dtype: npt.DTypeLike) -> Numbers:
    """Values of a fixed width as one row of `dtype` numbers each."""
    width = values.type.byte_width
    content = values.buffers()[1].slice(values.offset * width, len(values) * width)
    return np.frombuffer(content, dtype).reshape(len(values), width // np.dtype(dtype).itemsize)


def items_of(values: pa.Array) -> pa.Array:
    """The items of all lists in turn. A map's items are structs of a key and a value."""
    return _as_lists(values).flatten()


def leaves(values: pa.Array) -> Iterator[pa.Array]:
    """The arrays in `values` that are not nested."""
    if not pa.types.is_nested(values.type):
        yield values
        return
    for part in values.flatten() if pa.types.is_struct(values.type) else [items_of(values)]:
        yield from leaves(part)


def regroup(values: pa.Array, items: pa.Array) -> pa.Array:
    """Lists of `items`, as long as those of `values` and NULL where those are."""
    lengths = pc.list_value_length(_as_lists(values)).fill_null(0).to_numpy()
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=values.is_null())


def regroup_map(values: pa.Array, keys: pa.Array, items: pa.Array) -> pa.Array:
    """As `regroup`, for a map."""
    offsets = regroup(values, keys).offsets
    return pa.MapArray.from_arrays(offsets, keys, items, mask=values.is_null())


def struct_of(values: pa.Array, members: dict[str, pa.Array]) -> pa.Array:
    """Structs of `members`, NULL where `values` is."""
    if not members:
        return with_nulls_of(values, pa.struct([]))
    return pa.StructArray.from_arrays(list(members.values()), list(members), mask=values.is_null())


def rows_with(values: pa.Array, marked_items: pa.Array) -> pa.Array:
    """The lists of `values` that hold one of the marked items."""
    lengths = pc.list_value_length(_as_lists(values)).fill_null(0).to_numpy()
    rows = np.zeros(len(values), bool)
    marked = marked_items.fill_null(False).to_numpy(zero_copy_only=False)
    rows[np.repeat(np.arange(len(values)), lengths)[marked]] = True
    return pa.array(rows)


def _as_lists(values: pa.Array) -> pa.Array:
    if not pa.types.is_map(values.type):
        return values
    entries = pa.list_(values.type.field(0))
    return pa.Array.from_buffers(
        entries, len(values), values.buffers()[:2], offset=values.offset, children=[values.values]
    )


def plain(values: pa.Array) -> pa.Array:
    """The same values, of `plain_type`."""
    source, type = values.type, plain_type(values.type)
    if source == type:
        return values
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage).cast(type)
    if pa.types.is_dictionary(source):
        return plain(values.dictionary).take(values.indices)
    if pa.types.is_run_end_encoded(source):
        rows = np.arange(len(values)) + values.offset
        return plain(values.values).take(np.searchsorted(values.run_ends, rows, "right"))
    if pa.types.is_nested(source):
        return _plain_nested(values)
    return values.cast(type)


def _plain_nested(values: pa.Array) -> pa.Array:
    source = values.type
    if pa.types.is_union(source):
        whole = values.take(np.arange(len(values)))  # members ignore a slice
        members = {field.name: _union_member(whole, number) for number, field in enumerate(source)}
        return struct_of(values, members)
    if pa.types.is_struct(source):
        return struct_of(values, dict(zip(source.names, map(plain, values.flatten()), strict=True)))
    if pa.types.is_map(source):
        return regroup_map(values, *map(plain, items_of(values).flatten()))
    # Not by a cast, which drops the last item of a list view.
    return regroup(values, plain(values.flatten()))


def _union_member(values: pa.Array, number: int) -> pa.Array:
    rows = values.offsets if values.type.mode == "dense" else pa.array(np.arange(len(values)))
    chosen = pc.equal(values.type_codes, values.type.type_codes[number])
    return plain(values.field(number)).take(pc.if_else(chosen, rows, None))


def joined(*parts: pa.Array | str) -> pa.Array:
    """The parts end to end, row by row. NULL if any is."""
    return pc.binary_join_element_wise(*parts, "")


def with_suffix(text: pa.Array, suffix: str) -> pa.Array:
    """As `joined`, in a third of the time."""
    return pc.binary_replace_slice(text, 2**31, 2**31, suffix)


def replace_all(text: pa.Array, replacements: Mapping[str, str]) -> pa.Array:
    """`text` with each replacement made in turn. Those that do not occur cost almost nothing."""
    content = text_bytes(text)[1].tobytes()
    for old, new in replacements.items():
        if old.encode() in content:
            text = pc.replace_substring(text, old, new)
    return text
