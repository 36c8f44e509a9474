"""What writing any text format comes to: rows to lines, lines to bytes, bytes to the file."""

from __future__ import annotations

import io
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from outfall.columns.arrays import lost, text_bytes
from outfall.columns.reading import PLAIN, Reading
from outfall.columns.text import to_text
from outfall.columns.types import FRACTIONS, MOMENTS, kind_of, plain_type
from outfall.errors import MisfitError, SpecError
from outfall.formats.compression import packer
from outfall.formats.format import InputFile, OutputFile
from outfall.formats.text_input import TextInput, find_codec
from outfall.spec.options import FileOptions
from outfall.threads import InOrder

# Rows are formatted in parts of this size, which stay in the processor's cache.
_PART_BYTES = 8 << 20
_THREADED_CELLS = 20_000


class TextWriter(ABC):
    """Formats large batches on a few threads, and writes them in order."""

    # False for a format that fixes how numbers are written.
    has_decimal_mark = True

    def __init__(self, output: OutputFile) -> None:
        self.output = output
        self.options = output.options
        self.rows = 0
        self._packer = packer(output.file, output.compression)
        self._parts: InOrder[memoryview] = InOrder()
        self._encoding, _ = find_codec(self.options.encoding)
        self._formats = _column_formats(
            output, self.options.decimal if self.has_decimal_mark else None
        )
        if not output.continuing:
            self._write_text(_bom(self.options, self._encoding, output.target) + self.opening())

    def opening(self) -> str:
        return ""

    @abstractmethod
    def lines(self, batch: pa.RecordBatch, rows_before: int) -> pa.Array:
        """Each row's whole text. Runs on any thread."""

    def closing(self) -> str:
        return ""

    def write(self, batch: pa.RecordBatch) -> None:
        # Each part costs some calls for each column, so a wide result gets larger parts.
        parts = batch.nbytes // (_PART_BYTES * (1 + (batch.num_columns >= 256))) + 1
        step = batch.num_rows // parts + 1
        for start in range(0, batch.num_rows, step):
            part = batch.slice(start, step)
            task = partial(self._encoded, part, self.rows)
            self.rows += part.num_rows
            if parts > 1 or part.num_rows * part.num_columns >= _THREADED_CELLS:
                self._put(self._parts.add(task))
            else:
                self._put(self._parts.results())
                self._put([task()])
                self._packer.flush()

    def text(self, batch: pa.RecordBatch) -> pa.Array:
        """The lines that `write` would write, for a caller that puts them among a file's own."""
        self.rows += batch.num_rows
        return self._checked_lines(batch, self.rows - batch.num_rows)

    def flush(self) -> None:
        """Put all rows so far into the file, for a caller that watches its size."""
        self._put(self._parts.results())
        self._packer.flush()

    def close(self) -> None:
        self.flush()
        self._write_text(self.closing())
        self._packer.finish()

    def _misfit(self, column: str, row: int, value: str, problem: str) -> MisfitError:
        message = f"{self.output.target}: column {column!r}, row {row}: {problem}"
        return MisfitError(message, column=column, row=row, value=value)

    def _put(self, parts: Iterable[memoryview]) -> None:
        for part in parts:
            self._packer.write(part)

    def _write_text(self, text: str) -> None:
        if not _holds(self._encoding, text):
            problem = self._lacking(text)
            raise MisfitError(f"{self.output.target}: in the columns' names, {problem}")
        self._packer.write(text.encode(self._encoding))

    def _encoded(self, batch: pa.RecordBatch, rows_before: int) -> memoryview:
        content = text_bytes(self._checked_lines(batch, rows_before))[1].data
        if self._encoding == "utf-8":
            return content
        return memoryview(str(content, "utf-8").encode(self._encoding))

    def _checked_lines(self, batch: pa.RecordBatch, rows_before: int) -> pa.Array:
        for name in self._formats:
            place = batch.schema.get_field_index(name)
            batch = batch.set_column(place, name, self._formatted(name, batch[name], rows_before))
        lines = self.lines(batch, rows_before)
        if self._encoding == "utf-8":
            return lines
        text = str(text_bytes(lines)[1].data, "utf-8")
        if _holds(self._encoding, text):
            return lines
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            for row, value in enumerate(to_text(values).to_pylist(), rows_before + 1):
                if not _holds(self._encoding, value or ""):
                    raise self._misfit(
                        name, row, value, f"in {value[:60]!r}, {self._lacking(value)}"
                    )
        raise MisfitError(f"{self.output.target}: {self._lacking(text)}")

    def _formatted(self, name: str, values: pa.Array, rows_before: int) -> pa.Array:
        date_format = self.options.date_format
        text = to_text(values, self._formats[name], date_format and self.options.timezone)
        if text.null_count <= values.null_count:
            return text
        if not date_format:
            # The format is only that of the old rows. A date that it cannot hold stays exact.
            return pc.coalesce(text, to_text(values))
        row = lost(values, text).index(True).as_py()
        raise self._misfit(
            name,
            rows_before + row + 1,
            to_text(values)[row].as_py(),
            f"date_format {date_format!r} cannot say {to_text(values)[row]} exactly. Give "
            "it a four-digit year and no time of day, which then follows in full.",
        )

    def _lacking(self, text: str) -> str:
        character = next((one for one in text if not _holds(self._encoding, one)), text[:60])
        return (
            f"the encoding {self.options.encoding} cannot hold {character!r}. "
            "Set the option encoding=utf-8."
        )


def _holds(encoding: str, text: str) -> bool:
    """Some codecs swap a character for a similar one, so the text must also come back."""
    try:
        return text.encode(encoding).decode(encoding) == text
    except UnicodeError:
        return False


def _bom(options: FileOptions, codec: str, target: str) -> str:
    if options.bom and not codec.startswith("utf"):
        raise SpecError(f"{target}: the encoding {codec} has no byte order mark. Leave bom out.")
    return "\ufeff" if options.bom or options.encoding != codec else ""


def _column_formats(output: OutputFile, decimal: str | None) -> dict[str, Reading]:
    """The columns that get a date format or a decimal comma, from the options or the old rows."""
    # Beside `1.234,5`, a new `1.234` would be read as a thousand times its value.
    typed = [own for own in output.readings.values() if own.type != pa.string()]
    has_commas = any(own.decimal == "," for own in typed)
    wants_commas = decimal == ","
    formats = {}
    for field in output.schema:
        kind, own = kind_of(plain_type(field.type)), output.readings.get(field.name, PLAIN)
        has_points = own.decimal == "." and kind_of(own.type) in FRACTIONS
        if kind in FRACTIONS and (wants_commas or (has_commas and not has_points)):
            formats[field.name] = Reading(field.type, decimal=",")
        elif kind in MOMENTS and (output.options.date_format or own.date_format):
            # A format that was found takes days and months with or without a leading zero.
            padded = re.sub(r"\b([dM])\b", r"\1\1", own.date_format or "")
            date_format = output.options.date_format or padded
            formats[field.name] = Reading(field.type, date_format=date_format)
    return formats


def continuation(file: InputFile, options: FileOptions) -> tuple[FileOptions, bytes]:
    """The options with which lines can follow a file's, and what ends its last line if need be."""
    old = TextInput(file, options.encoding)
    codec, _ = old.find_codec()
    # All of it is decoded, since a file in another encoding may start in plain ASCII.
    last = deque(old.pieces(), maxlen=1)
    separator = io.BytesIO()
    if last and not last[0].endswith((b"\n", b"\r")):
        packed = packer(separator, file.compression)
        packed.write(options.line_ending.encode(codec))
        packed.finish()
    return options.model_copy(update={"encoding": codec}), separator.getvalue()
