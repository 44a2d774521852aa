"""What can be asked of compiled code that draws other random numbers than eager code does."""

from __future__ import annotations

import math
from typing import Callable

import torch
from torch import Tensor

from ..judging.fault import Fault
from ..judging.judge import KINDS
from ..judging.references import NO_MODE, Change
from ..judging.results import Key, Results, Section, is_dense
from ..judging.tolerance import RELATIVE_TOLERANCES
from .replay import Function, Replay

STATISTICS = ("mean", "standard deviation", "share of zeros")
# If one distribution gave both groups, they would lie wholly apart less than once in 100 million.
FEW_DRAWS, EAGER_DRAWS, COMPILED_DRAWS = 6, 24, 12
# Of the inputs' norm. Half precision needs a step that its rounding does not swallow.
STEP, HALF_STEP = 1e-3, 1e-2
# Eager code must come this close, or kinks and custom derivatives make the test meaningless.
TRUSTED_ERROR = 0.02
LEAST_FAULT = 0.1
Statistics = dict[tuple[Key, str], float]


def statistics_of(results: Results) -> Statistics:
    found = {}
    for key, value in results.items():
        if isinstance(value, Tensor) and is_dense(value) and value.numel():
            x = (value.abs() if value.is_complex() else value).detach().float()
            figures = torch.stack([x.mean(), x.std(correction=0), (x == 0).float().mean()])
            found.update({(key, name): x for name, x in zip(STATISTICS, figures.tolist())})
    return found


def fault_in_distribution(
    replay: Replay, real: Results, compiled: Callable[[], Function | None]
) -> Fault | None:
    """A statistic is wrong if every seed puts it far outside the range that eager's seeds give."""

    def drawn(function: Function, seed: int) -> Statistics:
        with replay.seeded(seed):
            return statistics_of(replay.results(function))

    def side_of(place: tuple[Key, str], value: float) -> int:
        values = [each.get(place, math.nan) for each in eager]
        low, high = min(values), max(values)
        size = abs(eager[0].get((place[0], STATISTICS[1]), 0)) + abs(high)
        margin = high - low + 4 * size * RELATIVE_TOLERANCES.get(real[place[0]].dtype, 0)
        return (value > high + margin) - (value < low - margin) if low < high else 0

    found = statistics_of(real)
    eager: list[Statistics] = []
    for count in (FEW_DRAWS, EAGER_DRAWS):
        eager += [drawn(replay.eager, seed) for seed in range(len(eager), count)]
        sides = {place: side for place, x in found.items() if (side := side_of(place, x))}
        if not sides:
            return None
    function = compiled()
    for seed in range(COMPILED_DRAWS) if function else ():
        assert function is not None
        again = drawn(function, seed)
        sides = {p: side for p, side in sides.items() if side_of(p, again.get(p, math.nan)) == side}
        if not sides:
            return None
    if function is None:
        return None
    key, name = place = next(iter(sides))
    values = [each[place] for each in eager]
    message = (
        f"the {name} of {key.name}, which is random, is {found[place]:.4g}; "
        f"with {len(eager)} seeds, eager gives {min(values):.4g} to {max(values):.4g}"
    )
    return Fault(KINDS[key.section], "distribution", message, key.name)


def dot(first: Tensor, second: Tensor) -> float:
    return (first.detach().double() * second.detach().double()).sum().item()


def slope_ratio(replay: Replay, function: Function, gradients: Results, share: float) -> float:
    """How fast the forward changes along the gradient, over how fast the gradient says it does."""
    snapshot = replay.snapshot
    moved = {
        snapshot.inputs[key.position]: gradient
        for key, gradient in gradients.items()
        if snapshot.inputs[key.position].layout and gradient.layout == torch.strided
    }
    pristine = {memory: memory.before for memory in snapshot.memories}
    before = {each: each.build(pristine).detach() for each in moved}
    norms = [math.sqrt(sum(dot(x, x) for x in group.values())) for group in (before, moved)]
    step = share * norms[0] / (norms[1] or math.inf)
    cotangents = {k: x for k, x in replay.cotangents.items() if k.section is Section.RESULT}
    measured = predicted = 0.0
    for sign in (1, -1):
        copies = {each.memories[0]: each.memories[0].before.clone() for each in moved}
        for each, gradient in moved.items():
            point = each.build(copies).detach()
            point.copy_(before[each] + gradient * (sign * step))
            predicted += sign * dot(point.double() - before[each].double(), gradient)
        by_flat = {id(memory.before): copy for memory, copy in copies.items()}
        with replay.forward_only():
            change = Change(lambda flat, moved=by_flat: moved.get(id(flat), flat))  # type: ignore[misc]
            results = replay.results(function, NO_MODE, change)
        if any(results[key].shape != x.shape for key, x in cotangents.items()):
            return math.nan
        measured += sign * sum(dot(results[key], x) for key, x in cotangents.items())
    return measured / predicted if predicted else math.nan


def fault_in_gradcheck(
    replay: Replay, compiled: Function, real: Results, eager: Results
) -> Fault | None:
    """Whether the real backward agrees with its own forward, by finite differences."""
    tensors = (*real.values(), *replay.cotangents.values())
    if any(x.is_complex() or not is_dense(x) for x in tensors):
        return None
    is_half = replay.autocast or any(x.element_size() == 2 for x in tensors)
    share = HALF_STEP if is_half else STEP
    ratio = slope_ratio(replay, compiled, real, share)
    if not abs(ratio - 1) > LEAST_FAULT:
        return None
    finer = slope_ratio(replay, compiled, real, share / 2)
    trusted = slope_ratio(replay, replay.eager, eager, share)
    if not max(abs(trusted - 1), abs(finer - ratio)) < TRUSTED_ERROR:
        return None
    return Fault(
        "gradient",
        "own forward",
        "the gradient contradicts the call's own forward: with the same random numbers, the "
        f"result changes along it {ratio:.2f} times as fast as it says",
    )
