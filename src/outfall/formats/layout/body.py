"""Among the rows between a table's header and its footer, those that are not data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from outfall.datasets.dataset import Batches
from outfall.errors import SourceError
from outfall.formats.layout.footer import TAIL_ROWS, Footer
from outfall.formats.layout.header import Header
from outfall.formats.layout.rows import Row
from outfall.formats.layout.totals import Candidate, find_totals, is_unlabelled_total, total_label
from outfall.spec.options import SourceOptions
from outfall.wording import counted


@dataclass(frozen=True)
class Body:
    """A table's rows as text. They are read only if its first or last ones give a reason."""

    read: Callable[[], Batches]
    rows: int
    header: Header
    # The last rows of the table, above its footer.
    tail: Sequence[Row]
    footer: Footer
    may_repeat_header: bool

    def not_data(
        self, options: SourceOptions, shown: str, note: Callable[[str], None]
    ) -> list[int]:
        """The positions of totals, and of headers that come again. They are reported."""
        totals = self._totals(options, shown)
        if totals:
            note(
                f"{shown}: skipped {counted(len(totals), 'row')} of totals, which add up, such as "
                f"{totals[-1].row.shown}. The source option skip_footer=0 keeps them."
            )
        headers = self._headers() if self.may_repeat_header and not options.header_rows else []
        if headers:
            note(
                f"{shown}: skipped {counted(len(headers), 'row')} that repeat the header. "
                "The source option header_rows=1 keeps them."
            )
        self.footer.check(self.rows - len(totals) - len(headers), len(totals), shown)
        return sorted({*headers, *(total.position for total in totals)})

    def _totals(self, options: SourceOptions, shown: str) -> list[Candidate]:
        last = [row for row in self.tail if row.filled][-TAIL_ROWS:]
        if options.skip_footer == 0 or not last or last[-1].is_literal:
            return []
        ends = [row for row in [*self.header.below[:1], *last] if not row.is_literal]
        is_unlabelled = is_unlabelled_total(last)
        if not (is_unlabelled or any(len(row.filled) > 1 and total_label(row) for row in ends)):
            return []
        found = find_totals(self.read, self.rows)
        labelled = [each for each in found if total_label(each.row)]
        # With full rows of data below it, a row is only named Total.
        is_data = [len(row.filled) == len(row.cells) and not total_label(row) for row in last]
        end = max(self.rows - [*is_data[::-1], True].index(True), int(self.rows > 1))
        doubts = [each for each in labelled if each.position >= end and not each.adds_up]
        doubts = [each for each in doubts if each.is_surely_total]
        if is_unlabelled and found and found[-1].adds_up and found[-1] not in labelled[-1:]:
            doubts.append(found[-1])
        if doubts and options.skip_footer is None:
            raise self._doubt(doubts[-1], shown)
        return [each for each in labelled if each.adds_up]

    def _doubt(self, total: Candidate, shown: str) -> SourceError:
        problem = (
            "has the sums of the rows above it, but is not called a total"
            if total.adds_up
            else "is called a total, but the rows above it do not add up to that"
        )
        count = self.rows - total.position + len(self.footer.rows)
        return SourceError(
            f"{shown}: the row {total.row.shown} {problem}. Set the source option "
            f"skip_footer={count} to leave out the last {counted(count, 'row')}, from there on, "
            "or skip_footer=0 if it is data.",
            option="skip_footer",
        )

    def _headers(self) -> list[int]:
        positions, before = [], 0
        for batch in self.read():
            for row in self.header.rows:
                alike, rows = batch, np.arange(len(batch))
                for place in range(batch.num_columns):
                    # Files that were joined end to end may each have a byte order mark.
                    text = pc.utf8_trim(alike[place].fill_null(""), " \ufeff")
                    same = pc.equal(text, row.filled.get(place, ""))
                    alike, rows = alike.filter(same), rows[np.asarray(same)]
                    if not len(rows):
                        break
                positions += (rows + before).tolist()
            before += len(batch)
        return positions
