"""After a crash: with no decision, abort. With one, redo what is not committed."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress

from outfall.destinations.protocol import CommitRefusedError, Outcome
from outfall.errors import Error, SpecError, TargetError, UnfinishedError
from outfall.jobs import signals
from outfall.jobs.coordinator import abort_all, commit_in_order
from outfall.jobs.failures import naming_in_errors
from outfall.jobs.fingerprint import refuse_other_work
from outfall.jobs.journal import JobBusyError, Journal
from outfall.jobs.live import LiveJob
from outfall.jobs.participants import Participant
from outfall.jobs.post_commit import delivering_rejects_on_failure, rescue_rejects, run_post_commit
from outfall.jobs.receipt import Job
from outfall.jobs.record import INTERRUPTED, ActionEntry, Record, undo_id
from outfall.jobs.request import NO_ROWS
from outfall.jobs.restoring import restore_participant
from outfall.secrets import scrub
from outfall.spec.action import Action
from outfall.spec.redaction import to_stored

# What the user says of each participant, by its number.
Assumptions = Mapping[int, Outcome]
# Told once of each job whose process died.
DeathListener = Callable[[Record], None]


def tidy_history(journal: Journal, on_death: DeathListener, *, sparing: str) -> None:
    """Before each job: end the jobs that died, and remove what has expired."""
    running = [job_id for job_id in journal.with_status("running") if job_id != sparing]
    for live in _claim_each(journal, running):
        if live.job.status != "running" or _belongs_elsewhere(live):
            continue
        if live.record.decided:
            live.end(INTERRUPTED)
        else:
            clean_up(live)
        on_death(live.record)
    for live in _claim_each(journal, journal.expired()):
        undo = journal.find(undo_id(live.job.id))
        if not (undo and undo.job.status in ("running", "unfinished")):
            live.job.kept_until = None
            live.clear_folder()
            live.save()
    journal.prune()


def settle_earlier_run(live: LiveJob) -> Job | None:
    """Deal with an earlier run of this id. Returns its receipt, unless the work is still to do."""
    record = live.journal.find(live.job.id)
    if record is None:
        return None
    job, earlier = record.job, LiveJob(record, live.journal, live.listener, live.request)
    refuse_other_work(record, live.record)
    if job.status == "abandoned":
        raise SpecError(f"Job {job.id} was abandoned half done. Use a new --job-id.")
    if job.status == "published":
        return already_published(earlier)
    if record.decided:
        try:
            return finish(earlier, {})
        except UnfinishedError:
            raise
        except Error:
            pass  # It turned out to have published nothing, so it can start over.
    else:
        earlier.announce = None
        clean_up(earlier)
    live.record.tag = record.tag
    return None


def already_published(live: LiveJob) -> Job:
    signals.hold()
    live.job.already_published = True
    live.clear_folder()
    live.emit("finished")
    return live.job


def clean_up(live: LiveJob) -> None:
    """End a job that died before deciding, or that could not tidy up after itself."""
    live.make_workspace()
    live.record.untidy = False
    for _, entries in _last_staged_first(live.record):
        try:
            participant = restore_participant(live, entries)
        except Error as error:
            live.record.untidy = True
            live.note(f"Staged data may be left over: {error}")
        else:
            with closing(participant):
                participant.abort()
    live.end(live.job.error or INTERRUPTED)


def finish(live: LiveJob, assume: Assumptions) -> Job:
    """Commit the participants of a decided job that are still pending."""
    with live.running():
        # Other jobs do not refuse the pending targets of a job that is "running".
        live.job.status = "unfinished"
        live.save()
        with delivering_rejects_on_failure(live), ExitStack() as connections:
            participants = [
                connections.enter_context(closing(restore_participant(live, entries)))
                for entries in live.record.pending().values()
            ]
            doubts = {each: _find_out(each, assume.get(each.number)) for each in participants}
            try:
                commit_in_order(live, participants, lambda each: _redo(each, doubts[each]))
            finally:
                if not live.record.decided:
                    abort_all(participants)
        run_post_commit(live)
    return live.job


def abandon(live: LiveJob, assume: Assumptions) -> Job:
    """Give up a decided job's pending targets, so that other jobs may write them."""
    live.make_workspace()
    for number, entries in _last_staged_first(live.record):
        try:
            with closing(restore_participant(live, entries)) as participant:
                if doubt := _find_out(participant, assume.get(number)):
                    raise doubt
                _give_up(participant)
        except Error as doubt:
            live.record.participants[number].in_doubt = True
            live.note(f"Nothing staged was removed, since it may be in use. {doubt}")
    rescue_rejects(live)
    if not live.record.may_have_committed():
        live.withdraw_decision()
    elif pending := live.record.pending():
        committed = live.record.participants.keys() - pending.keys()
        live.journal.withdraw_watermarks(live.job.id, live.record.history_keys(committed))
    live.end("The job was abandoned.", abandoned=True)
    return live.job


def read_assumptions(live: LiveJob, assume: Mapping[str, str]) -> Assumptions:
    """Finds the participant of each target that the user names."""
    found: dict[int, Outcome] = {}
    for target, word in assume.items():
        if word not in ("committed", "not-committed"):
            raise SpecError(f"--assume takes committed or not-committed, not {word!r}.")
        typed = to_stored(Action(target))["target"]
        numbers = {
            entry.participant
            for entry in live.record.entries
            if target == live.job.actions[entry.index].target or typed == entry.action["target"]
        }
        if not numbers:
            known = ", ".join(action.target for action in live.job.actions)
            raise SpecError(f"Job {live.job.id} has no target {scrub(target)}. It has: {known}.")
        found |= dict.fromkeys(numbers, Outcome(word))
    return found


def _last_staged_first(record: Record) -> list[tuple[int, list[ActionEntry]]]:
    """The order to abort in. One may have staged in what an earlier one made, like a namespace."""
    return sorted(record.pending().items(), reverse=True)


def _belongs_elsewhere(live: LiveJob) -> bool:
    """Only a machine that has the job's project can reach its targets and its `notify` URLs."""
    record = live.record
    is_ours = record.project_name == live.journal.home.project_name
    return not (is_ours or os.path.isdir(record.scope["folder"]))


def _claim_each(journal: Journal, job_ids: list[str]) -> Iterator[LiveJob]:
    """Locks the jobs one at a time, and skips those that another process holds."""
    for job_id in job_ids:
        with suppress(JobBusyError), journal.claim(job_id):
            if record := journal.find(job_id):
                live = LiveJob(record, journal)
                live.announce = None
                yield live


def _find_out(participant: Participant, assumed: Outcome | None) -> Error | None:
    """Record whether it has committed. Returns the reason if that cannot be known."""
    doubt: Error | None = None
    try:
        with naming_in_errors(participant.name):
            outcome = participant.destination.outcome()
    except Error as unreachable:
        outcome, doubt = Outcome.UNKNOWN, unreachable
    if outcome is Outcome.UNKNOWN and assumed:
        outcome, doubt = assumed, None
    elif outcome is Outcome.UNKNOWN and not doubt:
        target = shlex.quote(next(iter(participant.actions.values())).receipt.target)
        doubt = TargetError(
            f"{participant.name}: whether the commit went through cannot be known. Look at the "
            f"target, then resume with --assume {target}=committed or =not-committed."
        )
    participant.state.in_doubt = outcome in (Outcome.UNKNOWN, Outcome.PARTLY_COMMITTED)
    if outcome is Outcome.COMMITTED:
        participant.abort()
        participant.mark_committed()
    return doubt


def _give_up(participant: Participant) -> None:
    state, live = participant.state, participant.live
    if state.holds_rejects and not state.committed:
        try:
            participant.commit(again=True)
        except Error as error:
            live.note(str(error))
            if doubt := _find_out(participant, None):
                raise doubt from None
    if not state.committed:
        if state.in_doubt:
            live.note(f"{participant.name} has taken some of the rows, and keeps them.")
        participant.give_up_refused_rows()
        participant.abort()


def _redo(participant: Participant, doubt: Error | None) -> None:
    if doubt:
        raise doubt
    streamed = any(planned.dataset is NO_ROWS for planned in participant.actions.values())
    if streamed and not participant.state.in_doubt and not participant.live.job.undoes:
        raise CommitRefusedError(
            f"{INTERRUPTED} {participant.name} is as it was, and the source has changed or "
            "cannot be read again. Run the job again."
        )
    participant.commit(again=True)
