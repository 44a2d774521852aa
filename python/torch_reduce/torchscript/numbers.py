"""What a TorchScript value would be in Python: a trace keeps sizes and scalars as tensors.

A number that came from a size is a `Tracked` one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..capture.size_tracking import Tracked, tracked

# Tracing does the arithmetic of sizes with these, on tensors that are no part of the model.
ARITHMETIC = {
    *("add", "add_", "sub", "sub_", "mul", "mul_", "div", "floor_divide", "pow", "neg"),
    *("reciprocal", "rsub", "to", "remainder", "floor", "ceil", "sqrt", "trunc", "detach"),
}
# Each with its name in a size expression, and how many operands it has there.
FUNCTIONS = {
    **{name: (name, 2) for name in ("add", "sub", "mul", "floordiv", "pow", "min", "max")},
    **{name: (name, 1) for name in ("neg", "sqrt", "floor", "ceil")},
    "div": ("truediv", 2),
    "floor_divide": ("floordiv", 2),
    "remainder": ("mod", 2),
    "Int": ("int", 1),
    "Float": ("float", 1),
}


class Item(NamedTuple):
    value: Any
    number: Any = None  # For a list of integers, a list.


def plain(value: Any) -> Item:
    return Item(value, value if type(value) in (int, float) else None)


def could_be_number(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and (value.dim(), value.is_cpu, value.requires_grad) == (0, True, False)
        and value.dtype in (torch.int64, torch.float64, torch.float32)
    )


def computes_a_number(name: str, inputs: Sequence[Item]) -> bool:
    tensors = [item for item in inputs if isinstance(item.value, Tensor)]
    return name == "NumToTensor" or (
        name in ARITHMETIC and bool(tensors) and all(item.number is not None for item in tensors)
    )


def followed(name: str, inputs: Sequence[Item], number: Any) -> Any:
    """The number that a node gave, with its expression if it comes from a size."""
    first = inputs[0].number if inputs else None
    if isinstance(first, list):
        index = inputs[1].value if name == "__getitem__" else len(first)
        # The list may have changed since.
        is_known = -len(first) <= index < len(first) and first[index] == number
        return first[index] if is_known else number
    is_cast = name in ("NumToTensor", "ScalarImplicit") or (
        name == "Int" and isinstance(first, int)
    )
    if is_cast and first is not None:
        return first
    function, count = FUNCTIONS.get(name, ("", 0))
    operands = [item.number for item in inputs[:count]]
    if len(operands) < count or None in operands or not any(map(is_tracked, operands)):
        return number
    rounds = name == "div" and len(inputs) > 2 and isinstance(inputs[2].value, str)
    return tracked(number, "floordiv" if rounds else function, operands)


def is_tracked(number: Any) -> bool:
    return isinstance(number, Tracked)
