"""Making writes outlast a power cut, seeing that a file changed, and locking a folder."""

import fcntl
import io
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

_WRITE_BACK_BYTES = 8 * 2**20


def sync(path: str | os.PathLike[str]) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_files(paths: Collection[str]) -> None:
    """Flush files that a library wrote, and every folder above them: it may have made any."""
    for path in paths:
        sync(path)
    for folder in {folder for path in paths for folder in Path(path).parents}:
        # A folder that we cannot read, or whose file system has no sync, is not a new one.
        with suppress(OSError):
            sync(folder)


def file_signature(path: str | os.PathLike[str]) -> list[int] | None:
    """Numbers that differ once the file has been written again. None if it is not there."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def lock_folder(folder: str | os.PathLike[str]) -> int | None:
    """A descriptor that holds the lock until it is closed. None if the folder is held, or gone."""
    descriptor = None
    with suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the folder since it was opened.
        if os.path.samestat(os.fstat(descriptor), os.stat(folder)):
            return descriptor
    if descriptor is not None:
        os.close(descriptor)
    return None


class EagerFile(io.FileIO):
    """Starts for the disk while it is still being written, so that syncing it takes no time."""

    _started = 0

    def write(self, content: Any) -> int:
        written = super().write(content)
        if (
            hasattr(os, "posix_fadvise")
            and (end := self.tell()) - self._started > _WRITE_BACK_BYTES
        ):
            # Linux begins to write the new pages without waiting, and reuses those it has written.
            os.posix_fadvise(self.fileno(), 0, end, os.POSIX_FADV_DONTNEED)
            self._started = end
        return written
