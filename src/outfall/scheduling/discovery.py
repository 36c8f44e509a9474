"""Finds a project's flows and plans, and notices when they change."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from outfall.errors import Error, SpecError
from outfall.jobs.failures import as_error
from outfall.spec.document import MAX_BYTES
from outfall.spec.flow import Flow
from outfall.spec.plan import Plan, load_runnable
from outfall.spec.project import PROJECT_FILE, find_project
from outfall.spec.validation import check_as_written

_FOREIGN_FOLDERS = ("node_modules", "__pycache__", "site-packages")
# Read from the text, so that a file whose YAML is broken is still found, and reported.
_SCHEDULES = re.compile(rb"^[^#\n]*\bschedules[\"']?\s*:", re.MULTILINE)
_STEPS_OR_TASKS = re.compile(rb"^[^#\n]*\b(steps|tasks)[\"']?\s*:", re.MULTILINE)


@dataclass(frozen=True)
class _Seen:
    signature: tuple[int, ...]
    file: Flow | Plan | None


class ProjectFiles:
    """Those of the project around `folder`; outside a project, those below `folder`."""

    def __init__(self, folder: Path | None) -> None:
        folder = (folder or Path()).resolve()
        self.root = find_project(folder).root or folder
        self._seen: dict[Path, _Seen] = {}

    def scan(self) -> tuple[list[Flow | Plan], list[Error]]:
        """The files that work, and what is wrong with the others that have schedules."""
        seen = {}
        mistakes: list[Error] = []
        for path in _yaml_files(self.root):
            try:
                seen[path] = self._look_at(path)
            except SpecError as mistake:
                mistakes.append(mistake)
            except OSError:
                continue  # Removed meanwhile, or not this user's to read.
            except Exception as problem:
                # Whatever one file sets off, the others' schedules must go on.
                mistakes.append(as_error(problem, SpecError, str(path.relative_to(self.root))))
        self._seen = seen
        files = {path.resolve(): each.file for path, each in seen.items() if each.file}
        return list(files.values()), mistakes

    def _look_at(self, path: Path) -> _Seen:
        status = path.stat()
        signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if (seen := self._seen.get(path)) and seen.signature == signature:
            return seen
        text = _start_of(path)
        if not _STEPS_OR_TASKS.search(text):
            return _Seen(signature, None)
        try:
            file = load_runnable(path)
            check_as_written(file)
        except SpecError:
            if _SCHEDULES.search(text):
                raise
            return _Seen(signature, None)
        # Even without schedules, so that those it had are seen to be gone.
        return _Seen(signature, file)


def runnable_files(root: Path) -> Iterator[Path]:
    """Every file that looks like a flow or plan, whether or not it is a valid one."""
    for path in _yaml_files(root):
        with suppress(OSError):
            if _STEPS_OR_TASKS.search(_start_of(path)):
                yield path


def _start_of(path: Path) -> bytes:
    with path.open("rb") as opened:
        return opened.read(MAX_BYTES)


def _yaml_files(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        if Path(folder) != root and (PROJECT_FILE in names or "pyvenv.cfg" in names):
            subfolders.clear()
            continue
        subfolders[:] = sorted(filter(_may_hold_flows, subfolders))
        for name in sorted(names):
            is_yaml = name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")
            if is_yaml and name != PROJECT_FILE and os.path.isfile(Path(folder, name)):
                yield Path(folder, name)


def _may_hold_flows(name: str) -> bool:
    is_partition = "=" in name
    return not (name.startswith(".") or is_partition or name in _FOREIGN_FOLDERS)
