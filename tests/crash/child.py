"""Runs the real command in another process, which can be made to wait at any step.

A process that has run a command in full is used for the next. One that a fault has struck never
is, so recovery shares no memory with the job that it recovers.
"""

import io
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from pathlib import Path

from tests.crash import steps
from tests.crash.breakages import breaking

HANG_SECONDS = 180
_IDLE_SECONDS, _MAX_IDLE_CHECKS = 0.2, 30

# Forked from a process that has imported all that it needs, a job starts in milliseconds.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.crash.preload"])
_idle = []


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    folder: str
    environment: dict[str, str]
    breakage: str | None = None


@dataclass(frozen=True)
class Exit:
    # Minus the signal's number if it was killed.
    code: int
    output: str
    steps: list[str]


class Child:
    """It starts at the first `run_to`, `go_on` or `finish`."""

    def __init__(self, command):
        self._process, self._pipe = _idle.pop() if _idle else _fork()
        self._pipe.send(command)
        self.pid = self._process.pid
        self.steps = []
        self._is_running = False
        self._ended = None

    def go_on(self, step=None):
        """Let it run to that step, counted from 0, or else to its end."""
        if not self._is_running:
            self._is_running = True
            with suppress(OSError):
                self._pipe.send(step)

    def run_to(self, step):
        """Let it run until it waits at that step. False if it ends first."""
        if self._ended:
            return False
        self.go_on(step)
        if not self.stops_within(HANG_SECONDS):
            self._process.kill()
            raise TimeoutError(f"The job hung after these steps: {self.steps[-5:]}")
        try:
            taken, self._ended = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            taken, self._ended = [], (self._process.exitcode, "")
        self.steps += taken
        self._is_running = False
        return not self._ended

    def finish(self, *, reuse=False):
        while self.run_to(None):
            pass
        if reuse and self._ended[0] == 0:
            _idle.append((self._process, self._pipe))
        else:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        return Exit(*self._ended, self.steps)

    def stops_within(self, seconds):
        return self._pipe.poll(seconds)

    def run_until_idle(self):
        """Until it ends, or seems to wait for another job."""
        self.go_on()
        ticks = None
        for _ in range(_MAX_IDLE_CHECKS):
            if self.stops_within(_IDLE_SECONDS):
                return
            fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
            is_asleep, before, ticks = fields[0] == "S", ticks, int(fields[11]) + int(fields[12])
            if is_asleep and before is not None and ticks - before <= 1:
                return

    def send_signal(self, number):
        if self._process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def run(command):
    return Child(command).finish(reuse=True)


def end_all():
    _idle.clear()
    for process in _forks.active_children():
        if process.name == __name__:
            process.kill()
            process.join()


def _fork():
    # The fork server finds the module to preload only in the current folder.
    with chdir(Path(__file__).parents[2]):
        forkserver.ensure_running()
    ours, theirs = _forks.Pipe()
    process = _forks.Process(target=_serve, args=[theirs], name=__name__)
    process.start()
    theirs.close()
    return process, ours


class _Stepper:
    def __init__(self, pipe):
        self._pipe = pipe
        self._stop_at = pipe.recv()
        self._count = 0
        self._unreported = []
        self._lock = threading.Lock()

    def step(self, name):
        with self._lock:
            self._unreported.append(name)
            self._count += 1
            if self._count - 1 == self._stop_at:
                self.report(None)
                # A signal's handler may raise while it waits.
                self._stop_at = self._pipe.recv()

    def report(self, ended):
        taken, self._unreported = self._unreported, []
        self._pipe.send((taken, ended))


def _serve(pipe):
    # Python's own cache files would count as steps.
    sys.dont_write_bytecode = True
    # As at a terminal, even if the harness was started in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Ctrl-C on the harness must not look like a fault.
    os.setpgrp()
    with suppress(EOFError, KeyboardInterrupt):
        while isinstance(command := pipe.recv(), Command):
            stepper = _Stepper(pipe)
            stepper.report(_run(command, stepper.step))
    os._exit(0)


def _run(command, step):
    from outfall.cli.app import main

    os.chdir(command.folder)
    os.environ.clear()
    os.environ.update(command.environment)
    tempfile.tempdir = os.environ["TMPDIR"]
    output = io.TextIOWrapper(io.BytesIO(), write_through=True)
    with (
        breaking(command.breakage),
        steps.watching(step),
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        code = main(list(command.arguments))
    return code, output.buffer.getvalue().decode()
