"""Fetches a query's rows from PostgreSQL in its binary format, and finds each column in them."""

import select
from collections.abc import Generator, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import psycopg
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn

from outfall.connectors.postgresql.binary import HEADER, TRAILER
from outfall.connectors.postgresql.session import PostgreSQLSession
from outfall.databases.feeding import next_batch_size
from outfall.databases.wire import Fields, RowBlock, block_bytes
from outfall.threads import ahead

_LENGTH_BYTES = 4
# A row begins with its number of fields. In a record, each field also begins with its type.
_COPY_COUNT_BYTES = 2
_RECORD_COUNT_BYTES = 4
_RECORD_TYPE_BYTES = 4
_NOT_YET, _ENDED = 0, -1
# With TLS, the last bytes may wait in its buffer, where the socket does not show them.
_POLL_MILLISECONDS = 100


def fetch_columns(
    session: PostgreSQLSession, expressions: Sequence[str], query: str, values: Sequence[Any]
) -> Generator[Iterator[Fields], None, None]:
    """For each block of the query's rows, the values of each expression.

    COPY costs the server half as much as a cursor. But it takes no parameters, and it is one
    statement however many rows there are, which a `statement_timeout` would cut short.
    """
    listed, count = ", ".join(expressions), len(expressions)
    if values or session.scalar("SELECT current_setting('statement_timeout') <> '0'"):
        records = f"SELECT record_send(ROW({listed})) FROM ({query}) q"
        for block in ahead(_by_cursor(session, records, values)):
            yield _columns(block, count, _RECORD_TYPE_BYTES)
    else:
        for block in _by_copy(session, f"SELECT {listed} FROM ({query}) q", block_bytes(count)):
            yield _columns(block, count, 0)


def _columns(block: RowBlock, count: int, type_bytes: int) -> Iterator[Fields]:
    ends = block.starts
    for _ in range(count):
        lengths = block.numbers_at(ends + type_bytes, ">i4").astype(np.int32)
        starts = ends + (type_bytes + _LENGTH_BYTES)
        ends = starts + np.maximum(lengths, 0)
        yield Fields(block, starts, ends, present=lengths >= 0)


def _by_cursor(session: PostgreSQLSession, query: str, values: Sequence[Any]) -> Iterator[RowBlock]:
    session.execute(f"DECLARE outfall_rows NO SCROLL CURSOR FOR {query}", values)
    size = next_batch_size()
    with session.translating_errors(), session.connection.cursor() as cursor:
        while rows := cursor.execute(f"FETCH {size} FROM outfall_rows", binary=True).fetchall():
            records = list(chain.from_iterable(rows))
            block = _block(b"".join(records), list(map(len, records)), _RECORD_COUNT_BYTES)
            size = next_batch_size(len(rows), len(block.content))
            yield block
    session.execute("CLOSE outfall_rows")


def _by_copy(session: PostgreSQLSession, query: str, size: int) -> Iterator[RowBlock]:
    # Parallel workers would shuffle the rows. A cursor has none either.
    session.execute("SET LOCAL max_parallel_workers_per_gather = 0")
    wire, is_first, is_last = session.connection.pgconn, True, False
    with (
        session.translating_errors(),
        session.connection.cursor() as cursor,
        # If it is left early, this cancels the statement.
        cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT binary)"),
    ):
        while not is_last:
            content, lengths, is_last = _receive(wire, size)
            # The header comes with the first row, and the trailer by itself.
            if is_first:
                del content[: len(HEADER)]
                lengths[0] -= len(HEADER)
                is_first = False
            if content.endswith(TRAILER) and lengths[-1] == len(TRAILER):
                lengths.pop()
            if lengths:
                yield _block(content, lengths, _COPY_COUNT_BYTES)
    session.execute("SET LOCAL max_parallel_workers_per_gather = DEFAULT")


def _receive(wire: PGconn, size: int) -> tuple[bytearray, list[int], bool]:
    """About `size` bytes of a COPY, the length of each row in them, and whether it has ended.

    This loop runs for every row, and psycopg's own takes several times as long.
    """
    content, lengths = bytearray(), []
    next_row, socket = wire.get_copy_data, select.poll()
    socket.register(wire.socket, select.POLLIN)
    while True:
        length, row = next_row(True)
        if length > _NOT_YET:
            content += row
            lengths.append(length)
        elif length == _ENDED:
            _raise_any_error(wire)
            return content, lengths, True
        elif len(content) >= size:
            return content, lengths, False
        else:
            socket.poll(_POLL_MILLISECONDS)
            wire.consume_input()


def _raise_any_error(wire: PGconn) -> None:
    for result in list(iter(wire.get_result, None)):
        if result.status != ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result)


def _block(content: bytes | bytearray, lengths: list[int], count_bytes: int) -> RowBlock:
    sizes = np.fromiter(lengths, np.int64, len(lengths))
    return RowBlock(content, sizes.cumsum() - sizes + count_bytes)
