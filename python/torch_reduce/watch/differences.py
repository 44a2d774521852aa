"""Finds the first difference between two runs that neither rounding nor chance explains."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Collection, Container, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Callable, Protocol

import torch
from torch import Tensor

from ..common.tensor_files import dtype_name, same_bytes
from ..judging.comparison import (
    FEW_SAMPLES,
    Comparison,
    blocks,
    finite,
    needs_sample,
    wrong_elements_text,
)
from ..judging.rounding import tf32_ops
from ..judging.tolerance import RELATIVE_TOLERANCES, Tolerance
from .effects import MISSING, Effects, Key, Section, in_parts
from .journal import Fault

# A later gap needs no second look within this many times what rounding was seen to do.
LEEWAY = 2
# Noise of this share of the signal can hide a fault.
LOUD = 0.1
# An element takes up to 30 bytes while it is judged, so large results take turns, about this many.
TURNS, LEAST_ELEMENTS_IN_A_TURN = 8, 1 << 26
HALF_PRECISION = "rounding noise from half-precision intermediates"
KINDS = {
    Section.MEMORY: "mutation",
    Section.RESULT: "value",
    Section.STATE: "value",
    Section.GRADIENT: "gradient",
}


class Variant(enum.Enum):
    """The ways in which the plain code is run again."""

    REPEAT, AS_IF_COMPILING, JITTERED, OTHER_DRAWS = range(4)


class References(Protocol):
    def run(self, variant: Variant, number: int = 0) -> tuple[Effects, bool]:
        """Empty if it cannot run. With whether only the inputs were changed, and not each op."""

    def run_exactly(self, needed: Container[Key]) -> Effects:
        """In fp64. It may leave out what is not `needed`."""

    def together(self, wish: bool) -> bool:
        """Ranks whose call communicates must run it equally often."""


def peak_and_norm(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Overwrites them. Squares that are not scaled first overflow or vanish in float32."""
    peak = sizes.max()
    return peak, finite(sizes.div_(peak)).norm().clamp_min(1) * peak


def gap_figures(expected: Tensor, actual: Tensor, relative: float) -> Tensor:
    dtype = torch.promote_types(expected.dtype, torch.float32)
    want, got = expected.to(dtype), actual.to(expected.device, dtype)
    apart, size = (want - got).abs(), want.abs()
    if not math.isfinite(apart.sum()):
        same = (want == got) | (want.isnan() & got.isnan())
        apart, size = apart.nan_to_num(math.inf, math.inf).masked_fill(same, 0), finite(size)
    excess = apart.sub(size, alpha=relative)
    return torch.stack([*peak_and_norm(apart), *peak_and_norm(size), excess.max()])


@dataclass
class Gap:
    """Relative to the expected tensor: by the largest elements, and by all."""

    peak: float = 0
    overall: float = 0
    matches: bool = True
    magnitude: int = 0  # The power of four that the expected tensor's largest element is near.

    @classmethod
    def between(cls, expected: Tensor, actual: Tensor) -> Gap:
        if same_bytes(expected, actual):
            return cls()
        if expected.dtype not in RELATIVE_TOLERANCES:
            return cls(math.inf, math.inf, matches=False)
        expected, actual = expected.reshape(-1), actual.reshape(-1)
        tolerance = Tolerance(expected)
        pairs = blocks(expected, actual)
        rows = torch.stack([gap_figures(a, b, tolerance.relative) for a, b in pairs]).tolist()
        peaks, norms, peak_sizes, norm_sizes, excesses = zip(*rows)
        peak, peak_size, excess = max(peaks), max(peak_sizes), max(excesses)
        norm, norm_size = math.hypot(*norms), math.hypot(*norm_sizes)
        tiny = torch.finfo(torch.float64).tiny
        return cls(
            peak / (peak_size + tiny),
            norm / (norm_size + tiny),
            excess <= tolerance.absolute and tolerance.bias(actual) <= tolerance.least_bias,
            math.frexp(peak_size)[1] // 2,
        )


class KnownNoise:
    """The gaps that rounding explained in earlier calls of the same graphs, at a like magnitude."""

    def __init__(self, table: dict[Any, tuple[float, float]], graphs: Hashable) -> None:
        self.table, self.graphs = table, graphs

    def covers(self, key: Key, gap: Gap) -> bool:
        peak, overall = self.table.get((self.graphs, key, gap.magnitude), (-1, -1))
        return gap.peak <= peak and gap.overall <= overall

    def add(self, key: Key, gap: Gap) -> None:
        # A result that is mostly rounding owes that to its input. A gradient can be so at every
        # step, as that of a bias before a normalisation is.
        is_chance = gap.overall > LOUD and key.section is not Section.GRADIENT
        if is_chance or not math.isfinite(gap.peak + gap.overall):
            return
        for magnitude in range(gap.magnitude - 1, gap.magnitude + 2):
            place = self.graphs, key, magnitude
            peak, overall = self.table.get(place, (0, 0))
            self.table[place] = max(peak, LEEWAY * gap.peak), max(overall, LEEWAY * gap.overall)


@dataclass
class Judgement:
    fault: Fault | None = None
    noise: dict[str, Any] = field(default_factory=dict)  # Its message and errors, if there is any.
    is_loud: bool = False


def form_of(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return f"a tensor of {dtype_name(value.dtype)}{[] if value.is_nested else list(value.shape)}"


def forms_of(parts: Effects) -> dict[str, Any]:
    return {key.part: form_of(part) for key, part in parts.items()}


def in_short(value: object) -> str:
    """With its last character, which may close a quotation."""
    text = str(value)
    return text if len(text) <= 200 else f"{text[:196]}...{text[-1]}"


def unequal_fault(key: Key, expected: Any, actual: Any) -> Fault:
    aspect, want, got = key.aspect, form_of(expected), form_of(actual)
    if isinstance(expected, Tensor) and isinstance(actual, Tensor):
        aspect, want, got = "shape", list(expected.shape), list(actual.shape)
        if expected.dtype != actual.dtype:
            aspect, want, got = "dtype", dtype_name(expected.dtype), dtype_name(actual.dtype)
        elif want == got:
            aspect = "inner tensors"
            want, got = (forms_of(in_parts({key: x})) for x in (expected, actual))
        if want == got:
            aspect, want, got = "requires_grad", True, False
    if aspect:
        message = f"the {aspect} of {key.name}: {got} instead of {want}"
        return Fault("metadata", aspect, message, key.name)
    kind = "state" if key.section is Section.STATE else KINDS[key.section]
    return Fault(kind, "", f"{key.name} is {in_short(got)} instead of {in_short(want)}", key.name)


def noise_cause(comparisons: list[Comparison]) -> str:
    dtypes = {tensor.expected.dtype for tensor in comparisons}
    if any(tensor.reference_varies for tensor in comparisons):
        return "eager differs from run to run by as much"
    if not dtypes <= set(RELATIVE_TOLERANCES):
        return "a comparison, sort or conversion to integers magnifies rounding noise"
    if dtypes & {torch.float16, torch.bfloat16}:
        return HALF_PRECISION
    if "mm" in tf32_ops() and any(tensor.expected.is_cuda for tensor in comparisons):
        return "rounding noise, with TF32 allowed"
    return "rounding noise, as from sums in another order"


def parts_among(effects: Effects, keys: Collection[Key]) -> Iterator[tuple[Key, Tensor]]:
    for whole in dict.fromkeys(key.whole for key in keys):
        if isinstance(effects.get(whole), Tensor):
            yield from (
                pair for pair in in_parts({whole: effects[whole]}).items() if pair[0] in keys
            )


def take_turn(waiting: list[Key], counts: dict[Key, int]) -> set[Key]:
    """Removes from the front as many as may be judged at once."""
    room = max(sum(counts.values()) // TURNS, LEAST_ELEMENTS_IN_A_TURN)
    turn: set[Key] = set()
    while waiting and (not turn or counts[waiting[0]] <= room):
        room -= counts[waiting[0]]
        turn.add(waiting.pop(0))
    return turn


class Differences:
    def __init__(
        self,
        expected: Effects,
        actual: Effects,
        known_noise: KnownNoise,
        tolerance: tuple[float, float] | None,
    ) -> None:
        self.expected, self.actual = expected, actual
        self.known_noise, self.tolerance = known_noise, tolerance
        self.unequal: list[Key] = []  # In more than the elements of a tensor.
        self.gaps: dict[Key, Gap] = {}
        self.doubtful: set[Key] = set()  # Of those, while they are judged in turns.
        self.parts: dict[Key, tuple[Tensor, Tensor]] = {}  # The two sides of each gap.
        for key in {**expected, **actual}:
            want, got = expected.get(key, MISSING), actual.get(key, MISSING)
            if form_of(want) != form_of(got):
                if not key.aspect or (want is not MISSING and got is not MISSING):
                    self.unequal.append(key)
            elif isinstance(want, Tensor):
                self.compare_tensors(key, want, got)

    def compare_tensors(self, whole: Key, want: Tensor, got: Tensor) -> None:
        wanted, found = in_parts({whole: want}), in_parts({whole: got})
        loses_grad = want.requires_grad and not got.requires_grad
        is_alike = forms_of(wanted) == forms_of(found)
        if not is_alike or (loses_grad and whole.section is Section.RESULT):
            self.unequal.append(whole)
        for key in wanted if is_alike else ():
            gap = Gap.between(wanted[key], found[key])
            if not gap.matches or (self.tolerance and gap.peak):
                self.gaps[key], self.parts[key] = gap, (wanted[key], found[key])

    def needs_closer_look(self, key: Key) -> bool:
        if self.tolerance is None:
            return not self.known_noise.covers(key, self.gaps[key])
        comparison = self.comparison(key)
        comparison.impose_tolerance(*self.tolerance)
        return comparison.has_suspects

    @property
    def are_plainly_noise(self) -> bool:
        return not self.unequal and not any(map(self.needs_closer_look, self.gaps))

    def comparison(self, key: Key) -> Comparison:
        want, got = self.parts[key]
        return Comparison(want, [got], is_gradient=key.section is Section.GRADIENT)

    def judge(self, references: References, *, wants_figures: bool, sampled: Variant) -> Judgement:
        wants_figures = wants_figures and bool(self.gaps) and self.tolerance is None
        if not references.together(wants_figures or not self.are_plainly_noise):
            return Judgement()
        waiting = sorted(self.gaps, key=lambda key: (key.section.value, -self.gaps[key].overall))
        self.doubtful = set(filter(self.needs_closer_look, waiting))
        counts = {key: self.parts[key][0].numel() for key in waiting}
        fault, noises = None, []
        # A rank that is done takes empty turns for as long as another goes on.
        while True:
            found, noise = self.judge_some(take_turn(waiting, counts), references, sampled)
            fault = fault or found
            noises += [noise] if noise else []
            waiting = [key for key in waiting if key in self.doubtful and fault is None]
            if not references.together(bool(waiting)):
                break
        if fault:
            return Judgement(fault)
        for key, gap in self.gaps.items():
            self.known_noise.add(key, gap)
        if not noises or self.tolerance:
            return Judgement()
        is_loud = any(
            key.section is Section.RESULT and gap.overall > LOUD for key, gap in self.gaps.items()
        )
        noise = max(noises, key=lambda noise: noise["errors"]["difference"])
        return Judgement(noise=noise, is_loud=is_loud)

    def judge_some(
        self, keys: set[Key], references: References, sampled: Variant
    ) -> tuple[Fault | None, dict[str, Any]]:
        """With their noise."""
        comparisons = {key: self.comparison(key) for key in self.gaps if key in keys}
        self.explain(comparisons, references, sampled)
        is_rounding = not any(tensor.has_suspects for tensor in comparisons.values())
        for tensor in comparisons.values() if self.tolerance else ():
            tensor.impose_tolerance(*self.tolerance)  # type: ignore[misc]
        self.doubtful -= keys
        fault = self.first_fault(comparisons, is_rounding=is_rounding)
        if fault or not comparisons:
            return fault, {}
        errors = max((x.errors() for x in comparisons.values()), key=lambda e: e["difference"])
        return None, {"message": noise_cause(list(comparisons.values())), "errors": errors}

    def learn_from_sample(self, sample: Effects) -> None:
        for key, part in parts_among(sample, self.gaps):
            if form_of(part) != form_of(self.parts[key][0]):
                continue
            gap = Gap.between(self.parts[key][0], part)
            self.known_noise.add(key, gap)
            # Its own turn would allow as much in every element.
            is_covered = self.gaps[key].peak <= gap.peak < math.inf
            if is_covered and key.section is Section.GRADIENT and self.tolerance is None:
                self.doubtful.discard(key)

    def explain(
        self, comparisons: dict[Key, Comparison], references: References, sampled: Variant
    ) -> None:
        def allow(effects: Effects, how: Callable[[Comparison, Tensor], None]) -> None:
            for key, part in parts_among(effects, comparisons):
                how(comparisons[key], part)

        def excuse(effects: Effects, *, layouts: bool) -> None:
            """What plain code does not repeat is no reference."""
            for key in list(self.unequal) if effects else ():
                varies = form_of(effects.get(key, MISSING)) != form_of(
                    self.expected.get(key, MISSING)
                )
                if varies and (layouts or not key.aspect):
                    self.unequal.remove(key)

        tensors = list(comparisons.values())
        again, _ = references.run(Variant.REPEAT)
        excuse(again, layouts=True)
        allow(again, Comparison.allow_for_repeat)
        del again
        if references.together(bool(self.unequal)):
            excuse(references.run(Variant.AS_IF_COMPILING)[0], layouts=True)
        allow(
            references.run_exactly({key.whole for key in comparisons}), Comparison.allow_for_exact
        )
        number = 0
        while references.together(
            needs_sample(number, tensors) or (bool(self.unequal) and number < FEW_SAMPLES)
        ):
            sample, is_rough = references.run(sampled, number)
            excuse(sample, layouts=False)
            allow(sample, functools.partial(Comparison.allow_for_sample, is_rough=is_rough))
            self.learn_from_sample(sample if number == 0 else {})
            del sample
            number += 1

    def first_fault(self, comparisons: dict[Key, Comparison], *, is_rounding: bool) -> Fault | None:
        faults = [
            unequal_fault(key, self.expected.get(key, MISSING), self.actual.get(key, MISSING))
            for key in self.unequal
        ]
        wrong = [key for key, tensor in comparisons.items() if tensor.has_suspects]
        layouts = [fault for fault in faults if fault.kind == "metadata"]
        if layouts or not wrong:
            return next(iter(layouts + faults), None)
        key = min(wrong, key=lambda key: key.section.value)
        difference = comparisons[key].describe()
        # Gradients before the fault are wrong too, so only a lone module is a lead.
        modules = {key.name.rsplit(".", 2)[0] for key in (*wrong, *self.doubtful)}
        is_lead = key.section is Section.GRADIENT and len(modules) == 1 and key.name.count(".") > 1
        section = {Section.MEMORY: "inputs", Section.GRADIENT: "gradients"}.get(
            key.section, "outputs"
        )
        return Fault(
            KINDS[key.section],
            "",
            wrong_elements_text(key.name + key.part, difference),
            key.name,
            {**difference, "section": section, "position": 0},
            is_rounding,
            {"module": modules.pop()} if is_lead else {},
        )
