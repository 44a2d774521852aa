"""Moves floats by random numbers of units in the last place."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .floats import floats_of

POOL = 16_381  # Prime, so that it lines up with no dimension.
# At a time: what fits the CPU's cache, and what keeps a GPU busy with temporaries that stay small.
CPU_ROWS, GPU_ROWS = 16, 1024
BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def step(
    bits: Tensor, steps: Tensor, dtype: torch.dtype, reach: int, *, may_be_exact: bool
) -> None:
    mantissa = round(-math.log2(torch.finfo(dtype).eps))
    unsigned = torch.iinfo(bits.dtype).max
    infinity = unsigned >> mantissa << mantissa
    magnitude = bits & unsigned
    moves = magnitude.clamp(reach, infinity - 1 - reach) == magnitude
    if may_be_exact:
        rounded = moves & (bits & ((1 << max(mantissa // 3, 5)) - 1)).bool()
        # Among many that are rounded, a few end in zeros by chance.
        moves &= rounded | (rounded.count_nonzero() * 8 >= moves.count_nonzero() * 7)
    bits.addcmul_(moves.to(bits.dtype), steps)


class Jitter:
    """Samples 2n and 2n+1 err in opposite directions, so one crosses any nearby threshold."""

    def __init__(self, sample: int) -> None:
        generator = torch.Generator().manual_seed(sample // 2)
        draws = torch.rand(POOL, generator=generator, dtype=torch.float32, device="cpu") - 0.5
        # Never near zero, so that even a single element moves. Twice, so a slice starts anywhere.
        self.pool = ((draws + draws.sign() / 2) * (-1 if sample % 2 else 1)).repeat(2)
        self.start = 0
        self.known_steps: dict[tuple[object, ...], Tensor] = {}

    def move(self, tensor: Tensor, units: float, *, may_be_exact: bool = True) -> None:
        """In place. A number with few significant bits, such as 2.5, is exact and stays."""
        if tensor.is_conj() or tensor.is_neg() or 0 in tensor.stride():
            return
        order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
        dense = tensor.data.permute(order)
        floats = dense.contiguous()
        flat = (torch.view_as_real(floats) if floats.is_complex() else floats).view(-1)
        self.move_flat(flat, units, may_be_exact=may_be_exact)
        if floats is not dense:
            dense.copy_(floats)

    def move_flat(self, floats: Tensor, units: float, *, may_be_exact: bool) -> None:
        count = floats.numel()
        bits = floats.as_strided((count,), (1,)).view(BITS[floats.element_size()])
        self.start = (self.start + 7919) % POOL
        steps = self.steps_for(bits, units)[self.start :]
        whole = count - count % POOL
        rows = bits[:whole].view(-1, POOL)
        blocks = rows.split(CPU_ROWS if floats.is_cpu else GPU_ROWS)
        for block in (*(blocks if whole else ()), bits[whole:]):
            step(
                block,
                steps[: block.size(-1)],
                floats.dtype,
                math.ceil(units),
                may_be_exact=may_be_exact,
            )

    def steps_for(self, bits: Tensor, units: float) -> Tensor:
        """Kept, since a copy to a GPU waits for it, and so for every process that shares it."""
        key = bits.device, bits.dtype, units
        if key not in self.known_steps:
            self.known_steps[key] = (self.pool * units).round().to(bits)
        return self.known_steps[key]

    def moved(self, tensor: Tensor, units: float) -> Tensor:
        copy = tensor.clone()
        for floats in floats_of(copy):
            self.move(floats, units)
        return copy
