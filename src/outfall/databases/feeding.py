"""The sizes of batches that go to a driver, and come from it."""

from outfall.datasets.dataset import BATCH_ROWS, Dataset, sliced

_BATCH_BYTES = 16 << 20


def in_batches(rows: Dataset, size: int | None) -> Dataset:
    """`rows`, in batches that are not empty and hold at most `size` rows."""
    return rows.through(lambda batches: filter(len, sliced(batches, size)))


def next_batch_size(rows: int = 0, size: int = 0) -> int:
    """How many rows to ask a server for, after `rows` of them came as `size` bytes."""
    if not rows:
        return 100
    return max(1, min(BATCH_ROWS, rows * 16, rows * _BATCH_BYTES // max(size, 1)))
