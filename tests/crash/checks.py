"""The guarantees, as checks on what the targets hold."""

import signal
from dataclasses import replace

from tests.crash.scenarios import DATABASES
from tests.crash.states import difference
from tests.crash.targets.places import EMPTY_UPLOAD
from tests.crash.targets.receivers import Receiver


class Violation(Exception):
    def __init__(self, kind, description):
        super().__init__(f"{kind}: {description}")
        self.kind = kind


class Checks:
    """`old`, `new` and the like hold a state for each target."""

    def __init__(self, bench, remarks):
        self._bench, self._targets, self._remarks = bench, bench.targets, remarks
        self._receivers = [target for target in bench.targets if isinstance(target, Receiver)]
        self.old, self.new = self.after([]), self.after(["job"])
        if bench.scenario.undo:
            self.old, self.new = self.new, self.old
        # Each may leave one call without its answer.
        self.interruptions = 1
        # Its client repeats such a request, and never learns of an upload that the first began.
        self.lost_s3_answer = False
        # In mode `new`, a job that has stalled still holds the name that it chose.
        self.name_is_held = False

    def after(self, jobs):
        return {target: target.after(self._bench.scenario, list(jobs)) for target in self._targets}

    def exit(self, ended):
        """The exit code tells the truth, and no target is in a state that readers may not see."""
        found = self._look()
        if ended.code == 0:
            _expect("after exit 0", found, self.new)
        elif ended.code == 1 or "There is no job" in ended.output:
            _expect(f"after exit {ended.code}", found, self.old)
        elif ended.code in (3, -signal.SIGKILL):
            self._midway(found)
        else:
            raise Violation("exit", f"the job ended with {ended.code}")

    def interruption(self, ended, seen):
        """A signal aborts the job cleanly before its decision, and lets it finish after."""
        if "before commit" in seen:
            allowed = {0}
        elif seen.count("after ping") == seen.count("after stage") > 0:
            # The decision is being written.
            allowed = {0, 1}
        else:
            allowed = {1}
        if ended.code not in allowed:
            raise Violation("exit", f"the signal ended it with {ended.code}, not {allowed}")
        self.at_rest("after the signal", self.old if ended.code else self.new)

    def at_rest(self, when, *allowed):
        """All targets agree on one of these, and nothing staged is left."""
        found = self._look()
        _expect(when, found, min(allowed, key=lambda states: len(_differences(found, states))))
        left = {target.kind: self._unexcused(found[target].leftovers) for target in self._targets}
        # A kept job's rows stay in the history, for `republish`.
        left["history"] = [] if self._bench.scenario.undo else self._bench.history.spools()
        if left := {kind: names for kind, names in left.items() if names}:
            raise Violation("left over", f"{when}: {left}")
        for receiver in self._receivers:
            if receiver.keys_reused:
                raise Violation("changed", f"{receiver.kind} got other rows under the same key")
            if receiver.repeats > self.interruptions:
                raise Violation("sent again", f"{receiver.kind} got {receiver.repeats} calls twice")
            if receiver.repeats:
                self._remark("a call or mail came again, under the same key")

    def _unexcused(self, leftovers):
        empty = [name for name in leftovers if name.startswith(EMPTY_UPLOAD)]
        if not (self.lost_s3_answer and len(empty) == 1):
            return leftovers
        self._remark("an empty upload stayed, since S3 got its start twice")
        return [name for name in leftovers if name not in empty]

    def _midway(self, found):
        has_called = any(receiver.was_called for receiver in self._receivers)
        for target in self._targets:
            held, old, new = found[target].state, self.old[target], self.new[target]
            if not target.is_allowed_midway(held, old, new):
                raise Violation("half-changed", f"{target.kind} is neither old nor new")
            if has_called and target not in self._receivers and difference(new, held):
                raise Violation("called early", f"a call went out before {target.kind} committed")
            if target.kind.endswith("folder") and difference(old, held) and difference(new, held):
                self._remark("a plain folder was half-changed until recovery")

    def _remark(self, remark):
        if remark not in self._remarks:
            self._remarks.append(remark)

    def _look(self):
        return {target: self._renumbered(target, target.look()) for target in self._targets}

    def _renumbered(self, target, found):
        """A table under the next name counts as that of the held one, unless both are there."""
        if not self.name_is_held or target.kind in DATABASES:
            return found
        state = dict(found.state)
        for table in self._bench.scenario.tables:
            if f"{table}_3" in state and f"{table}_2" not in state:
                state[f"{table}_2"] = state.pop(f"{table}_3")
                self._remark("mode new passed over the name that a stalled job held")
        return replace(found, state=state)


def _differences(found, states):
    differences = {target: difference(states[target], found[target].state) for target in found}
    return {target: how for target, how in differences.items() if how}


def _expect(when, found, states):
    for target, (kind, description) in _differences(found, states).items():
        raise Violation(kind, f"{target.kind} {when}: {description}")
