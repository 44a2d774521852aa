"""Whether a candidate is valid, and how it then fails. The reducer says if that is the fault."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from ..judging.fault import Fault, users_tolerance
from ..reruns.comparison import check_program
from ..reruns.conditions import Backend, Conditions
from ..reruns.trace import Flag, Trace
from .compiling import observations
from .imports import libraries_of
from .recording import Recording
from .running.job import Job, Mode
from .running.runner import Run, Runner
from .scopes import Scopes

Answer = dict[str, Any]


def invalid(reason: str, refusals: Sequence[str] = ()) -> Answer:
    return {"verdict": "invalid", "message": reason, "refusals": refusals}


def obstacle(run: Run) -> Answer | None:
    """What keeps a run from telling anything about the compiler."""
    if run.end.out_of_memory:
        return invalid("it takes too much memory")
    if run.first("fault"):
        return None
    if failure := run.first("error"):
        return {"verdict": "tool failure", "message": failure["message"]}
    if not run.first("began") and not run.notes.is_dir():
        return invalid("it removes its own folder")
    if not run.first("began"):
        return {
            "verdict": "tool failure",
            "message": f"a candidate cannot be run: {run.last_words}",
        }
    return None


def plain_obstacle(run: Run) -> Answer | None:
    ended = run.first("ended")
    if found := obstacle(run):
        return found
    if not ended:
        reason = "it takes too long" if run.end.timed_out else f"it dies: {run.last_words}"
        return invalid(reason, run.refusals)
    if "error" in ended:
        return invalid(f"with compilation off it raises {ended['error']['message']}", run.refusals)
    return None if run.first("started") else invalid("it calls no compiled code", run.refusals)


def failure_of(run: Run) -> Answer:
    ended = run.first("ended")
    if found := run.first("fault"):
        return {"verdict": "mismatch", "fault": found["fault"], "lines": found["lines"]}
    raised = [event["fault"] for event in run.events if event["event"] == "raised"]
    if "error" in ended:
        # The watch knows the stage at which it was raised.
        seen = (fault for fault in raised if fault["message"] == ended["error"]["message"])
        return {"verdict": "mismatch", "fault": next(seen, ended["error"]), "lines": ended["lines"]}
    if ended:
        return {"verdict": "match"}
    # The watch ends a process whose GPU no longer answers.
    if raised and run.end.status:
        return {"verdict": "mismatch", "fault": raised[-1]}
    return {"verdict": "mismatch", "death": run.end._asdict()}


def ended_while_judged(run: Run) -> bool:
    statuses = [json.loads(file.read_text()) for file in run.notes.glob("*.status")]
    is_judged = any(status["activity"] == "judging" for status in statuses)
    return is_judged and not any(map(run.first, ("ended", "fault", "error")))


@dataclasses.dataclass
class Oracle:
    runner: Runner

    def libraries(self, text: str) -> list[str]:
        return libraries_of(Scopes(ast.parse(text)))

    def program_check(self, text: str, run: Run, reference: str, plain: Run | None) -> Answer:
        """For a run in which the graph check has found nothing. `plain` is that of `reference`."""
        answer = failure_of(run)
        error = run.first("ended").get("error")
        raised = [event["fault"]["message"] for event in run.events if event["event"] == "raised"]
        uses_dynamo = any(event.get("by_dynamo") for event in run.events)
        if run.first("fault") or not run.first("ended") or not uses_dynamo:
            return answer
        if error and error["message"] in raised:
            return answer
        with contextlib.ExitStack() as stack:
            runs = {repr(Conditions(compiles=False)): plain} if plain else {}

            def rerun(conditions: Conditions) -> Trace:
                is_same = (
                    conditions.backend is Backend.EXACT and Flag.OWN_ROUNDING not in run.trace.flags
                )
                is_same |= conditions.backend is Backend.OWN
                if conditions.compiles and is_same and not conditions.reseeds:
                    return run.trace
                if (key := repr(conditions)) not in runs:
                    own = text if conditions.compiles else reference
                    job = Job(Mode.RERUN, own, conditions=dataclasses.asdict(conditions))
                    runs[key] = stack.enter_context(self.runner.run(job, self.libraries(own)))
                return runs[key].trace

            setting = self.runner.setting
            finding = check_program(
                rerun,
                users_tolerance(setting.rtol, setting.atol),
                says_compiling=False,
                reuses_outputs=bool(run.first("reuses outputs")),
            )
        if finding.fault is None:
            return answer
        return {"verdict": "mismatch", "fault": vars(finding.fault), "lines": finding.lines}

    def check(self, text: str, *, checks_itself: bool) -> Answer:
        """An invalid candidate costs no compile."""
        is_marked = bool(observations(ast.parse(text)))
        libraries = self.libraries(text)
        with self.runner.run(Job(Mode.PLAIN, text), libraries) as plain:
            if refusal := plain_obstacle(plain):
                return refusal
            if is_marked and not plain.first("ended")["marked"]:
                return invalid("it no longer makes the value that differs")
            expected = str(plain.notes / "observations.pt") if is_marked else ""
            job = Job(Mode.WATCHED, text, expected, goes_on=is_marked or checks_itself)
            with self.runner.run(job, libraries) as run:
                ended, is_in_doubt = run.first("ended"), ended_while_judged(run)
                shows = "" in ended.get("differences", {}) if is_marked else ended.get("is_check")
                answer = obstacle(run) or failure_of(run)
                if not obstacle(run) and (shows or not job.goes_on):
                    answer = self.program_check(text, run, text, plain)
        if is_in_doubt and answer["verdict"] == "mismatch":
            # Spoiled memory can end the process in our own code, but so can a second run of it.
            with self.runner.run(Job(Mode.AS_IT_IS, text), libraries) as unwatched:
                answer = obstacle(unwatched) or failure_of(unwatched)
        is_ending = "error" in ended and answer.get("fault") == ended["error"]
        if job.goes_on and not shows and "fault" in answer and not is_ending:
            answer = {"verdict": "match"}
        elif checks_itself and shows and is_ending:  # Only its own check has looked at that value.
            answer["fault"] = vars(Fault("state", "", ended["error"]["message"]))
        cost = {"plain_seconds": plain.end.seconds, "memory": run.end.most_memory}
        return {**answer, **cost}

    def verify(self, text: str, *, has_users_files: bool) -> Answer:
        """As its reader will run it: unwatched, in a new interpreter."""
        job = Job(Mode.AS_IT_IS, text, in_new_interpreter=True, has_users_files=has_users_files)
        with self.runner.run(job, self.libraries(text)) as run:
            answer = obstacle(run) or failure_of(run)
            return {**answer, "is_check": run.first("ended").get("is_check", False)}

    def ended(self, job: Job) -> Answer:
        with self.runner.run(job, self.libraries(job.text)) as run:
            problem = obstacle(run) or {"message": run.last_words}
            return run.first("ended") or {"problem": problem["message"]}

    def record(self, text: str) -> Recording:
        """Empty if the probes break the program."""
        ended = self.ended(Job(Mode.RECORDED, text))
        is_whole = "recording" in ended and "error" not in ended
        return Recording.from_json(ended["recording"]) if is_whole else Recording()

    def differences(self, text: str) -> dict[str, bool]:
        """Of all that a program with surveys observes."""
        libraries = self.libraries(text)
        with self.runner.run(Job(Mode.PLAIN, text), libraries) as plain:
            if plain_obstacle(plain):
                return {}
            job = Job(Mode.AS_IT_IS, text, str(plain.notes / "observations.pt"))
            with self.runner.run(job, libraries) as run:
                return dict(run.first("ended").get("differences", {}))
