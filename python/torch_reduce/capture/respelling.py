"""Records the calls that C++ makes, for TorchScript or autograd, as Python would have made them.

Inductor's patterns do not match `div.Scalar`, and that hides real faults.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .builder import Json
from .recorder import Recorder, tensors_in

TAKE_NUMBERS_AS_TENSORS = {f"aten::{name}" for name in ("add", "sub", "mul", "div", "floor_divide")}


def tensor_overload(schema: Any) -> Any:
    """The overload that Python calls with a number, where that is the one for tensors."""
    if schema.name.rstrip("_") not in TAKE_NUMBERS_AS_TENSORS:
        return None
    overload = schema.overload_name.replace("Scalar", "Tensor")
    if schema.name == "aten::floor_divide" and overload in ("", "Tensor"):
        return torch.ops.aten.floor_divide.default
    packet = getattr(torch.ops.aten, schema.name.partition("::")[2])
    return getattr(packet, overload) if overload.startswith("Tensor") else None


def respelled(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    schema = func._schema
    given = {**dict(zip((parameter.name for parameter in schema.arguments), args)), **kwargs}
    if schema.name == "aten::_convolution":
        dims, kind = len(given["stride"]), "conv_transpose" if given["transposed"] else "conv"
        overload = "input" if given["transposed"] and dims > 1 else "default"
        other = getattr(getattr(torch.ops.aten, f"{kind}{dims}d"), overload)
    else:
        other = tensor_overload(schema) if schema.overload_name.startswith("Scalar") else None
    if other is None:
        return func, args, kwargs
    wanted = [parameter for parameter in other._schema.arguments if parameter.name in given]
    return (
        other,
        [given[parameter.name] for parameter in wanted if not parameter.kwarg_only],
        {parameter.name: given[parameter.name] for parameter in wanted if parameter.kwarg_only},
    )


def with_expressions(argument: Any, number: Any) -> Any:
    if isinstance(argument, list) and isinstance(number, list) and len(argument) == len(number):
        return list(map(with_expressions, argument, number))
    return getattr(number, "expression", argument) if argument == number else argument


class RespellingRecorder(Recorder):
    def __init__(self, store: Path) -> None:
        super().__init__(store)
        # For each argument of the next call, the number that it is, perhaps a tracked one.
        self.numbers: list[Any] = []
        self.computed: set[int] = set()
        self.problem: Exception | None = None  # TorchScript's interpreter drops it, words and all.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and PyTorch would import Dynamo to see to that."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = tensors_in((args, kwargs))
        has_data = any(x.dim() > 0 or self.is_computed(x) for x in operands)
        try:
            result = self.record(*respelled(func, args, kwargs or {}))
        except Exception as problem:
            self.problem = problem
            raise
        if has_data:
            self.computed.update(map(self.value_of, tensors_in(result)))
        return result

    def is_computed(self, tensor: Tensor) -> bool:
        """Whether recorded calls made it from more than numbers, as a trace's sizes are."""
        known = self.builder.values.get(tensor._cdata)
        return known is not None and known.number in self.computed

    def arguments_of(self, op: Json, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        arguments = super().arguments_of(op, args, kwargs)
        return list(with_expressions(arguments, self.numbers))
