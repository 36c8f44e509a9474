"""One fault, from setting its scene to checking what recovery left."""

import signal
from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Any

from outfall.jobs.record import undo_id
from tests.crash.bench import FIRST, SECOND
from tests.crash.checks import Checks, Violation
from tests.crash.child import Child, run
from tests.crash.faults import DropAround, Interrupt, Race, TakeOver
from tests.crash.scenarios import RECEIVERS, Scenario


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    step: int
    fault: Any
    # Recover by `outfall resume`. Otherwise, by giving the same command again.
    resumes: bool = False
    # The step at which the first try at recovery is killed too.
    second_kill: int | None = None


@dataclass
class Trial:
    bench: Any
    case: Case
    struck: bool = False
    # Things that the guarantees allow, but that are worth counting.
    remarks: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)

    def run(self):
        """Raises Violation if a guarantee is broken."""
        scenario, fault = self.case.scenario, self.case.fault
        self.bench.prepare(scenario)
        self.checks = Checks(self.bench, self.remarks)
        if isinstance(fault, DropAround) and fault.service == "s3":
            self.checks.lost_s3_answer = fault.way != "before"
        child = Child(self.bench.job_command())
        if not child.run_to(self.case.step):
            child.finish()
            return
        seen = list(child.steps)
        self.log.append(f"Struck at {seen[-1]}, after {', '.join(seen[-8:-1])}")
        if isinstance(fault, Race):
            self.struck = True
            self._race(child, fault)
        elif isinstance(fault, TakeOver):
            self.struck = True
            self._take_over(child)
        elif ended := fault.strike(child, self.bench):
            self.struck = True
            self.checks.exit(self._logged("The job", ended))
            if isinstance(fault, Interrupt):
                self.checks.interruption(ended, seen)
            self._recover(self.bench.lose_first_machine())

    def _recovery(self, machine):
        if not self.case.resumes:
            return self.bench.job_command(machine)
        job_id = undo_id("job") if self.case.scenario.undo else "job"
        return self.bench.command("resume", job_id, machine=machine)

    def _recover(self, machine):
        checks, recovery = self.checks, self._recovery(machine)
        if self.case.second_kill is not None:
            child = Child(recovery)
            if child.run_to(self.case.second_kill):
                child.send_signal(signal.SIGKILL)
                checks.interruptions += 1
                self.remarks.append("recovery was killed too")
                self.log.append(f"Recovery struck at {child.steps[-1]}, after {child.steps[-8:-1]}")
            checks.exit(self._logged("The first recovery", child.finish()))
        if self.case.resumes:
            ended = self._logged("Resume", run(recovery))
            if ended.code not in (0, 1) and "There is no job" not in ended.output:
                raise Violation("stuck", "resume did not finish the job")
            checks.at_rest("after resume", checks.old if ended.code else checks.new)
        if self._logged("The same command", run(self.bench.job_command(machine))).code:
            raise Violation("stuck", "the same command did not publish")
        checks.at_rest("in the end", checks.new)
        self._check_ledger(machine)

    def _check_ledger(self, machine):
        """If a CRM's ledger is right, the next job leaves the CRM with just that job's rows."""
        scenario = self.case.scenario
        if "crm" in scenario.kinds and scenario.mode != "create":
            if self._logged("The next job", run(self.bench.publish("rival", machine=machine))).code:
                raise Violation("stuck", "the next job did not publish")
            self.checks.at_rest("after the next job", self.checks.after(["job", "rival"]))

    def _take_over(self, child):
        self.checks.name_is_held = self.case.scenario.mode == "new"
        self.bench.history.cut_off()
        heir = Child(self._recovery(SECOND))
        heir.run_until_idle()
        ends = [self._logged("A machine", machine.finish()) for machine in (child, heir)]
        if any(ended.code == 0 for ended in ends):
            self.checks.exit(min(ends, key=lambda ended: abs(ended.code)))
        self._recover(self.bench.lose_first_machine())

    def _race(self, child, race):
        scenario = self.case.scenario
        only_one_may = scenario.mode == "create" and not set(scenario.kinds) <= set(RECEIVERS)
        commands = {job: self.bench.publish(job, machine=FIRST) for job in ("job", race.rival)}
        rival = Child(commands[race.rival])
        rival.run_until_idle()
        if race.killed:
            child.send_signal(signal.SIGKILL)
        codes = [self._logged("A racer", racer.finish()).code for racer in (child, rival)]
        if not race.killed and not only_one_may and any(codes):
            raise Violation("exit", f"the jobs did not take turns: they ended with {codes}")
        published = [
            job for job, again in commands.items() if not self._logged(job, run(again)).code
        ]
        # The first may have been refused because the targets were pending for its rival.
        if "job" not in published and not self._logged("job", run(commands["job"])).code:
            published.append("job")
        if len(published) != (1 if only_one_may else len(commands)):
            raise Violation("stuck", f"the jobs that published are {published}")
        orders = [self.checks.after(order) for order in permutations(published)]
        if scenario.mode == "new":
            orders = list(_numbered_apart(orders))
        self.checks.at_rest("after the race", *orders)

    def _logged(self, what, ended):
        telling = ("Error", "Note", "note:")
        lines = [
            line for line in ended.output.splitlines() if any(word in line for word in telling)
        ]
        self.log += [f"{what} ended with {ended.code}", *lines]
        if "Traceback" in ended.output:
            raise Violation("exit", f"it printed a traceback:\n{ended.output}")
        return ended


def _numbered_apart(orders):
    """Mode `new` waits for no other job, so each table's numbers may follow either order."""
    names = [(target, name) for target, state in orders[0].items() for name in state]
    tables = list(dict.fromkeys((target, name.partition("_")[0]) for target, name in names))
    for chosen in product(orders, repeat=len(tables)):
        order_of = dict(zip(tables, chosen, strict=True))
        states = {target: {} for target in orders[0]}
        for target, name in names:
            states[target][name] = order_of[target, name.partition("_")[0]][target][name]
        yield states
