"""Whether a backward agrees with its own forward, by finite differences.

It is for calls that draw random numbers: no plain run draws the ones that the real call did.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .effects import Effects
from .graphs import Mode
from .journal import Fault
from .rehearsals import Rehearsals, gradient_keys

# Of the inputs' norm. Half precision needs a step that its rounding does not swallow.
STEP, HALF_STEP = 1e-3, 1e-2
# Plain code must come this close, or kinks and custom derivatives make the test meaningless.
TRUSTED_ERROR = 0.02
LEAST_FAULT = 0.1


def dot(first: Tensor, second: Tensor) -> float:
    return (first.detach().double() * second.detach().double()).sum().item()


def slope_ratio(rehearsals: Rehearsals, mode: Mode, gradients: Effects, share: float) -> float:
    """How fast the forward changes along the gradient, over how fast the gradient says it does."""
    call, tensors = rehearsals.call, rehearsals.call.state.tensors
    moved = {
        real: gradients[key]
        for real, key in gradient_keys(call).items()
        if key in gradients and tensors[real].layout and gradients[key].layout == torch.strided
    }
    before = {real: tensors[real].alias(tensors[real].memory.before) for real in moved}
    norms = [math.sqrt(sum(dot(x, x) for x in group.values())) for group in (before, moved)]
    step = share * norms[0] / (norms[1] or math.inf)
    measured = predicted = 0.0
    for sign in (1, -1):
        copies = {tensors[real].memory: tensors[real].memory.before.clone() for real in moved}
        for real, gradient in moved.items():
            point = tensors[real].alias(copies[tensors[real].memory])
            point.copy_(before[real] + gradient * (sign * step))
            predicted += sign * dot(point.double() - before[real].double(), gradient)
        cotangents, rehearsals.cotangents = rehearsals.cotangents, {}
        effects = rehearsals.effects(mode, lambda memory, c=copies: c.get(memory, memory.before))
        rehearsals.cotangents = cotangents
        if any(
            key not in effects or effects[key].shape != x.shape for key, x in cotangents.items()
        ):
            return math.nan
        measured += sign * sum(dot(effects[key], x) for key, x in cotangents.items())
    return measured / predicted if predicted else math.nan


def contradiction(rehearsals: Rehearsals, real: Effects, plain: Effects) -> Fault | None:
    tensors = (*real.values(), *rehearsals.cotangents.values())
    if any(x.is_complex() for x in tensors):
        return None
    is_half = rehearsals.call.ambient.autocast or any(x.element_size() == 2 for x in tensors)
    share = HALF_STEP if is_half else STEP
    ratio = slope_ratio(rehearsals, Mode.AGAIN, real, share)
    if not rehearsals.together(abs(ratio - 1) > LEAST_FAULT):
        return None
    finer = slope_ratio(rehearsals, Mode.AGAIN, real, share / 2)
    trusted = slope_ratio(rehearsals, Mode.PLAIN, plain, share)
    if not (
        abs(ratio - 1) > LEAST_FAULT and max(abs(trusted - 1), abs(finer - ratio)) < TRUSTED_ERROR
    ):
        return None
    return Fault(
        "gradient",
        "own forward",
        "the gradient contradicts the call's own forward: with the same random numbers, the "
        f"result changes along it {ratio:.2f} times as fast as it says",
    )
