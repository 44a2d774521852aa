"""One tensor of the results, and which of its elements rounding does not explain."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..common.tensor_files import same_bytes
from .tolerance import RELATIVE_TOLERANCES, Tolerance, Update, wide

# How many times the largest error that rounding was seen to cause is still called rounding.
MARGIN = 4
# Elements that many samples leave unexplained are wrong. Few samples do if many elements are.
FEW_SAMPLES, MANY_WRONG_ELEMENTS = 6, 64
MAP_ROWS, MAP_COLUMNS = 32, 64
# Tensors are taken this many elements at a time, since each step makes several copies in fp64.
BLOCK = 1 << 21
# The float64 run stands for rounding if it is within this many times what a jittered run moves.
EXACT_WITHIN_JITTER = 16
# Of torch.testing.assert_close, which a reproducer calls. Its rtol is within ours.
DEFAULT_ATOL, DEFAULT_FLOAT64_ATOL = 1e-5, 1e-7
NO_ERRORS = {
    "has_fp64": False,
    **dict.fromkeys(("difference", "reference", "subject", "reference_rms", "subject_rms"), 0.0),
}


def finite(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(0, 0, 0)


def distance(first: Tensor, second: Tensor) -> Tensor:
    """Zero between equal values and between NaNs; infinite between a number and what is not one."""
    a, b = wide(first), wide(second)
    apart = (a - b).abs()
    if first.dtype == second.dtype == torch.int64:  # Doubles cannot tell all of these apart.
        return apart.maximum(first != second)
    if math.isfinite(apart.sum()):
        return apart
    apart.masked_fill_(apart.isnan(), math.inf)
    return apart.masked_fill_((a == b) | (a.isnan() & b.isnan()), 0)


def largest(distances: Tensor) -> float:
    return finite(distances).max().item() if distances.numel() else 0.0


def blocks(*flats: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(flat.split(BLOCK) for flat in flats))


def distances(first: Tensor, second: Tensor) -> Iterator[Tensor]:
    return (distance(a, b) for a, b in blocks(first, second))


def farthest(first: Tensor, second: Tensor) -> float:
    return max(map(largest, distances(first, second)))


def magnitudes(values: Tensor) -> Tensor:
    return finite(wide(values).abs())


def rms(parts: Iterable[Tensor], count: int) -> float:
    """Of `count` values in all."""

    def share(values: Tensor) -> float:
        scale = largest(values)
        return scale and scale * ((finite(values) / scale).square().sum() / count).sqrt().item()

    return math.hypot(*map(share, parts))


def element_text(flat: Tensor, index: int) -> str:
    element = flat[index]
    if flat.is_floating_point() or flat.is_complex():
        return f"{wide(element).item():.{4 if flat.element_size() < 4 else 8}g}"
    return str(element.item())


def draw_map(wrong: dict[int, Tensor], sizes: Sequence[int], device: torch.device) -> list[str]:
    """Rows of '.' and '#', for the right and the wrong, in blocks if the tensor is large."""
    columns = sizes[-1] if sizes else 1
    rows = math.prod(sizes) // columns
    height, width = min(rows, MAP_ROWS), min(columns, MAP_COLUMNS)
    cells = torch.zeros(height, width, dtype=torch.bool, device=device)
    for start, offsets in wrong.items():
        indices = offsets.long() + start
        cells[indices // columns * height // rows, indices % columns * width // columns] = True
    return ["".join(".#"[cell] for cell in row) for row in cells.tolist()]


@dataclass
class Suspects:
    """Those of one block."""

    start: int
    offsets: Tensor
    allowance: Tensor  # For each, how far off it may be.

    def pick(self, flat: Tensor) -> Tensor:
        block = flat[self.start : self.start + BLOCK]
        can_be_indexed = flat.dtype.is_signed and flat.element_size() > 1
        return (block if can_be_indexed else wide(block))[self.offsets]

    def apart(self, first: Tensor, second: Tensor) -> Tensor:
        return distance(self.pick(first), self.pick(second))


class Comparison:
    """Starts from the elements beyond a default tolerance, and clears those that are rounding."""

    def __init__(
        self,
        expected: Tensor,
        runs: Sequence[Tensor],
        *,
        is_gradient: bool,
        before: Tensor | None = None,
    ) -> None:
        """`before` is what the tensor held, if it was updated in place."""
        self.sizes, self.is_gradient = list(expected.shape), is_gradient
        self.device = runs[0].device
        self.expected = self.flat(expected)
        self.runs = [self.flat(run) for run in runs]
        self.exact: Tensor | None = None
        self.reference_varies = False
        self.relative = RELATIVE_TOLERANCES.get(expected.dtype, 0)
        is_double = expected.dtype in (torch.float64, torch.complex128)
        self.default_atol = (
            DEFAULT_FLOAT64_ATOL if is_double else DEFAULT_ATOL * bool(self.relative)
        )
        self.unconfirmed_error = 0.0  # Eager's, by a float64 run that is not yet trusted.
        self.suspects: list[Suspects] = []
        self.largest_move = 0.0  # In a jittered run.
        self.bias = self.allowed_bias = 0.0
        self.update_error = self.allowed_update_error = 0.0
        self.has_lost_update = False
        # Whether the sides agree so closely that nobody would ask why.
        self.matches = all(same_bytes(run, self.expected) for run in self.runs)
        if self.matches:
            return
        self.tolerance = Tolerance(self.expected)
        self.suspects = self.beyond(self.relative, self.tolerance.absolute)
        self.bias = max(map(self.tolerance.bias, self.runs))
        self.allowed_bias = self.tolerance.least_bias
        if before is not None and self.relative:
            self.update = Update(self.flat(before), self.expected)
            self.update_error = max(map(self.update.error, self.runs))
            self.allowed_update_error = self.update.least_error
            self.has_lost_update = same_bytes(self.flat(before), self.runs[0])
        self.matches = not self.has_suspects

    def flat(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(self.device).resolve_conj().resolve_neg().reshape(-1)

    def fitting(self, tensor: object) -> Tensor | None:
        if isinstance(tensor, Tensor) and tensor.numel() == self.expected.numel():
            return self.flat(tensor)
        return None

    @property
    def is_biased(self) -> bool:
        return self.bias > self.allowed_bias

    @property
    def is_wrongly_updated(self) -> bool:
        return self.update_error > self.allowed_update_error

    @property
    def has_suspects(self) -> bool:
        return bool(self.suspects) or self.is_biased or self.is_wrongly_updated

    def wrong_elements(self) -> list[Suspects]:
        """Where only the bias is wrong, those that are further off than it may be."""
        if self.suspects or not self.has_suspects:
            return self.suspects
        return self.beyond(self.allowed_bias if self.is_biased else 0, 0)

    @property
    def is_mostly_wrong(self) -> bool:
        count = sum(suspects.offsets.numel() for suspects in self.suspects)
        return count >= MANY_WRONG_ELEMENTS and count * 2 > self.expected.numel()

    def impose_tolerance(self, rtol: float, atol: float) -> None:
        """Makes the suspects those outside this tolerance, whatever rounding explains."""
        self.suspects, self.bias, self.update_error = self.beyond(rtol, atol), 0, 0

    def beyond(self, rtol: float, atol: float) -> list[Suspects]:
        found = []
        for number, (want, *runs) in enumerate(blocks(self.expected, *self.runs)):
            allowance = magnitudes(want) * rtol + atol
            beyond = torch.stack([distance(run, want) > allowance for run in runs])
            offsets = beyond.any(0).nonzero().view(-1)
            if offsets.numel():
                found.append(Suspects(number * BLOCK, offsets.int(), allowance[offsets]))
        return found

    def allow_for(self, other: Tensor, *, anywhere: float, is_rough: bool = False) -> None:
        """`anywhere` times the other run's largest error is allowed in every element."""
        if self.is_biased:
            explained = self.tolerance.bias_explained_by(other, MARGIN)
            self.allowed_bias = max(self.allowed_bias, explained)
        # A rough sample is off by more than a small update, but never leaves all as it was.
        if self.is_wrongly_updated and not (is_rough and self.has_lost_update):
            explained = self.update.error(other) * MARGIN
            self.allowed_update_error = max(self.allowed_update_error, explained)
        floor = anywhere * farthest(other, self.expected) if anywhere and self.suspects else 0
        for suspects in self.suspects:
            seen = (suspects.apart(other, self.expected) * MARGIN).clamp_min(floor)
            if other is self.exact:  # Its NaN says nothing of two numbers.
                ours, theirs = (wide(suspects.pick(x)) for x in (self.expected, self.runs[0]))
                seen.masked_fill_(seen.isinf() & ours.isfinite() & theirs.isfinite(), 0)
            allowance = suspects.allowance.maximum(seen)
            gaps = [suspects.apart(run, self.expected) > allowance for run in self.runs]
            beyond = torch.stack(gaps).any(0)
            suspects.offsets, suspects.allowance = suspects.offsets[beyond], allowance[beyond]
        self.suspects = [suspects for suspects in self.suspects if suspects.offsets.numel()]

    def allow_for_repeat(self, tensor: object) -> None:
        """For another run of the reference."""
        again = self.fitting(tensor)
        if again is not None and not same_bytes(again, self.expected):
            self.reference_varies = True
            self.allow_for(again, anywhere=0)

    def allow_for_exact(self, tensor: object) -> None:
        """A float64 run that is far from both sides may itself be wrong, so it waits for jitter."""
        self.exact = self.fitting(tensor)
        if self.exact is None or not self.has_suspects:
            return
        error, count = self.rms_apart(self.expected, self.exact), self.expected.numel()
        size = rms(map(magnitudes, self.expected.split(BLOCK)), count)
        eps = torch.finfo(self.expected.dtype).eps if self.relative else 0
        is_slight = error <= math.sqrt(eps) * size  # Half of the digits agree.
        is_slight |= error <= self.largest_move * EXACT_WITHIN_JITTER
        if is_slight or any(self.rms_apart(run, self.exact) <= error / 2 for run in self.runs):
            self.allow_for(self.exact, anywhere=0)
        else:
            self.unconfirmed_error = error

    def rms_apart(self, first: Tensor, second: Tensor) -> float:
        return rms(distances(first, second), self.expected.numel())

    def allow_for_sample(self, tensor: object, *, is_rough: bool = False) -> None:
        """A rough sample says how large the noise is, but not in which elements."""
        sample = self.fitting(tensor)
        if sample is None:
            return
        # At a kink such as relu's, a gradient jumps in a few elements, others in each run.
        anywhere = MARGIN if is_rough else float(self.is_gradient)
        self.allow_for(sample, anywhere=anywhere, is_rough=is_rough)
        if self.has_suspects and (self.exact is None or self.unconfirmed_error):
            self.largest_move = max(self.largest_move, self.rms_apart(sample, self.expected))
        is_confirmed = 0 < self.unconfirmed_error <= self.largest_move * EXACT_WITHIN_JITTER
        if self.exact is not None and is_confirmed:
            self.unconfirmed_error = 0
            self.allow_for(self.exact, anywhere=0)

    def failing_runs(self) -> list[bool]:
        wrong = self.wrong_elements()
        return [
            any((each.apart(run, self.expected) > each.allowance).any() for each in wrong)
            for run in self.runs
        ]

    def subject_varies(self) -> bool:
        """Whether the subject's runs are further from each other than is allowed."""
        for run, suspects in itertools.product(self.runs[1:], self.suspects):
            # A result that is always wrong still rounds, at its own magnitude.
            own = finite(suspects.apart(run, self.expected)) * self.relative * MARGIN
            if (suspects.apart(run, self.runs[0]) > suspects.allowance + own).any():
                return True
        return False

    def errors(self, run: int = 0) -> dict[str, Any]:
        actual = self.runs[run]
        difference = farthest(actual, self.expected)
        if self.exact is None:
            return {**NO_ERRORS, "difference": difference}
        return {
            "difference": difference,
            "has_fp64": True,
            "reference": farthest(self.expected, self.exact),
            "subject": farthest(actual, self.exact),
            "reference_rms": self.rms_apart(self.expected, self.exact),
            "subject_rms": self.rms_apart(actual, self.exact),
        }

    def noise_without(self, actual: Tensor, wrong: dict[int, Tensor]) -> tuple[float, bool]:
        """Once the fault is fixed, there is left the noise of the right elements and of eager.

        Gives its peak, and whether a default tolerance is too tight for it.
        """
        peak, is_loud = 0.0, False
        exact = self.expected if self.exact is None or self.unconfirmed_error else self.exact
        for number, (want, got, true) in enumerate(blocks(self.expected, actual, exact)):
            noise = distance(got, want)
            if number * BLOCK in wrong:
                noise[wrong[number * BLOCK]] = 0
            noise = noise.maximum(distance(want, true) * 2)
            by_default = magnitudes(want) * self.relative / 8 + self.default_atol
            limit = by_default * (8 if actual.element_size() < 4 else 1)
            peak = max(peak, largest(noise))
            is_loud |= bool((finite(noise) > limit).any())
        return peak, is_loud

    def describe(self, run: int = 0) -> dict[str, Any]:
        """A failing run, as the reducer's `Difference` without its section and position."""
        actual = self.runs[run]
        wrong: dict[int, Tensor] = {}  # The offsets, by their block's start.
        worst, worst_by = 0, 0.0
        for suspects in self.wrong_elements():
            apart = suspects.apart(actual, self.expected)
            is_wrong = apart > suspects.allowance
            wrong[suspects.start] = suspects.offsets[is_wrong]
            by, place = apart.where(is_wrong, 0).max(0)
            if by > worst_by:
                worst, worst_by = suspects.start + int(suspects.offsets[place]), float(by)
        strides = [math.prod(self.sizes[dim + 1 :]) for dim in range(len(self.sizes))]
        noise, is_loud = self.noise_without(actual, wrong)
        atol = min(noise * MARGIN, worst_by / 2) if is_loud else None
        by_default = magnitudes(self.expected[worst]).item() * self.relative + self.default_atol
        if atol is None and self.relative and worst_by <= by_default:
            atol = worst_by / 2  # The fault would pass by default.
        return {
            "sizes": self.sizes,
            "worst": [worst // stride % size for stride, size in zip(strides, self.sizes)],
            "wrong_elements": sum(offsets.numel() for offsets in wrong.values()),
            "expected": element_text(self.expected, worst),
            "actual": element_text(actual, worst),
            "exact": "" if self.exact is None else element_text(self.exact, worst),
            "has_nan": any(wide(block).isnan().any() for block in self.expected.split(BLOCK)),
            "atol": atol,
            "errors": self.errors(run),
            "map": draw_map(wrong, self.sizes, self.device),
        }


def needs_sample(number: int, comparisons: Sequence[Comparison]) -> bool:
    """Whether one more jittered run, after that many, could change the verdict."""
    if number >= FEW_SAMPLES and any(tensor.is_mostly_wrong for tensor in comparisons):
        return False
    return any(tensor.has_suspects for tensor in comparisons)


def wrong_elements_text(name: str, difference: dict[str, Any]) -> str:
    count = math.prod(difference["sizes"])
    elements = f"{count} element{'s' * (count != 1)}"
    return (
        f"{name} is wrong in {difference['wrong_elements']} of {elements}: "
        f"{difference['actual']} instead of {difference['expected']}"
    )
