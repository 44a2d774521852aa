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
from .devices import on_cpu
from .imports import libraries_of
from .messages import Death, RunResult
from .recording import Recording
from .running.job import Job, Mode
from .running.runner import Run, Runner
from .scopes import Scopes


def obstacle(run: Run) -> RunResult | None:
    """What keeps a run from telling anything about the compiler."""
    if run.end.out_of_memory:
        return RunResult("invalid", "it takes too much memory")
    if run.first("fault"):
        return None
    if failure := run.first("error"):
        return RunResult("tool failure", failure["message"])
    if not run.first("began") and not run.notes.is_dir():
        return RunResult("invalid", "it removes its own folder")
    if not run.first("began"):
        return RunResult("tool failure", f"a candidate cannot be run: {run.last_words}")
    return None


def plain_obstacle(run: Run) -> RunResult | None:
    ended = run.first("ended")
    if found := obstacle(run):
        return found
    if not ended:
        reason = "it takes too long" if run.end.timed_out else f"it dies: {run.last_words}"
    elif "error" in ended:
        reason = f"with compilation off it raises {ended['error']['message']}"
    else:
        reason = "" if run.first("started") else "it calls no compiled code"
    return RunResult("invalid", reason, run.refusals) if reason else None


def mismatch(fault: dict[str, Any], lines: Sequence[int] = ()) -> RunResult:
    return RunResult("mismatch", fault=Fault(**fault), lines=list(lines))


def seen_by_watch(run: Run) -> dict[str, Any] | None:
    """The exception that ends the run, with its stage, if compiled code has raised it."""
    wanted = run.first("ended").get("error", {}).get("raised")
    raised = (event["fault"] for event in run.events if wanted and event["event"] == "raised")
    return next(
        (x for x in raised if all(x["raised"][k] == wanted[k] for k in ("type", "text"))), None
    )


def failure_of(run: Run) -> RunResult:
    ended = run.first("ended")
    if found := run.first("fault"):
        return mismatch(found["fault"], found["lines"])
    if "error" in ended:
        return mismatch(seen_by_watch(run) or ended["error"], ended["lines"])
    if ended:
        return RunResult("match")
    # A process whose GPU no longer answers is ended by the watch, or aborts as it frees a tensor.
    raised = [event["fault"] for event in run.events if event["event"] == "raised"]
    if raised and (run.end.status or run.first("lost gpu")):
        return mismatch(raised[-1])
    return RunResult("mismatch", death=Death(*run.end[:3]))


def lost_exception(run: Run, plain: Run) -> RunResult | None:
    """Only the program's own backend may lose one, so the program check would not see it."""
    raised = {x["fault"]["raised"]["type"] for x in plain.events if x["event"] == "raised"}
    for event in run.events:
        if event["event"] == "skipped" and (name := event["eager_raises"]) in raised:
            message = f"uncompiled it raises {name}, and compiled it does not"
            lines = [event["place"]["line"]]
            return RunResult("mismatch", fault=Fault("state", name, message), lines=lines)
    return None


def ended_while_judged(run: Run) -> bool:
    statuses = [json.loads(file.read_text()) for file in run.notes.glob("*.status")]
    is_judged = any(status["activity"] == "judging" for status in statuses)
    return is_judged and not any(map(run.first, ("ended", "fault", "error")))


@dataclasses.dataclass
class Oracle:
    runner: Runner

    def libraries(self, text: str) -> list[str]:
        return libraries_of(Scopes(ast.parse(text)))

    def program_check(self, text: str, run: Run, reference: str, plain: Run | None) -> RunResult:
        """For a run in which the graph check has found nothing. `plain` is that of `reference`."""
        answer = failure_of(run)
        uses_dynamo = any(event.get("by_dynamo") for event in run.events)
        if run.first("fault") or not run.first("ended") or not uses_dynamo or seen_by_watch(run):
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
        return RunResult("mismatch", fault=finding.fault, lines=finding.lines)

    def runs_on_cpu(self, text: str) -> bool | None:
        """With compilation off. None if it names no GPU, or takes long."""
        if not (moved := on_cpu(text)):
            return None
        with self.runner.run(Job(Mode.PLAIN, moved, hides_gpus=True), self.libraries(text)) as run:
            return plain_obstacle(run) is None if run.first("ended") else None

    def check(self, text: str, *, checks_itself: bool) -> RunResult:
        """An invalid candidate costs no compile."""
        is_marked = bool(observations(ast.parse(text)))
        libraries = self.libraries(text)
        with self.runner.run(Job(Mode.PLAIN, text), libraries) as plain:
            if refusal := plain_obstacle(plain):
                return refusal
            if is_marked and not plain.first("ended")["marked"]:
                return RunResult("invalid", "it no longer makes the value that differs")
            expected = str(plain.notes / "observations.pt") if is_marked else ""
            job = Job(Mode.WATCHED, text, expected, goes_on=is_marked or checks_itself)
            with self.runner.run(job, libraries) as run:
                ended, is_in_doubt = run.first("ended"), ended_while_judged(run)
                shows = "" in ended.get("differences", {}) if is_marked else ended.get("is_check")
                answer = obstacle(run) or failure_of(run)
                if not obstacle(run) and (shows or not job.goes_on):
                    answer = lost_exception(run, plain) or self.program_check(
                        text, run, text, plain
                    )
        if is_in_doubt and answer.verdict == "mismatch":
            # Spoiled memory can end the process in our own code, but so can a second run of it.
            with self.runner.run(Job(Mode.AS_IT_IS, text), libraries) as unwatched:
                answer = obstacle(unwatched) or failure_of(unwatched)
        is_ending = "error" in ended and answer.fault == Fault(**ended["error"])
        if job.goes_on and not shows and answer.fault and not is_ending:
            answer = RunResult("match")
        elif checks_itself and shows and is_ending:  # Only its own check has looked at that value.
            answer.fault = Fault("state", "", ended["error"]["message"])
        answer.plain_seconds, answer.memory = plain.end.seconds, run.end.most_memory
        return answer

    def ended(self, job: Job) -> dict[str, Any]:
        with self.runner.run(job, self.libraries(job.text)) as run:
            found = obstacle(run)
            return run.first("ended") or {"problem": found.message if found else run.last_words}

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
