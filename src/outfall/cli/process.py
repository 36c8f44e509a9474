"""The `outfall` program's own process, tuned for a short run. A library must not do this."""

import atexit
import gc
import io
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

# Start-up makes about this many objects and no garbage, so collecting then is wasted.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_REUSED_BYTES = 16 << 20
# The key of a step that is Python, of one that names another flow, or of a plan.
_MAY_RUN_PYTHON = re.compile(rb"(python|flow|tasks)['\"]?\s*:")
# These may stand before the command, or before its file.
_LOG_FLAG_OR_FORMAT = re.compile(r"-q|--quiet|-v|--verbose|--log-format(=.*)?|text|json")


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def run() -> int:
    # In milliseconds. Arrow's allocator would keep a whole second's freed batches.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "100")
    codes: list[int] = []
    if _is_job_without_users_code(sys.argv[1:]):
        # Registered first, so that it runs last.
        atexit.register(_leave_at_once, codes)
        _start_lean()
    from outfall.cli.app import main
    from outfall.cli.output import discard

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not fail a job that has published.
        sys.stdout.reconfigure(errors="backslashreplace")
    codes.append(main())
    try:
        print(end="", file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)
    # The interpreter then skips its last garbage collection.
    gc.freeze()
    return codes[0]


def _is_job_without_users_code(arguments: list[str]) -> bool:
    """A flow's own Python, or Spark's, may want pandas and linear algebra."""
    arguments = [word for word in arguments if not _LOG_FLAG_OR_FORMAT.fullmatch(word)]
    match arguments:
        case _ if any(word.startswith(("-h", "--help", "--engine")) for word in arguments):
            return False
        case ["run", file, *_] if os.path.isfile(file):
            with suppress(OSError):
                return not _MAY_RUN_PYTHON.search(Path(file).read_bytes())
    return arguments[:1] == ["publish"]


def _start_lean() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Once it has freed a block this large, glibc keeps such memory for the next batch.
    bytes(_REUSED_BYTES)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would list every installed package to find its plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    import pyarrow as pa

    # PyArrow looks for pandas once, and importing it takes longer than many whole jobs.
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(finder)


def _leave_at_once(codes: list[int]) -> None:
    """Unloading every module is wasted time, unless another package's has a file to close."""
    from outfall.spec.registry import has_loaded_plugins

    if codes and not has_loaded_plugins():
        with suppress(OSError):
            print(end="", flush=True)
            os._exit(codes[0])
