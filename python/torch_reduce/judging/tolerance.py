"""What is too small to ask about, at a tensor's own scale, and what errs all in one direction."""

from __future__ import annotations

import torch
from torch import Tensor

# Those of torch.testing.assert_close, a little wider for float32.
RELATIVE_TOLERANCES = {
    **dict.fromkeys((torch.float64, torch.complex128), 1e-7),
    **dict.fromkeys((torch.float32, torch.complex64), 1e-5),
    **dict.fromkeys((torch.float16, torch.complex32), 1e-3),
    torch.bfloat16: 1.6e-2,
}
# Statistics are taken over this many elements. The step is prime, to line up with no dimension.
SAMPLE, STEP = 1024, 2_147_483_647
# Equal values round alike, so they count as one.
LEAST_VALUES_FOR_SCALE, LEAST_VALUES_FOR_BIAS = 4, 32
# One rounding of a factor that all elements share is a bias too, of the size of a typical error.
TYPICAL_ERRORS_IN_A_BIAS = 1.5
UPDATE_SAMPLE = 1 << 16
# An optimiser's factors, such as 1 - beta ** step, lose half of their digits in float32.
LEAST_UPDATE_ERROR = 1e-3


def wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def sample_of(flat: Tensor, count: int = SAMPLE) -> Tensor:
    if flat.numel() > count:
        flat = flat[torch.arange(count, device=flat.device) * STEP % flat.numel()]
    return wide(flat.cpu())


class Tolerance:
    """Of one expected tensor, which is flat. Integers and booleans have none."""

    def __init__(self, expected: Tensor) -> None:
        self.relative = RELATIVE_TOLERANCES.get(expected.dtype, 0)
        self.absolute = self.least_bias = 0.0
        self.has_many_values = False
        if not self.relative:
            return
        sample = sample_of(expected)
        self.is_telling = sample.isfinite() & (sample != 0)
        self.sample = sample[self.is_telling]
        # Quartiles of the distinct values, so that a mask's huge number does not set the scale.
        sizes = self.sample.abs().unique().tolist()
        count = len(sizes)
        has_scale = count >= LEAST_VALUES_FOR_SCALE
        typical = min(3 * sizes[count // 4], sizes[count * 3 // 4]) if has_scale else 0
        limits = torch.finfo(expected.dtype)
        # Kernels may flush subnormal numbers to zero, except those of float16.
        underflow = limits.tiny * (limits.eps if limits.tiny > 1e-5 else 1)
        self.absolute = self.relative * typical + underflow
        self.least_bias = limits.eps if limits.bits == 16 else self.relative
        self.has_many_values = count >= LEAST_VALUES_FOR_BIAS

    def relative_errors(self, other: Tensor) -> Tensor:
        errors = (sample_of(other)[self.is_telling] - self.sample) / self.sample
        return errors.nan_to_num(0)

    def bias(self, other: Tensor) -> float:
        """The relative error that most elements have in one direction, in size or in value."""
        if not self.has_many_values:
            return 0
        errors = self.relative_errors(other).real
        both = torch.stack([errors, errors * self.sample.real.sign()])
        return both.median(1).values.abs().max().item()

    def bias_explained_by(self, other: Tensor, margin: float) -> float:
        """`other` differs from the expected tensor only by rounding."""
        typical = self.relative_errors(other).abs().median().item()
        return max(self.bias(other) * margin, typical * TYPICAL_ERRORS_IN_A_BIAS)


class Update:
    """A change made in place, which may be far smaller than the tolerance for the values."""

    def __init__(self, before: Tensor, expected: Tensor) -> None:
        self.expected = sample_of(expected, UPDATE_SAMPLE)
        change = (self.expected - sample_of(before, UPDATE_SAMPLE)).nan_to_num(0, 0, 0)
        peak = change.abs().max()
        self.weights = ((change / peak).conj() / (change / peak).norm().square() / peak).nan_to_num(
            0
        )
        # The expected change holds the rounding of its own result.
        sizes = (self.expected * self.weights).abs().nan_to_num(0, 0, 0)
        rounding = sizes.sum().item() * torch.finfo(expected.dtype).eps / 2
        self.least_error = max(RELATIVE_TOLERANCES[expected.dtype], LEAST_UPDATE_ERROR) + rounding

    def error(self, other: Tensor) -> float:
        """Along the expected change, as a share of it: 1 if it is lost, 2 if its sign is wrong."""
        apart = (sample_of(other, UPDATE_SAMPLE) - self.expected).nan_to_num(0, 0, 0)
        return float((apart * self.weights).sum().abs())
