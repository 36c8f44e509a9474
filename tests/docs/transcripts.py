"""Runs the manual's blocks that show both what is typed and what comes back."""

import doctest
import io
import re
import shlex
import subprocess
from contextlib import redirect_stderr, redirect_stdout

from outfall.cli.app import main

# The manual leaves these lines out. Targets are prepared side by side, so their order varies.
_PROGRESS = re.compile(r"^(Job \S+ started|\S+: (ready|published))\n", re.MULTILINE)
_CLOCK = re.compile(r"\d+\.\d s\b|(?<=Kept until )[\d :-]+")


def replay(transcript, monkeypatch):
    """Runs each `$` line. Returns today's transcript, and each command's exit code."""
    printed, codes = [], []
    for command in re.findall(r"^\$ (.*)", transcript, re.MULTILINE):
        code, output = _run(command, monkeypatch)
        printed.append(f"$ {command}\n{output}")
        codes.append(code)
    return "".join(printed), codes


def without_times(transcript):
    return _CLOCK.sub("TIME", transcript)


def check_python_session(session, names):
    """`names` carries the variables from one block of a page to the next."""
    test = doctest.DocTestParser().get_doctest(session, names, "page", None, 0)
    report = io.StringIO()
    results = doctest.DocTestRunner(verbose=False).run(test, out=report.write, clear_globs=False)
    assert not results.failed, report.getvalue()
    names.update(test.globs)


def _run(command, monkeypatch):
    program, *arguments = shlex.split(command)
    if program == "export":
        monkeypatch.setenv(*arguments[0].split("="))
        return 0, ""
    if program != "outfall":
        run = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
        return run.returncode, run.stdout + run.stderr
    # In this process, which saves each command the time to start. Both streams share one screen.
    screen = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with redirect_stdout(screen), redirect_stderr(screen):
        code = main(arguments)
    return code, _PROGRESS.sub("", screen.buffer.getvalue().decode())
