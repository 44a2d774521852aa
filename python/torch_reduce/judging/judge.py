"""The one judge: which differences between two runs neither rounding nor chance explains.

docs/oracles.md gives the rule.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Callable

import torch
from torch import Tensor

from ..common.tensor_files import dtype_name
from .comparison import FEW_SAMPLES, NO_ERRORS, Comparison, needs_sample, wrong_elements_text
from .fault import Fault, Kind, UsersTolerance, in_short
from .gaps import LOUD, KnownNoise, Sides, gaps_between
from .references import Outside, References
from .results import Key, Results, Section, form_of, parts_among, parts_of
from .rounding import ALLOCATORS, tf32_ops
from .tolerance import RELATIVE_TOLERANCES

# An element takes up to 30 bytes while it is judged, so large results take turns, about this many.
TURNS, LEAST_ELEMENTS_IN_A_TURN = 8, 1 << 26
# For more elements, float64 is the last resort, since it takes several times the memory.
MOST_ELEMENTS_FOR_EARLY_FLOAT64 = 1 << 23
MISSING = "missing"
KINDS: dict[Section, Kind] = {
    Section.MEMORY: "mutation",
    Section.RESULT: "value",
    Section.STATE: "state",
    Section.GRADIENT: "gradient",
}
SECTION_NAMES = {Section.MEMORY: "inputs", Section.GRADIENT: "gradients"}


@dataclass
class Circumstances:
    """What is known of the code, to say where its noise comes from."""

    ops: Collection[str] | None = None
    has_half_precision: bool = False


@dataclass
class Judgement:
    faults: list[Fault] = field(default_factory=list)  # All that hold, in order of precedence.
    noise: str = ""  # The cause, if rounding explains a difference beyond the default tolerance.
    errors: dict[str, Any] = field(default_factory=NO_ERRORS.copy)
    scalar_errors: dict[str, Any] | None = None  # Of a result such as a loss, against float64.
    exceeds_default: bool = False  # Some element is beyond the default tolerance.
    is_loud: bool = False  # The noise is a large share of a result.

    @property
    def fault(self) -> Fault | None:
        return self.faults[0] if self.faults else None


def unlike_aspect(key: Key, expected: Any, actual: Any) -> tuple[str, Any, Any]:
    """Its name, which is empty for a value as a whole, and what each side has."""
    if not isinstance(expected, Tensor) or not isinstance(actual, Tensor):
        return key.aspect, form_of(expected), form_of(actual)
    if expected.dtype != actual.dtype:
        return "dtype", dtype_name(expected.dtype), dtype_name(actual.dtype)
    if form_of(expected) != form_of(actual):
        return "shape", list(expected.shape), list(actual.shape)
    want, got = ({k: form_of(y) for k, y in parts_of(x).items()} for x in (expected, actual))
    return "inner tensors", want, got


def take_turn(waiting: list[Key], counts: dict[Key, int]) -> list[Key]:
    """Removes from the front as many as may be judged at once."""
    room = max(sum(counts.values()) // TURNS, LEAST_ELEMENTS_IN_A_TURN)
    turn: list[Key] = []
    while waiting and (not turn or counts[waiting[0]] <= room):
        room -= counts[waiting[0]]
        turn.append(waiting.pop(0))
    return sorted(turn)


def noise_cause(comparisons: list[Comparison], circumstances: Circumstances) -> str:
    dtypes = {tensor.expected.dtype for tensor in comparisons}
    ops = {"mm"} if circumstances.ops is None else set(circumstances.ops)
    if any(tensor.reference_varies for tensor in comparisons):
        if ops & ALLOCATORS:
            return "the model reads uninitialised memory, so eager differs from run to run as well"
        return "eager differs from run to run by as much"
    if not dtypes <= set(RELATIVE_TOLERANCES):
        return "a comparison, sort or conversion to integers magnifies rounding noise"
    if circumstances.has_half_precision or dtypes & {torch.float16, torch.bfloat16}:
        return "rounding noise from half-precision intermediates"
    if ops & tf32_ops() and any(tensor.expected.is_cuda for tensor in comparisons):
        return "rounding noise, with TF32 allowed"
    return "rounding noise, as from sums in another order"


def errors_of_scalar(comparisons: dict[Key, Comparison]) -> dict[str, Any] | None:
    for key, tensor in comparisons.items():
        is_scalar = tensor.expected.numel() == 1 and tensor.expected.is_floating_point()
        if key.section is Section.RESULT and is_scalar and tensor.exact is not None:
            return tensor.errors()
    return None


def narrowed(wide: Any, like: Any) -> Any:
    is_wide = isinstance(wide, Tensor) and wide.dtype in (torch.float64, torch.complex128)
    return wide.to(like.dtype) if is_wide and isinstance(like, Tensor) else wide


class Judge:
    is_mirrored = False  # `expected` is then what the code under test has given.

    def __init__(
        self,
        expected: Results,
        runs: Sequence[Results],
        *,
        counts: Sequence[int] = (1,),
        before: Callable[[Key], Tensor | None] = lambda _: None,
        tolerance: UsersTolerance | None = None,
        known_noise: KnownNoise | None = None,
    ) -> None:
        """`counts` says how often each of the runs came out. `before` gives an input's memory as
        it was at first, which a run may leave out if it is unchanged.
        """
        self.expected, self.runs, self.counts, self.before = expected, runs, counts, before
        self.tolerance, self.known_noise = tolerance, known_noise or KnownNoise()
        self.unequal: list[Key] = []  # In more than the elements of a tensor.
        self.tensors: dict[Key, list[Tensor]] = {}  # Each part, as expected and in each run.
        for key in dict.fromkeys(key for results in (expected, *runs) for key in results):
            self.compare_forms(key, [self.value(results, key) for results in (expected, *runs)])
        self.befores = {
            key: part
            for whole in {key.whole for key in self.tensors if key.section is Section.MEMORY}
            for key, part in parts_among({whole: before(whole)}, self.tensors)
            if form_of(part) == form_of(self.tensors[key][0])
        }
        self.gaps = {}
        for run in reversed(range(1, len(runs) + 1)):
            self.gaps.update(
                gaps_between({k: self.sides(k, x[run]) for k, x in self.tensors.items()})
            )
        self.doubtful = {
            key for key, gap in self.gaps.items() if not self.known_noise.covers(key, gap)
        }

    @classmethod
    def between(
        cls, reference: Results, runs: Sequence[Results], outside: Outside, **options: Any
    ) -> Judge:
        """Noise is measured around one side, which for an outside reference must be the other."""
        if not outside:
            return cls(reference, runs, **options)
        if outside == "float64":
            reference = {key: narrowed(x, runs[0].get(key)) for key, x in reference.items()}
        judge = cls(runs[0], [reference], **{**options, "counts": (1,)})
        judge.is_mirrored = True
        return judge

    def value(self, results: Results, key: Key) -> Any:
        if key in results:
            return results[key]
        before = self.before(key) if key.section is Section.MEMORY else None
        return MISSING if before is None else before

    def sides(self, key: Key, actual: Tensor) -> Sides:
        return Sides(self.tensors[key][0], actual, self.befores.get(key))

    def compare_forms(self, key: Key, values: list[Any]) -> None:
        want, got = values[:2]
        if key.aspect:
            # An output may gain a gradient, since compiled code has one node for all of them.
            counts = key in self.expected and key in self.runs[0]
            if counts and want != got and (key.aspect != "requires_grad" or want):
                self.unequal.append(key)
        elif not all(isinstance(value, Tensor) for value in values):
            self.unequal += [key] * (form_of(want) != form_of(got))
        else:
            parts = [parts_of(value) for value in values]
            shapes = [{path: x.shape for path, x in each.items()} for each in parts]
            if form_of(want) != form_of(got) or shapes[0] != shapes[1]:
                self.unequal.append(key)
            for path in parts[0] if all(each == shapes[0] for each in shapes) else ():
                self.tensors[key._replace(part=path)] = [each[path] for each in parts]

    def comparison(self, key: Key) -> Comparison:
        want, *runs = self.tensors[key]
        is_gradient = key.section is Section.GRADIENT
        return Comparison(want, runs, is_gradient=is_gradient, before=self.befores.get(key))

    def is_beyond_tolerance(self, tensor: Comparison) -> bool:
        return bool(tensor.beyond(*self.tolerance)) if self.tolerance else tensor.has_suspects

    @property
    def agree(self) -> bool:
        """Whether the sides need no reference to be cleared."""
        comparisons = map(self.comparison, self.doubtful)
        return not self.unequal and not any(map(self.is_beyond_tolerance, comparisons))

    def judge(
        self,
        references: References,
        circumstances: Circumstances | None = None,
        *,
        wants_figures: bool = False,
    ) -> Judgement:
        """With `wants_figures`, errors against float64 are given whatever they cost."""
        judgement = Judgement()
        waiting = sorted(self.doubtful, key=lambda key: (key.section, -self.gaps[key].overall))
        counts = {key: self.tensors[key][0].numel() for key in waiting}
        # A rank that is done takes empty turns for as long as another goes on.
        has_more = references.together(bool(waiting or self.unequal))
        while has_more:
            comparisons = {key: self.comparison(key) for key in take_turn(waiting, counts)}
            unlike = [tensor for tensor in comparisons.values() if not tensor.matches]
            judgement.exceeds_default |= bool(unlike)
            is_asked = wants_figures and bool(comparisons if self.tolerance else unlike)
            is_in_doubt = any(map(self.is_beyond_tolerance, comparisons.values()))
            if references.together(is_asked or is_in_doubt or bool(self.unequal)):
                self.explain(comparisons, references, wants_figures=wants_figures)
            is_rounding = not any(tensor.has_suspects for tensor in comparisons.values())
            if is_rounding and unlike and not judgement.noise:
                cause = noise_cause(unlike, circumstances or Circumstances())
                judgement.noise = cause + references.caveat
            errors = [judgement.errors, *(tensor.errors() for tensor in comparisons.values())]
            judgement.errors = max(errors, key=lambda entry: entry["difference"])
            judgement.scalar_errors = judgement.scalar_errors or errors_of_scalar(comparisons)
            for tensor in comparisons.values() if self.tolerance else ():
                tensor.impose_tolerance(*self.tolerance)  # type: ignore[misc]
            self.doubtful -= comparisons.keys()
            judgement.faults = judgement.faults or self.faults(
                comparisons, references.caveat, is_rounding=is_rounding
            )
            waiting = [key for key in waiting if key in self.doubtful and not judgement.faults]
            has_more = references.together(bool(waiting))
        for key in counts if not judgement.faults and not self.tolerance else ():
            self.known_noise.add(key, self.gaps[key])
            judgement.is_loud |= key.section is Section.RESULT and self.gaps[key].overall > LOUD
        judgement.is_loud &= bool(judgement.noise)
        return judgement

    def explain(
        self, comparisons: dict[Key, Comparison], references: References, *, wants_figures: bool
    ) -> None:
        def allow(results: Results, how: Callable[[Comparison, Tensor], None]) -> None:
            for key, part in parts_among(results, comparisons):
                how(comparisons[key], part)

        def allow_for_exact() -> None:
            allow(references.exact({key.whole for key in comparisons}), Comparison.allow_for_exact)

        def needs_more(number: int) -> bool:
            may_be_chance = any(not key.aspect for key in self.unequal) and number < FEW_SAMPLES
            is_open = may_be_chance or needs_sample(number, tensors)
            return number < references.most_samples and references.together(is_open)

        tensors = list(comparisons.values())
        for again in references.repeats():
            self.excuse_what_varies(again)
            allow(again, Comparison.allow_for_repeat)
            del again
        elements = sum(self.tensors[key][0].numel() for key in self.gaps)
        is_small = elements <= MOST_ELEMENTS_FOR_EARLY_FLOAT64
        if is_early := references.together(bool(tensors) and (wants_figures or is_small)):
            allow_for_exact()
        number = 0
        while needs_more(number):
            sample, is_rough = references.sample(number)
            self.excuse_what_varies(sample, aspects=is_rough)
            allow(sample, functools.partial(Comparison.allow_for_sample, is_rough=is_rough))
            self.learn_from_sample(sample if number == 0 and not self.tolerance else {})
            del sample
            number += 1
        if not is_early and references.together(any(x.has_suspects for x in tensors)):
            allow_for_exact()

    def excuse_what_varies(self, other: Results, *, aspects: bool = True) -> None:
        """What uncompiled code does not repeat is no reference."""
        self.unequal = [
            key
            for key in self.unequal
            if not other
            or (key.aspect and (not aspects or key not in other))
            or form_of(self.value(other, key)) == form_of(self.value(self.expected, key))
        ]

    def learn_from_sample(self, sample: Results) -> None:
        pairs = {
            key: self.sides(key, part)
            for key, part in parts_among(sample, self.gaps)
            if form_of(part) == form_of(self.tensors[key][0])
        }
        for key, gap in gaps_between(pairs).items():
            self.known_noise.add(key, gap)
            # Its own turn would allow as much in every element.
            if key.section is Section.GRADIENT and self.gaps[key].peak <= gap.peak < math.inf:
                self.doubtful.discard(key)

    def faults(
        self, comparisons: dict[Key, Comparison], caveat: str, *, is_rounding: bool
    ) -> list[Fault]:
        wrong = {key: tensor for key, tensor in comparisons.items() if tensor.has_suspects}
        varying = {key: tensor for key, tensor in wrong.items() if tensor.subject_varies()}
        groups = [varying] if varying else []
        for section in Section if not varying else ():
            groups.append({key: x for key, x in wrong.items() if key.section is section})
        values = [
            self.fault_in_values(group, caveat, is_rounding=is_rounding, varies=bool(varying))
            for group in groups
            if group
        ]
        forms = self.faults_in_forms()
        layouts = [fault for fault in forms if fault.kind == "metadata"]
        others = [fault for fault in forms if fault.kind != "metadata"]
        order = list(KINDS.values())
        if varying:
            return values + forms
        return layouts + sorted(values + others, key=lambda fault: order.index(fault.kind))

    def fault_in_values(
        self, wrong: dict[Key, Comparison], caveat: str, *, is_rounding: bool, varies: bool
    ) -> Fault:
        failing = [tensor.failing_runs() for tensor in wrong.values()]
        key, tensor = next(iter(wrong.items()))
        difference = tensor.describe(failing[0].index(True))
        if self.is_mirrored:
            difference |= {"expected": difference["actual"], "actual": difference["expected"]}
            difference["has_nan"] |= bool(self.tensors[key][1].isnan().any())
        runs = sum(self.counts)
        failures = sum(count for count, *fails in zip(self.counts, *failing) if any(fails))
        rate = f", in {failures} of {runs} runs" if varies else ""
        section = SECTION_NAMES.get(key.section, "outputs")
        return Fault(
            "nondeterministic" if varies else KINDS[key.section],
            "",
            wrong_elements_text(key.name + key.part, difference) + rate + caveat,
            key.name,
            {**difference, "section": section, "position": key.position},
            is_rounding,
            wrong_positions=[each.position for each in wrong if each.section is key.section],
            runs=runs,
            failing_runs=failures,
        )

    def faults_in_forms(self) -> list[Fault]:
        """One for each aspect. A value counts for the first in which it differs."""
        faults: dict[tuple[str, str], Fault] = {}
        seen = set()
        for key in self.unequal:
            if (whole := key._replace(aspect="")) in seen:
                continue
            seen.add(whole)
            sides = (self.value(results, key) for results in (self.expected, self.runs[0]))
            aspect, want, got = unlike_aspect(key, *sides)
            want, got = (got, want) if self.is_mirrored else (want, got)
            message = f"{key.name} is {in_short(got)} instead of {in_short(want)}"
            fault = Fault(KINDS[key.section], "", message, key.name)
            if aspect:
                message = f"the {aspect} of {key.name}: {got} instead of {want}"
                difference = {"position": key.position, "expected": str(want), "actual": str(got)}
                fault = Fault("metadata", aspect, message, key.name, difference)
            faults.setdefault((fault.kind, aspect), fault).wrong_positions.append(key.position)
        return list(faults.values())
