"""The reducer's `Outcome` for runs that all finished."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, Callable

from torch import Tensor

from ..judging.fault import users_tolerance
from ..judging.judge import Circumstances, Judge
from ..judging.references import NO_MODE, Change, Replays
from ..judging.results import (
    Key,
    Results,
    Section,
    gradient_key,
    memory_key,
    output_key,
    with_aspects,
)
from .check_request import CheckRequest
from .runs import Run, Runner, Runs


class Candidate(Replays):
    """`announce` is called before each further run of the uncompiled function."""

    def __init__(
        self,
        runner: Runner,
        function: Callable[..., Any],
        runs: tuple[Runs, Runs],
        request: CheckRequest,
        announce: Callable[[], None],
    ) -> None:
        super().__init__()
        self.runner, self.function, self.announce = runner, function, announce
        self.reference, self.subject = (side.kept for side in runs)
        self.request, self.target = request, request["target"]
        self.outside = "python" if self.target["reference_python"] else ""
        self.outside = "float64" if self.target["reference_dtype"] else self.outside
        self.subject_is_cuda = request["device"].startswith("cuda")
        self.draws = request["is_random"]
        self.written = {i for run in self.reference + self.subject for i in run.changed_inputs}

    def results_of(self, run: Run) -> Results:
        names, count = self.request["arguments"], len(self.reference[0].outputs)
        ignored = set() if self.target["gradients"] else {"requires_grad"}
        # Each device picks its own layouts.
        if self.target["reference_device"] or self.outside or self.request["only_values"]:
            ignored |= {"storage", "strides"}
        results: Results = {Key(Section.RESULT, "the outputs", 0, "count"): len(run.outputs)}
        for i in range(min(len(each.outputs) for each in (run, self.reference[0], *self.subject))):
            aspects = {name: x for name, x in run.aspects[i].items() if name not in ignored}
            results |= with_aspects(output_key(i, count), run.outputs[i], aspects)
        for i, memory in run.changed_inputs.items() if not self.request["only_values"] else ():
            results[memory_key(i, names[i])] = memory
        # A run has no gradients if one of its outputs has lost its own, which is then the fault.
        for i, gradient in enumerate(run.gradients if self.subject[0].gradients else ()):
            results[gradient_key(i, names[self.runner.leaves[i]])] = gradient
        return results

    def before(self, key: Key) -> Tensor:
        return self.runner.pristine(key.position)

    def attempt(self, mode: Any = NO_MODE, change: Change | None = None) -> Results:
        self.announce()
        run = self.runner.run_under(self.function, mode, change, self.written)
        return self.results_of(run) if run else {}

    def repeats(self) -> Iterator[Results]:
        return map(self.results_of, (self.subject if self.outside else self.reference)[1:])

    def outcome(self) -> dict[str, Any]:
        tolerance = users_tolerance(self.target["rtol"], self.target["atol"])
        judge = Judge.between(
            self.results_of(self.reference[0]),
            [self.results_of(run) for run in self.subject],
            self.outside,
            counts=[run.count for run in self.subject],
            before=self.before,
            tolerance=tolerance,
        )
        is_half = not {"float16", "bfloat16"}.isdisjoint(self.request["dtypes"])
        circumstances = Circumstances(self.request["ops"], is_half)
        judgement = judge.judge(self, circumstances, wants_figures=self.target["figures"])
        is_noise = judgement.exceeds_default and not tolerance
        return {
            "verdict": "mismatch" if judgement.faults else "noise" if is_noise else "match",
            "symptoms": [dataclasses.asdict(fault) for fault in judgement.faults],
            "message": judgement.noise,
            "errors": judgement.errors,
            "scalar_errors": judgement.scalar_errors,
            "is_loud": judgement.exceeds_default,
        }
