"""How far two tensors are apart as wholes. Most calls of a long run need no more than that."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.tensor_files import raw_bytes, same_bytes
from .results import Key, Section
from .tolerance import wide

# A later gap needs no second look within this many times what rounding was seen to do.
LEEWAY = 2
# Noise of this share of the signal can hide a fault.
LOUD = 0.1
ELEMENTS_AT_ONCE, WIDE_ELEMENTS_AT_ONCE = 1 << 25, 1 << 21
MEASURABLE = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
MEASURABLE += (torch.complex128, torch.complex64)  # type: ignore[assignment]
# Beyond these, squares overflow or vanish in float32.
SMALL, LARGE = 1e-15, 1e15


class Sides(NamedTuple):
    expected: Tensor
    actual: Tensor
    before: Tensor | None = None  # Of what is updated in place.


class Gap(NamedTuple):
    """Relative to the expected tensor or update: by the largest elements, and by all."""

    peak: float = math.inf
    overall: float = math.inf
    magnitude: int = 0  # The power of four that the largest expected element is near.


def norms(*tensors: Tensor) -> Tensor:
    dtype = torch.promote_types(tensors[0].dtype, torch.float32)
    orders = (math.inf, 2)
    return torch.stack(
        [torch.linalg.vector_norm(x, order, dtype=dtype) for x in tensors for order in orders]
    )


def measured(sides: Sides, *, is_careful: bool) -> Tensor:
    """A row of norms for each block. With care, what is not finite on both sides is left out."""
    count = WIDE_ELEMENTS_AT_ONCE if is_careful else ELEMENTS_AT_ONCE
    blocks = [[x] for x in sides if x is not None]
    if sides.expected.numel() > count:
        blocks = [list(x.reshape(-1).split(count)) for (x,) in blocks]
    rows = []
    for block in zip(*blocks):
        want, got, *before = (wide(x) if is_careful else x for x in block)
        apart, size = want - got, want - before[0] if before else want
        if is_careful:
            same = (want == got) | (want.isnan() & got.isnan())
            apart = apart.abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)
            size = size.abs().nan_to_num(0, 0, 0)
        rows.append(norms(apart, size))
    return torch.stack(rows)


def gap_in(rows: list[list[float]]) -> Gap | None:
    peaks, lengths, peak_sizes, sizes = zip(*rows)
    peak, peak_size = max(peaks), max(peak_sizes)
    if not peak:
        return None
    if not peak_size:
        return Gap()
    overall = math.hypot(*lengths) / (math.hypot(*sizes) or math.nan)
    return Gap(peak / peak_size, overall, math.frexp(peak_size)[1] // 2)


def fetched(tensors: dict[Key, Tensor]) -> dict[Key, list[list[float]]]:
    """With one wait for each device."""
    rows = {}
    for device in {x.device for x in tensors.values()}:
        own = {key: x for key, x in tensors.items() if x.device == device}
        values = iter(torch.cat(list(own.values())).tolist())
        rows.update({key: [next(values) for _ in range(len(x))] for key, x in own.items()})
    return rows


def gaps_between(pairs: dict[Key, Sides]) -> dict[Key, Gap]:
    """Of those that differ. The sides have one shape."""
    gaps: dict[Key, Gap | None] = dict.fromkeys(pairs)
    floats, others = {}, {}
    for key, (expected, actual, before) in pairs.items():
        if not expected.numel():
            continue
        if expected.dtype != actual.dtype:
            gaps[key] = Gap()
        elif expected.dtype in MEASURABLE:
            floats[key] = Sides(expected, actual.to(expected.device), before)
        else:
            unlike = raw_bytes(expected) != raw_bytes(actual).to(expected.device)
            others[key] = unlike.any().expand(1, 4).float()
    quick = {key: measured(sides, is_careful=False) for key, sides in floats.items()}
    for key, rows in fetched({**quick, **others}).items():
        if key in others:
            gaps[key] = Gap() if rows[0][0] else None
        elif all(not row[0] or all(SMALL < x < LARGE for x in row) for row in rows):
            gaps[key] = gap_in(rows)
        elif not same_bytes(*floats[key][:2]):
            gaps[key] = gap_in(measured(floats[key], is_careful=True).tolist())
    return {key: gap for key, gap in gaps.items() if gap is not None}


class KnownNoise:
    """The gaps that rounding explained in earlier runs of one graph, at a like magnitude."""

    def __init__(self) -> None:
        self.table: dict[tuple[Key, int], tuple[float, float]] = {}

    def covers(self, key: Key, gap: Gap) -> bool:
        peak, overall = self.table.get((key, gap.magnitude), (-1, -1))
        return gap.peak <= peak and gap.overall <= overall

    def add(self, key: Key, gap: Gap) -> None:
        # A result that is mostly rounding owes that to its input. A gradient can be so at every
        # step, as that of a bias before a normalisation is.
        is_chance = gap.overall > LOUD and key.section is not Section.GRADIENT
        if is_chance or not math.isfinite(gap.peak + gap.overall):
            return
        for magnitude in range(gap.magnitude - 1, gap.magnitude + 2):
            peak, overall = self.table.get((key, magnitude), (0, 0))
            self.table[key, magnitude] = (
                max(peak, LEEWAY * gap.peak),
                max(overall, LEEWAY * gap.overall),
            )
