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

# How many times the largest error that rounding was seen to cause is still called rounding.
MARGIN = 4
# Elements that many samples leave unexplained are wrong. Few samples do if many elements are.
FEW_SAMPLES, MANY_SAMPLES, MANY_WRONG_ELEMENTS = 6, 24, 64
MAP_ROWS, MAP_COLUMNS = 32, 64
# Tensors are taken this many elements at a time, since each step makes several copies in fp64.
BLOCK = 1 << 21
# Relative and absolute. Those of torch.testing.assert_close, a little wider for float32, so that
# whatever is called a fault fails there.
LEAST_TOLERANCES = {
    torch.float64: (1e-7, 1e-7),
    torch.complex128: (1e-7, 1e-7),
    torch.float32: (1e-5, 1e-5),
    torch.complex64: (1e-5, 1e-5),
    torch.float16: (1e-3, 1e-5),
    torch.complex32: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
}
NO_ERRORS = {
    "has_fp64": False,
    **dict.fromkeys(("difference", "reference", "subject", "reference_rms", "subject_rms"), 0.0),
}


def wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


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

    def apart(self, first: Tensor, second: Tensor) -> Tensor:
        def pick(flat: Tensor) -> Tensor:
            block = flat[self.start : self.start + BLOCK]
            can_be_indexed = flat.dtype.is_signed and flat.element_size() > 1
            return (block if can_be_indexed else wide(block))[self.offsets]

        return distance(pick(first), pick(second))


class Comparison:
    """Starts from the elements beyond a default tolerance, and clears those that are rounding."""

    def __init__(self, expected: Tensor, runs: Sequence[Tensor], *, is_gradient: bool) -> None:
        self.sizes, self.is_gradient = list(expected.shape), is_gradient
        self.device = runs[0].device
        self.expected = self.flat(expected)
        self.runs = [self.flat(run) for run in runs]
        self.exact: Tensor | None = None
        self.reference_varies = False
        self.relative, self.absolute = LEAST_TOLERANCES.get(expected.dtype, (0, 0))
        self.suspects: list[Suspects] = []
        # Whether the sides agree so closely that nobody would ask why.
        self.matches = all(same_bytes(run, self.expected) for run in self.runs)
        if self.matches:
            return
        typical = min(rms(map(magnitudes, self.expected.split(BLOCK)), expected.numel()), 1)
        self.matches = all(
            (distance(got, want) <= (magnitudes(want) + typical) * self.relative).all()
            for run in self.runs
            for want, got in blocks(self.expected, run)
        )
        if not self.matches:
            self.impose_tolerance(self.relative, self.absolute)

    def flat(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(self.device).resolve_conj().resolve_neg().reshape(-1)

    def fitting(self, tensor: object) -> Tensor | None:
        if isinstance(tensor, Tensor) and tensor.numel() == self.expected.numel():
            return self.flat(tensor)
        return None

    @property
    def has_suspects(self) -> bool:
        return bool(self.suspects)

    @property
    def is_mostly_wrong(self) -> bool:
        count = sum(suspects.offsets.numel() for suspects in self.suspects)
        return count >= MANY_WRONG_ELEMENTS and count * 2 > self.expected.numel()

    def impose_tolerance(self, rtol: float, atol: float) -> None:
        """Makes the suspects those outside this tolerance, whatever rounding explains."""
        self.suspects = []
        for number, (want, *runs) in enumerate(blocks(self.expected, *self.runs)):
            allowance = magnitudes(want) * rtol + atol
            beyond = torch.stack([distance(run, want) > allowance for run in runs])
            offsets = beyond.any(0).nonzero().view(-1)
            if offsets.numel():
                self.suspects.append(Suspects(number * BLOCK, offsets.int(), allowance[offsets]))

    def allow_for(self, other: Tensor, *, anywhere: float) -> None:
        """`anywhere` times the other run's largest error is allowed in every element."""
        floor = anywhere * farthest(other, self.expected) if anywhere and self.suspects else 0
        for suspects in self.suspects:
            seen = (suspects.apart(other, self.expected) * MARGIN).clamp_min(floor)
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
        self.exact = self.fitting(tensor)
        if self.exact is not None:
            self.allow_for(self.exact, anywhere=0)

    def allow_for_sample(self, tensor: object, *, is_rough: bool = False) -> None:
        """A rough sample says how large the noise is, but not in which elements."""
        sample = self.fitting(tensor)
        if sample is not None:
            # At a kink such as relu's, a gradient jumps in a few elements, others in each run.
            self.allow_for(sample, anywhere=MARGIN if is_rough else float(self.is_gradient))

    def failing_runs(self) -> list[bool]:
        return [
            any((each.apart(run, self.expected) > each.allowance).any() for each in self.suspects)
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
        actual, count = self.runs[run], self.expected.numel()
        difference = farthest(actual, self.expected)
        if self.exact is None:
            return {**NO_ERRORS, "difference": difference}
        return {
            "difference": difference,
            "has_fp64": True,
            "reference": farthest(self.expected, self.exact),
            "subject": farthest(actual, self.exact),
            "reference_rms": rms(distances(self.expected, self.exact), count),
            "subject_rms": rms(distances(actual, self.exact), count),
        }

    def noise_without(self, actual: Tensor, wrong: dict[int, Tensor]) -> tuple[float, bool]:
        """Once the fault is fixed, there is left the noise of the right elements and of eager.

        Gives its peak, and whether a default tolerance is too tight for it.
        """
        peak, is_loud = 0.0, False
        exact = self.expected if self.exact is None else self.exact
        for number, (want, got, true) in enumerate(blocks(self.expected, actual, exact)):
            noise = distance(got, want)
            if number * BLOCK in wrong:
                noise[wrong[number * BLOCK]] = 0
            noise = noise.maximum(distance(want, true) * 2)
            by_default = magnitudes(want) * self.relative / 8 + self.absolute
            limit = by_default * (8 if actual.element_size() < 4 else 1)
            peak = max(peak, largest(noise))
            is_loud |= bool((finite(noise) > limit).any())
        return peak, is_loud

    def describe(self, run: int = 0) -> dict[str, Any]:
        """A failing run, as the reducer's `Difference` without its section and position."""
        actual = self.runs[run]
        wrong: dict[int, Tensor] = {}  # The offsets, by their block's start.
        worst, worst_by = 0, 0.0
        for suspects in self.suspects:
            apart = suspects.apart(actual, self.expected)
            is_wrong = apart > suspects.allowance
            wrong[suspects.start] = suspects.offsets[is_wrong]
            by, place = apart.where(is_wrong, 0).max(0)
            if by > worst_by:
                worst, worst_by = suspects.start + int(suspects.offsets[place]), float(by)
        strides = [math.prod(self.sizes[dim + 1 :]) for dim in range(len(self.sizes))]
        noise, is_loud = self.noise_without(actual, wrong)
        return {
            "sizes": self.sizes,
            "worst": [worst // stride % size for stride, size in zip(strides, self.sizes)],
            "wrong_elements": sum(offsets.numel() for offsets in wrong.values()),
            "expected": element_text(self.expected, worst),
            "actual": element_text(actual, worst),
            "exact": "" if self.exact is None else element_text(self.exact, worst),
            "has_nan": any(wide(block).isnan().any() for block in self.expected.split(BLOCK)),
            "atol": min(noise * MARGIN, worst_by / 2) if is_loud else None,
            "errors": self.errors(run),
            "map": draw_map(wrong, self.sizes, self.device),
        }


def needs_sample(number: int, comparisons: Sequence[Comparison]) -> bool:
    """Whether one more jittered run, after that many, could change the verdict."""
    if number >= FEW_SAMPLES and any(tensor.is_mostly_wrong for tensor in comparisons):
        return False
    return number < MANY_SAMPLES and any(tensor.has_suspects for tensor in comparisons)


def wrong_elements_text(name: str, difference: dict[str, Any]) -> str:
    count = math.prod(difference["sizes"])
    elements = f"{count} element{'s' * (count != 1)}"
    return (
        f"{name} is wrong in {difference['wrong_elements']} of {elements}: "
        f"{difference['actual']} instead of {difference['expected']}"
    )
