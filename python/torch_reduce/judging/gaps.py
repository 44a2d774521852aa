"""How far two tensors are apart as wholes. Most calls of a long run need no more than that."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..common.tensor_files import same_bytes
from ..internals.core import foreach_norm, foreach_sub
from .results import Key, Section
from .tolerance import RELATIVE_TOLERANCES, wide

# A later gap needs no second look within this many times what rounding was seen to do.
LEEWAY = 2
# Noise of this share of the signal can hide a fault.
LOUD = 0.1
ELEMENTS_AT_ONCE, WIDE_ELEMENTS_AT_ONCE = 1 << 25, 1 << 21
MEASURABLE = RELATIVE_TOLERANCES.keys() - {torch.complex32}
ORDERS = (math.inf, 2)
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


def blocks_of(sides: Sides, count: int) -> list[Sides]:
    if sides.expected.numel() <= count:
        return [sides]
    return [
        Sides(*block)
        for block in zip(*(x.reshape(-1).split(count) for x in sides if x is not None))
    ]


def norms(aparts: Sequence[Tensor], sizes: Sequence[Tensor]) -> Tensor:
    """A row for each pair: the peak and the length of either."""
    dtype = torch.promote_types(aparts[0].dtype, torch.float32)
    columns = (
        foreach_norm(list(side), order, dtype) for side in (aparts, sizes) for order in ORDERS
    )
    return torch.stack([norm for column in columns for norm in column]).view(4, -1).T


def measured(blocks: list[Sides]) -> Tensor:
    """They share a device and a dtype, and take a few kernels in all."""
    aparts = foreach_sub([x.expected for x in blocks], [x.actual for x in blocks])
    return norms(
        aparts, [x.expected if x.before is None else x.expected - x.before for x in blocks]
    )


def measured_with_care(block: Sides) -> list[float]:
    """In float64, and without what is not finite on both sides."""
    want, got = wide(block.expected), wide(block.actual)
    same = (want == got) | (want.isnan() & got.isnan())
    apart = (want - got).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)
    size = (want if block.before is None else want - wide(block.before)).abs().nan_to_num(0, 0, 0)
    return norms([apart], [size])[0].tolist()


def quick_rows(pairs: dict[Key, Sides]) -> dict[Key, list[list[float]]]:
    """A row of norms for each block, with one wait for each device and dtype."""
    groups: dict[Any, list[tuple[Key, Sides]]] = collections.defaultdict(list)
    for key, sides in pairs.items():
        group = groups[sides.expected.device, sides.expected.dtype]
        group += [(key, block) for block in blocks_of(sides, ELEMENTS_AT_ONCE)]
    rows = collections.defaultdict(list)
    for group in groups.values():
        ends = itertools.accumulate(block.expected.numel() for _, block in group)
        batches = itertools.groupby(zip(ends, group), lambda pair: pair[0] // ELEMENTS_AT_ONCE)
        found = [measured([block for _, (_, block) in batch]) for _, batch in batches]
        for (key, _), row in zip(group, torch.cat(found).tolist()):
            rows[key].append(row)
    return rows


def gap_in(rows: list[list[float]]) -> Gap | None:
    peaks, lengths, peak_sizes, sizes = zip(*rows)
    peak, peak_size = max(peaks), max(peak_sizes)
    if not peak:
        return None
    if not peak_size:
        return Gap()
    overall = math.hypot(*lengths) / (math.hypot(*sizes) or math.nan)
    return Gap(peak / peak_size, overall, math.frexp(peak_size)[1] // 2)


def gaps_between(pairs: dict[Key, Sides]) -> dict[Key, Gap]:
    """Of those that differ. The sides have one shape."""
    gaps: dict[Key, Gap | None] = dict.fromkeys(pairs)
    floats = {}
    for key, (expected, actual, before) in pairs.items():
        if expected.dtype == actual.dtype and expected.dtype in MEASURABLE and expected.numel():
            floats[key] = Sides(expected, actual.to(expected.device), before)
        elif expected.dtype != actual.dtype or not same_bytes(expected, actual):
            gaps[key] = Gap()
    for key, rows in quick_rows(floats).items():
        if all(not (row[0] or row[1]) or all(SMALL < x < LARGE for x in row) for row in rows):
            gaps[key] = gap_in(rows)
        elif not same_bytes(*floats[key][:2]):
            blocks = blocks_of(floats[key], WIDE_ELEMENTS_AT_ONCE)
            gaps[key] = gap_in([measured_with_care(block) for block in blocks])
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
