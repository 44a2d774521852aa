"""One tensor of the results, and which of its elements rounding does not explain."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.tensor_files import same_bytes

# How many times the largest error that rounding was seen to cause is still called rounding.
MARGIN = 4
# Elements that many samples leave unexplained are wrong. Few samples do if many elements are.
FEW_SAMPLES, MANY_SAMPLES, MANY_WRONG_ELEMENTS = 6, 24, 64
MAP_ROWS, MAP_COLUMNS = 32, 64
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


def rms(values: Tensor) -> float:
    scale = largest(values)
    return scale and scale * (finite(values) / scale).square().mean().sqrt().item()


def element_text(flat: Tensor, index: int) -> str:
    element = flat[index]
    if flat.is_floating_point() or flat.is_complex():
        return f"{wide(element).item():.{4 if flat.element_size() < 4 else 8}g}"
    return str(element.item())


def draw_map(wrong: Tensor, sizes: Sequence[int]) -> list[str]:
    """Rows of '.' and '#', for the right and the wrong, in blocks if the tensor is large."""
    columns = sizes[-1] if sizes else 1
    rows = math.prod(sizes) // columns
    height, width = min(rows, MAP_ROWS), min(columns, MAP_COLUMNS)
    cells = torch.zeros(height, width, dtype=torch.bool, device=wrong.device)
    cells[wrong // columns * height // rows, wrong % columns * width // columns] = True
    return ["".join(".#"[cell] for cell in row) for row in cells.tolist()]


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
        self.suspects = torch.empty(0, dtype=torch.int64, device=self.device)  # Indices.
        self.allowance = self.suspects.double()  # For each suspect, how far off it may be.
        # Whether the sides agree so closely that nobody would ask why.
        self.matches = all(same_bytes(run, self.expected) for run in self.runs)
        if self.matches:
            return
        magnitudes = finite(wide(self.expected).abs())
        close = (magnitudes + min(rms(magnitudes), 1)) * self.relative
        self.matches = all((distance(run, self.expected) <= close).all() for run in self.runs)
        if not self.matches:
            self.impose_tolerance(self.relative, self.absolute)

    def flat(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(self.device).resolve_conj().resolve_neg().reshape(-1)

    def fitting(self, tensor: object) -> Tensor | None:
        if isinstance(tensor, Tensor) and tensor.numel() == self.expected.numel():
            return self.flat(tensor)
        return None

    def apart(self, first: Tensor, second: Tensor) -> Tensor:
        """At the suspects."""

        def pick(flat: Tensor) -> Tensor:
            can_be_indexed = flat.dtype.is_signed and flat.element_size() > 1
            return (flat if can_be_indexed else wide(flat))[self.suspects]

        return distance(pick(first), pick(second))

    @property
    def has_suspects(self) -> bool:
        return self.suspects.numel() > 0

    @property
    def is_mostly_wrong(self) -> bool:
        count = self.suspects.numel()
        return count >= MANY_WRONG_ELEMENTS and count * 2 > self.expected.numel()

    def impose_tolerance(self, rtol: float, atol: float) -> None:
        """Makes the suspects those outside this tolerance, whatever rounding explains."""
        allowance = finite(wide(self.expected).abs()) * rtol + atol
        beyond = torch.stack([distance(run, self.expected) > allowance for run in self.runs])
        self.suspects = beyond.any(0).nonzero().view(-1)
        self.allowance = allowance[self.suspects]

    def allow(self, allowance: Tensor) -> None:
        self.allowance = self.allowance.maximum(allowance)
        gaps = [self.apart(run, self.expected) > self.allowance for run in self.runs]
        beyond = torch.stack(gaps).any(0)
        self.suspects, self.allowance = self.suspects[beyond], self.allowance[beyond]

    def allow_for(self, other: Tensor, *, anywhere: float) -> None:
        """`anywhere` times the other run's largest error is allowed in every element."""
        if self.has_suspects:
            floor = anywhere and anywhere * largest(distance(other, self.expected))
            self.allow((self.apart(other, self.expected) * MARGIN).clamp_min(floor))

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
        return [bool((self.apart(run, self.expected) > self.allowance).any()) for run in self.runs]

    def subject_varies(self) -> bool:
        """Whether the subject's runs are further from each other than is allowed."""
        for run in self.runs[1:] if self.has_suspects else ():
            # A result that is always wrong still rounds, at its own magnitude.
            own = finite(self.apart(run, self.expected)) * self.relative * MARGIN
            if (self.apart(run, self.runs[0]) > self.allowance + own).any():
                return True
        return False

    def errors(self, run: int = 0) -> dict[str, Any]:
        difference = largest(distance(self.runs[run], self.expected))
        if self.exact is None:
            return {**NO_ERRORS, "difference": difference}
        reference = distance(self.expected, self.exact)
        subject = distance(self.runs[run], self.exact)
        return {
            "difference": difference,
            "has_fp64": True,
            "reference": largest(reference),
            "subject": largest(subject),
            "reference_rms": rms(reference),
            "subject_rms": rms(subject),
        }

    def describe(self, run: int = 0) -> dict[str, Any]:
        """A failing run, as the reducer's `Difference` without its section and position."""
        actual = self.runs[run]
        apart = self.apart(actual, self.expected)
        is_wrong = apart > self.allowance
        wrong, wrong_by = self.suspects[is_wrong], apart[is_wrong]
        worst = int(wrong[wrong_by.argmax()])
        strides = [math.prod(self.sizes[dim + 1 :]) for dim in range(len(self.sizes))]

        # Once the fault is fixed, there is left the noise of the right elements and of eager.
        noise = distance(actual, self.expected).index_fill_(0, wrong, 0)
        if self.exact is not None:
            noise = noise.maximum(distance(self.expected, self.exact) * 2)
        by_default = finite(wide(self.expected).abs()) * self.relative / 8 + self.absolute
        is_loud = (finite(noise) > by_default * (8 if actual.element_size() < 4 else 1)).any()
        return {
            "sizes": self.sizes,
            "worst": [worst // stride % size for stride, size in zip(strides, self.sizes)],
            "wrong_elements": wrong.numel(),
            "expected": element_text(self.expected, worst),
            "actual": element_text(actual, worst),
            "exact": "" if self.exact is None else element_text(self.exact, worst),
            "has_nan": bool(wide(self.expected).isnan().any()),
            "atol": min(largest(noise) * MARGIN, wrong_by.max().item() / 2) if is_loud else None,
            "errors": self.errors(run),
            "map": draw_map(wrong, self.sizes),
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
