"""The reducer's `Outcome` for runs that all finished. docs/oracles.md gives the rule."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ..common.tensor_files import dtype_name, same_bytes
from ..judging.comparison import NO_ERRORS, Comparison, needs_sample, wrong_elements_text
from ..judging.floats import widen
from ..judging.jitter import Jitter
from ..judging.rounding import ALLOCATORS, Exact, Jittered, moved_input, tf32_ops
from .runs import NO_MODE, Run, Runner, Runs

# In order of precedence.
KINDS = {"inputs": "mutation", "outputs": "value", "gradients": "gradient"}
Place = tuple[str, int]  # A section of a run, and a position in it.
Symptom = dict[str, Any]


def first_unlike_property(
    reference: Run, subject: Run, i: int, *, layouts: bool, gradients: bool
) -> Any:
    """Of one output: the property's name and what each side has; or None."""

    def properties(run: Run) -> dict[str, Any]:
        output, (strides, aliased) = run.outputs[i], run.layouts[i]
        found: dict[str, Any] = {
            "dtype": (dtype_name(output.dtype),) * 2,
            "shape": (list(output.shape),) * 2,
        }
        if gradients and reference.requires_grad[i]:
            found["requires_grad"] = (run.requires_grad[i],) * 2
        if layouts and output.numel():
            found["storage"] = aliased, f"input {aliased[0]}" if aliased else "new memory"
            found["strides"] = [s for s, n in zip(strides, output.shape) if n > 1], strides
        return found

    for (name, want), got in zip(properties(reference).items(), properties(subject).values()):
        if want[0] != got[0]:
            return name, want[1], got[1]
    return None


def metadata_symptoms(
    reference: Run, subject: Run, *, layouts: bool, gradients: bool
) -> list[Symptom]:
    counts = len(reference.outputs), len(subject.outputs)
    found = [(0, ("count", *counts))] if counts[0] != counts[1] else []
    for i in range(min(counts)):
        if unlike := first_unlike_property(
            reference, subject, i, layouts=layouts, gradients=gradients
        ):
            found.append((i, unlike))
    symptoms: dict[str, Symptom] = {}
    for i, (name, want, got) in found:
        first = {
            "kind": "metadata",
            "signature": name,
            "message": f"the {name} of output {i}: {got} instead of {want}",
            "difference": {"position": i, "expected": str(want), "actual": str(got)},
            "wrong_positions": [],
        }
        symptoms.setdefault(name, first)["wrong_positions"].append(i)
    return list(symptoms.values())


class Judge:
    def __init__(self, runner: Runner, reference: Runs, subject: Runs, request: Any) -> None:
        self.runner, self.request = runner, request
        self.reference, self.subject = reference.kept, subject.kept
        first = self.reference[0]
        changed = {i for run in self.reference + self.subject for i in run.changed_inputs}
        places = [
            *(("outputs", i) for i in range(len(first.outputs))),
            *(("inputs", i) for i in sorted(changed) if not request["only_values"]),
            *(("gradients", i) for i in range(len(first.gradients))),
        ]
        self.tensors: dict[Place, Comparison] = {}
        self.caveat = ""  # What was used where the jittered runs fail.
        for place in places:
            expected, *runs = (self.part(run, place) for run in (first, *self.subject))
            if all(run is not None and run.shape == expected.shape for run in runs):
                tensor = Comparison(expected, runs, is_gradient=place[0] == "gradients")
                self.tensors[place] = tensor
                for again in self.reference[1:] if not tensor.matches else ():
                    tensor.allow_for_repeat(self.part(again, place))

    def part(self, run: Run, place: Place) -> Any:
        section, i = place
        if section == "inputs":
            return run.changed_inputs[i] if i in run.changed_inputs else self.runner.pristine(i)
        tensors = getattr(run, section)
        return tensors[i] if i < len(tensors) else None

    def has_suspects(self) -> bool:
        return any(tensor.has_suspects for tensor in self.tensors.values())

    def clear_rounding(self, function: Callable[..., Any], announce: Callable[[], None]) -> None:
        announce()
        mode = Exact()
        written = {i for section, i in self.tensors if section == "inputs"}
        exact = self.runner.run_wide(function, mode, written)
        # Some code does not run under a dispatch mode.
        exact = exact or self.runner.run_under(function, NO_MODE, widen)
        # Random numbers are drawn differently for each dtype.
        if exact and not self.request["is_random"]:
            for place, tensor in self.tensors.items():
                tensor.allow_for_exact(self.part(exact, place))
        number = 0
        while needs_sample(number, list(self.tensors.values())):
            announce()
            sample = self.runner.run_under(function, Jittered(number, mode.only_moves))
            is_rough = sample is None
            if is_rough:
                move = functools.partial(moved_input, Jitter(number))
                sample = self.runner.run_under(function, NO_MODE, move)
                used = "jittered inputs" if sample else "float64" if exact else "repeated runs"
                self.caveat = f" (its ops cannot be jittered, so rounding was judged by {used})"
            for place, tensor in self.tensors.items() if sample else ():
                tensor.allow_for_sample(sample and self.part(sample, place), is_rough=is_rough)
            number += 1

    def name_of(self, place: Place) -> str:
        section, i = place
        if section == "outputs":
            return "the output" if len(self.reference[0].outputs) == 1 else f"output {i}"
        if section == "inputs":
            return f"the memory of {self.request['arguments'][i]}"
        return f"the gradient of {self.request['arguments'][self.runner.leaves[i]]}"

    def symptom(self, kind: str, places: list[Place]) -> list[Symptom]:
        """What these tensors show, if any is wrong."""
        failing = {
            p: self.tensors[p].failing_runs() for p in places if self.tensors[p].has_suspects
        }
        if not failing:
            return []
        first = next(iter(failing))
        difference = self.tensors[first].describe(failing[first].index(True))
        runs = sum(run.count for run in self.subject)
        wrong = sum(run.count for run, *fails in zip(self.subject, *failing.values()) if any(fails))
        rate = f", in {wrong} of {runs} runs" if kind == "nondeterministic" else ""
        symptom = {
            "kind": kind,
            "message": wrong_elements_text(self.name_of(first), difference) + rate + self.caveat,
            "runs": runs,
            "failing_runs": wrong,
            "difference": {**difference, "section": first[0], "position": first[1]},
            "wrong_positions": [i for section, i in failing if section == first[0]],
        }
        return [symptom]

    def value_symptoms(self) -> list[Symptom]:
        varying = [place for place, tensor in self.tensors.items() if tensor.subject_varies()]
        return self.symptom("nondeterministic", varying) or [
            symptom
            for section, kind in KINDS.items()
            for symptom in self.symptom(kind, [p for p in self.tensors if p[0] == section])
        ]

    def noise_cause(self) -> str:
        unlike = [tensor for tensor in self.tensors.values() if not tensor.matches]
        ops = set(self.request["ops"])
        if any(tensor.reference_varies for tensor in unlike):
            if ops & ALLOCATORS:
                return (
                    "the model reads uninitialised memory, so eager differs from run to run as well"
                )
            return "eager differs from run to run by as much"
        if any(not (t.expected.is_floating_point() or t.expected.is_complex()) for t in unlike):
            return "a comparison, sort or conversion to integers magnifies rounding noise"
        if {"float16", "bfloat16"} & set(self.request["dtypes"]):
            return "rounding noise from half-precision intermediates"
        if self.request["device"].startswith("cuda") and ops & tf32_ops():
            return "rounding noise, with TF32 allowed"
        return "rounding noise, as from sums in another order"

    def outcome(self, function: Callable[..., Any], announce: Callable[[], None]) -> dict[str, Any]:
        """`announce` is called before each further run of `function`, the uncompiled one."""
        target, tensors = self.request["target"], self.tensors.values()
        has_tolerance = target["rtol"] is not None or target["atol"] is not None
        matches, is_loud = all(tensor.matches for tensor in tensors), self.has_suspects()
        if is_loud or (target["figures"] and (has_tolerance or not matches)):
            self.clear_rounding(function, announce)
        only_rounding = not self.has_suspects()
        for tensor in tensors if has_tolerance else ():
            tensor.impose_tolerance(target["rtol"] or 0, target["atol"] or 0)

        # Each device picks its own layouts.
        layouts = not target["reference_device"] and not self.request["only_values"]
        symptoms = metadata_symptoms(
            self.reference[0], self.subject[0], layouts=layouts, gradients=target["gradients"]
        )
        for symptom in self.value_symptoms():
            place = 0 if symptom["kind"] == "nondeterministic" else len(symptoms)
            symptoms.insert(place, {**symptom, "is_rounding": only_rounding})
        errors = [
            tensor.errors()
            for tensor in tensors
            if tensor.exact is not None or not same_bytes(tensor.runs[0], tensor.expected)
        ]
        return {
            "verdict": "mismatch" if symptoms else "match" if matches or has_tolerance else "noise",
            "symptoms": symptoms,
            "message": self.noise_cause() + self.caveat if only_rounding and not matches else "",
            "errors": max(errors, key=lambda entry: entry["difference"], default=NO_ERRORS),
            "is_loud": is_loud,
        }
