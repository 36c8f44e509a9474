"""Spares a run the work on results that only later steps read.

Such a result has values only in the columns that those steps name. If just the next step reads it,
row by row, it is streamed there and not held. Every expression is still calculated for every row,
so results, row counts and errors are those of a run that holds everything.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa

from outfall.datasets.dataset import Dataset, grouped
from outfall.datasets.pruning import either
from outfall.engines.graph import Graph
from outfall.engines.steps import LoadNode, RowNode, StepNode
from outfall.errors import Error
from outfall.threads import ahead_on

# Each streamed step has a thread, and a few batches in memory.
_LONGEST_STREAM = 3


def fuse(graph: Graph, wanted: Collection[StepNode[Any]], whole: Collection[StepNode[Any]]) -> None:
    """Set `needed` and `is_streamed` on the nodes that `wanted` needs.

    The caller reads the rows of those in `whole`, and only counts the others'.
    """
    nodes = graph.upstream(wanted)
    for node in nodes:
        is_incremental = isinstance(node, LoadNode) and node.step.incremental
        is_whole = node in whole or node in graph.checks or is_incremental
        node.needed = None if is_whole else frozenset()
    held = {node for node in nodes if node.needed is None}
    readers: Counter[StepNode[Any]] = Counter()
    for node in reversed(nodes):
        checked = graph.checks[node].datasets if node in graph.checks else ()
        for name, source in node.inputs.items():
            read = None if name in checked else node.columns_read(name)
            source.needed = either(source.needed, read)
            readers[source] += 1 + (name in checked)
    length = 0
    for node, following in pairwise(nodes):
        node.is_streamed = (
            node not in held
            and readers[node] == 1
            and isinstance(following, RowNode)
            and following.reads_once(node)
            and length < _LONGEST_STREAM
        )
        length = length + 1 if node.is_streamed else 0


class Streams(ThreadPoolExecutor):
    """Makes each streamed step's next batches while its reader works on the last ones."""

    def __init__(self) -> None:
        super().__init__(_LONGEST_STREAM, "outfall-step")

    def of(self, node: StepNode[Any], result: Dataset, counted: Callable[[int], None]) -> Dataset:
        """The step's result, to be read once and to its end."""

        # It loads DuckDB, which a flow without expressions does not need.
        from outfall.engines.rows import QUERY_ROWS

        def batches() -> Iterator[pa.RecordBatch]:
            rows = 0
            try:
                with node.site.at():
                    for group in ahead_on(self, grouped(result.read_stored(), QUERY_ROWS)):
                        rows += sum(map(len, group))
                        yield from group
            except Error as error:
                raise _StreamedError(error) from None
            counted(rows)

        return replace(result, read_stored=batches)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.shutdown()
        if isinstance(error, _StreamedError):
            raise error.error from error.error.__cause__


class _StreamedError(Exception):
    """Carries a step's error past the steps that read it, which would add their own place."""

    def __init__(self, error: Error) -> None:
        self.error = error
