"""Follows the sizes that eager Python code reads from its tensors, through its arithmetic.

Dynamo could do that too, but a fault can lie in how Dynamo does it.
"""

from __future__ import annotations

import math
import operator
from typing import Any, Callable

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .recorder import Recorder


class Tracked:
    """A number that knows the size expression that it came from."""

    expression: Any


class TrackedInt(Tracked, int):
    pass


class TrackedFloat(Tracked, float):
    pass


def tracked(number: Any, function: str, operands: list[Any]) -> Any:
    if not isinstance(number, (int, float)):
        return number
    result = TrackedInt(number) if isinstance(number, int) else TrackedFloat(number)
    result.expression = {
        "function": function,
        "of": [getattr(operand, "expression", operand) for operand in operands],
    }
    return result


def tracking(name: str, compute: Callable[..., Any], *, reflected: bool = False) -> Any:
    def method(*given: Any) -> Any:
        operands = list(reversed(given) if reflected else given)
        if not all(isinstance(operand, (int, float)) for operand in operands):
            return NotImplemented
        return tracked(compute(*(operand.real for operand in operands)), name, operands)

    return method


for _name in ("add", "sub", "mul", "floordiv", "mod", "pow", "truediv"):
    setattr(Tracked, f"__{_name}__", tracking(_name, getattr(operator, _name)))
    setattr(Tracked, f"__r{_name}__", tracking(_name, getattr(operator, _name), reflected=True))
for _function in (operator.neg, round, math.floor, math.ceil):
    setattr(Tracked, f"__{_function.__name__}__", tracking(_function.__name__, _function))


def tracked_in(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in tracked_in(item)]
    return [value] if isinstance(value, Tracked) else []


class SizeTracking(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = [*args, *(kwargs or {}).values()]
        self.recorder.symbols = [(number.real, number.expression) for number in tracked_in(given)]
        result = func(*args, **(kwargs or {}))
        if func not in (Tensor.size, Tensor.numel, Tensor.shape.__get__):  # type: ignore[attr-defined]
            return result
        tensor = {"value": self.recorder.value_of(args[0])}
        sizes = [tracked(size, "size", [tensor, dim]) for dim, size in enumerate(args[0].shape)]
        if func is Tensor.numel:
            return math.prod(sizes[1:], start=sizes[0]) if sizes else result
        return torch.Size(sizes) if isinstance(result, torch.Size) else sizes[given[1]]
