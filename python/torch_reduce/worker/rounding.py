"""Measures what each segment of a graph adds to the rounding error of its outputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypedDict

import torch
from torch import Tensor

from ..capture.plain import run_plainly
from ..common.errors import Unusable, cause_of
from ..judging.floats import is_dense_float, widen
from ..judging.rounding import LARGE_INPUT, Exact
from .check_request import CheckRequest
from .checking import Checker
from .evaluating import compiled, defined_by
from .runs import Runner

# More weights than this are widened for each op that reads them.
MOST_WIDE_ELEMENTS = 1 << 28
# How much of the compiled side's difference from eager a rounding that it lacks may leave open.
LEFT_OPEN = 0.25


class Segment(TypedDict):
    statements: list[str]
    state: list[tuple[int, int]]


class RoundingRequest(TypedDict):
    """oracles/rounding.h has the meanings."""

    definitions: str
    inputs: list[int]
    outputs: list[int]
    views_of_inputs: list[str]
    segments: list[Segment]
    compiles: bool


class RoundingError(TypedDict):
    error: float
    share: float


class SegmentErrors(TypedDict):
    eager: RoundingError
    compiled: RoundingError | None
    share: float
    is_left_out: bool


def gap(one: Tensor, other: Tensor) -> Tensor:
    difference: Tensor = widen(one) - widen(other)
    return difference.nan_to_num(0, 0, 0)


def norm(x: Tensor) -> float:
    return float(widen(x).nan_to_num(0, 0, 0).norm())


def size_of(*sides: Tensor) -> float:
    """Of the larger, since an exact result may be zero."""
    return max(map(norm, sides)) or 1


class Float64Runs:
    """Of the graph from some segment on."""

    def __init__(self, request: RoundingRequest, inputs: list[Tensor]) -> None:
        self.request, self.mode = request, Exact()
        fits = sum(x.numel() for x in inputs) <= MOST_WIDE_ELEMENTS
        self.scope = dict(defined_by(request["definitions"]))
        for value, x in zip(request["inputs"], map(Tensor.detach, inputs)):
            self.scope[f"v{value}"] = widen(x) if fits or x.numel() <= LARGE_INPUT else x
        self.execute(request["views_of_inputs"], self.scope)

    def execute(self, statements: list[str], scope: dict[str, Any]) -> None:
        with run_plainly(), self.mode:
            for statement in statements:
                exec(compiled(statement), scope)

    def after(self, number: int, run: list[Tensor]) -> list[Tensor] | None:
        """The outputs, from the state that a run had after that segment."""
        segments = self.request["segments"][number:]
        state = {f"v{value}": widen(run[place]).clone() for value, place in segments[0]["state"]}
        try:
            for segment in segments[1:]:
                scope = self.scope | state
                self.execute(segment["statements"], scope)
                state = {f"v{value}": scope[f"v{value}"] for value, _ in segment["state"]}
        except RuntimeError as error:
            if cause_of(error):
                raise
            return None  # An op needs a layout that the copy lacks.
        return [(self.scope | state)[f"v{value}"] for value in self.request["outputs"]]

    def gains(self, run: list[Tensor], exact: list[Tensor], kept: list[int]) -> Iterator[Any]:
        """For each segment, what it adds to the error of each output that is `kept`."""
        before = exact
        for number in range(len(self.request["segments"])):
            after = self.after(number, run) or before
            yield [gap(after[i], before[i]) for i in kept]
            before = after


def error_after(segment: Segment, run: list[Tensor], exact: list[Tensor]) -> float:
    places = [place for _, place in segment["state"] if is_dense_float(exact[place])]
    if not places:
        return 0
    ours, theirs = run[places[-1]], exact[places[-1]]
    return norm(gap(ours, theirs)) / size_of(ours, theirs)


def telling_outputs(count: int, exact: list[Tensor], sides: list[list[Tensor]]) -> list[int]:
    """A scalar, such as a loss, is what the user looks at."""
    floats = [i for i in range(count) if is_dense_float(exact[i])]
    inexact = [i for i in floats if any(norm(gap(side[i], exact[i])) for side in sides)]
    return [i for i in inexact if exact[i].numel() == 1] or inexact


def measure_rounding(checker: Checker, message: dict[str, Any]) -> dict[str, Any]:
    check: CheckRequest = message["check"]
    request: RoundingRequest = message["rounding"]
    checker.load(check)
    runner = Runner(checker.module, check)
    functions = [checker.module.f, *([checker.compile(check)] if request["compiles"] else [])]
    sides = [runner.run(each, 0, is_reference=False).outputs for each in functions]
    wide = runner.run_wide(checker.module.f, range(len(request["inputs"])))
    if wide is None:
        raise Unusable("some of its ops do not run in float64")
    exact, segments = wide.outputs, request["segments"]
    kept = telling_outputs(len(request["outputs"]), exact, sides)
    if not kept:
        raise Unusable("none of its outputs is a float with a rounding error")
    sizes = [size_of(exact[i], *(side[i] for side in sides)) for i in kept]
    apart = [gap(sides[0][i], sides[-1][i]) for i in kept]
    runs = Float64Runs(request, runner.make_inputs(is_reference=False))
    squares = torch.zeros(len(sides), len(segments), dtype=torch.float64)
    left_out = set()
    for i, side in enumerate(sides):
        for number, gains in enumerate(runs.gains(side, exact, kept)):
            squares[i, number] = sum((norm(x) / size) ** 2 for x, size in zip(gains, sizes))
            if i == 0 and any(norm(y - x) < LEFT_OPEN * norm(y) for x, y in zip(gains, apart)):
                left_out.add(number)
    own_shares = (squares / squares.sum(1, keepdim=True)).nan_to_num().tolist()
    answer = []
    for number, share in enumerate((squares.sum(0) / squares.sum()).nan_to_num().tolist()):
        eager, *others = (
            RoundingError(error=error_after(segments[number], side, exact), share=shares[number])
            for side, shares in zip(sides, own_shares)
        )
        answer.append(
            SegmentErrors(
                eager=eager,
                compiled=next(iter(others), None),
                share=share,
                is_left_out=number in left_out,
            )
        )
    return {"answer": answer}
