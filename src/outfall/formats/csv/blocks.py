"""A CSV file cut into blocks of whole rows, with its quotes checked on the way.

Arrow's parser takes any quoting. A quote that is never closed would swallow the rows after it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from outfall.errors import SourceError
from outfall.formats.csv.layout import CsvLayout
from outfall.formats.text_input import MAX_ROW_BYTES, TextInput

_BLOCK_BYTES = (8 << 20, 32 << 20)
_LINE_END = rb"(?:\r\n|\n|\r)"


@dataclass(frozen=True)
class Block:
    # Its place in the file.
    start: int
    content: bytes
    is_last: bool


class Blocks:
    def __init__(self, text: TextInput, layout: CsvLayout) -> None:
        self._text, self._layout, self._syntax = text, layout, layout.syntax
        mark, escape, comment = (
            re.escape((each or "").encode())
            for each in (layout.delimiter, layout.syntax.escape, layout.syntax.comment)
        )
        escaped = rb"|%s[\s\S]?" % escape if escape else b""
        quoted = rb'"(?:[^"%s]++|""%s)*+"' % (escape, escaped)
        opens = rb"(?<![^%s\r\n])" % mark
        if layout.spaced:
            opens = rb"(?:%s|(?<=%s ))" % (opens, mark)
        # A quote inside a field, as in 5" pipe, is just text.
        quote = rb'%s%s(?![^%s\r\n])|(?!%s)"' % (opens, quoted, mark, opens)
        special = (quote if layout.syntax.quoted else b'"') + escaped
        line = rb'(?:[^"\r\n%s]++|%s)*+' % (escape, special)
        everything = rb'(?:[^"%s]++|%s)*+' % (escape, special)
        if comment:
            line = rb"(?>%s[^\r\n]*+|%s)" % (comment, line)
            everything = rb"(?:%s%s)*+%s" % (line, _LINE_END, line)
        self.row = re.compile(line + _LINE_END)
        self._rows = re.compile(rb"(?:%s%s)*+" % (line, _LINE_END))
        self._quoted, self._well_quoted = re.compile(quoted), re.compile(everything)
        self._space = re.compile(rb"(?:(?<=%s) |%s)(%s)|(?<=%s) " % (mark, opens, quoted, mark))

    def __iter__(self) -> Iterator[Block]:
        least, most = _BLOCK_BYTES
        # Arrow's cost is by the column and block, so wide files get larger blocks.
        size = min(max(len(self._layout.names) << 15, least), most)
        start, held, held_size, wanted = self._layout.start, [], 0, size
        for piece in chain(self._text.pieces(start), [b""]):
            held_size += len(piece)
            if piece and held_size < wanted:
                held.append(piece)
                continue
            # Nearly always a row ends there, and then the block is not copied a second time.
            cut = piece.rfind(b"\n") + 1 or len(piece)
            content = b"".join([*held, memoryview(piece)[:cut]])
            end = self._whole_rows(content, start, is_last=not piece)
            if end:
                yield Block(start, content[:end], not piece)
            elif len(content) > MAX_ROW_BYTES:
                raise self._text.too_long(start, "Look there for a quote that is not closed.")
            start, held, held_size = start + end, [content[end:], piece[cut:]], held_size - end
            wanted = min(max(size, held_size * 2), MAX_ROW_BYTES + 1)

    def ending_with(self, rows: int) -> Iterator[Block]:
        """The blocks, joined so that the last has this many rows that are not blank."""
        held: list[tuple[Block, int]] = []
        for block in self:
            filled = filter(self.is_filled, self.lines(block.content))
            held.append((block, len(list(islice(filled, rows)))))
            # A long run of blank lines is not worth the memory.
            while sum(count for _, count in held[1:]) >= rows or (
                len(held) > 16 and not held[0][1]
            ):
                yield held.pop(0)[0]
        if held:
            yield Block(held[0][0].start, b"".join(block.content for block, _ in held), True)

    def lines(self, content: bytes, start: int = 0) -> Iterator[bytes]:
        """The whole rows and comments from `start` on."""
        while found := self.row.match(content, start):
            yield found[0]
            start = found.end()
        if start < len(content):
            yield content[start:]

    def is_filled(self, line: bytes) -> bool:
        blank = f"{self._syntax.delimiter} \t\r\n".encode()
        return bool(line.strip(blank)) and not self._is_comment(line)

    def _is_comment(self, line: bytes) -> bool:
        comment = self._syntax.comment
        return comment is not None and line.startswith(comment.encode())

    def row_start(self, content: bytes, place: int) -> int:
        """Where the row that has this byte starts."""
        start = max(content.rfind(b"\n", 0, place), content.rfind(b"\r", 0, place)) + 1
        if self._is_plain(content) or self._has_usual_quotes(content, start):
            return start
        return _length(self._rows, content, place)

    def _is_plain(self, content: bytes) -> bool:
        """Whether each line is a row."""
        return not (self._syntax.escape or (self._syntax.quoted and b'"' in content))

    def _has_usual_quotes(self, content: bytes, end: int) -> bool:
        """Whether up to `end`, each quote opens a field, closes one, or is doubled inside one.

        A pattern takes several times as long to tell, and stops other threads meanwhile.
        """
        if self._syntax.escape or self._syntax.comment or self._layout.spaced:
            return False
        codes = np.frombuffer(content, np.uint8, end)
        quotes = np.flatnonzero(codes == ord('"'))
        # At either end, a quote counts as its own neighbour.
        outside = codes.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
        allowed = f'{self._syntax.delimiter}"\r\n'.encode()
        return len(quotes) % 2 == 0 and not outside.tobytes().translate(None, allowed)

    def _whole_rows(self, content: bytes, start: int, *, is_last: bool) -> int:
        """How many bytes of `content` are whole rows."""
        end = len(content)
        if not is_last:
            end = content.rfind(b"\n") + 1
            end = max(end, content.rfind(b"\r", end, -1) + 1)
        if self._is_plain(content) or self._has_usual_quotes(content, end):
            return end
        stop = _length(self._well_quoted, content, end)
        if stop == end and (is_last or not self._syntax.escape):
            return end
        field = self._quoted.match(content, stop, end)
        if field or is_last:
            raise self._bad_quote(start + stop, content[stop : stop + 2000], field)
        return _length(self._rows, content, stop)

    def _bad_quote(self, place: int, rest: bytes, field: re.Match[bytes] | None) -> SourceError:
        if field:
            rest = rest[: len(field[0]) + 20]
            problem = f"the field {excerpt(rest)} goes on after its closing quote."
        else:
            problem = (
                f"the quote that opens {excerpt(rest)} is never closed, so the file may be cut "
                "short."
            )
        if b'\\"' in rest and not self._syntax.escape:
            advice = "If a backslash makes a quote text, set the source option escape=\\."
            return self._text.error(place, f"{problem} {advice}", "escape")
        advice = (
            'Inside a field, write a quote as "". If quotes are plain text in this file, set the '
            "source option quoted=false."
        )
        return self._text.error(place, f"{problem} {advice}", "quoted")

    def for_arrow(self, content: bytes) -> bytes:
        """Without comments and the spaces after delimiters, and with each lone escape doubled."""
        syntax = self._syntax
        if syntax.comment and syntax.comment.encode() in content:
            content = b"".join(line for line in self.lines(content) if not self._is_comment(line))
        if self._layout.spaced:
            content = self._space.sub(rb"\1", content)
        if syntax.escape:
            escape, escaped = (re.escape(each.encode()) for each in (syntax.escape, syntax.escaped))
            content = re.sub(rb"(%s[%s])|(%s)" % (escape, escaped, escape), rb"\1\2\2", content)
        return content

    def place_of(self, block: Block, rows_before: int) -> int:
        place = block.start
        for line in self.lines(block.content):
            rows_before -= not self._is_comment(line)
            if rows_before < 0:
                break
            place += len(line)
        return place


def _length(pattern: re.Pattern[bytes], content: bytes, end: int) -> int:
    found = pattern.match(content, 0, end)
    return found.end() if found else 0


def excerpt(content: bytes) -> str:
    text = content[:240].decode(errors="ignore")
    return repr(text if len(text) <= 60 else f"{text[:60]}...")
