"""The floats in a value, also where a tensor subclass wraps them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..internals.core import tree_leaves


def is_inexact(dtype: torch.dtype) -> bool:
    return (dtype.is_floating_point or dtype.is_complex) and dtype.itemsize > 1


def widened(dtype: torch.dtype) -> torch.dtype:
    if not is_inexact(dtype):
        return dtype
    return torch.complex128 if dtype.is_complex else torch.float64


def is_dense_float(value: object) -> bool:
    return (
        isinstance(value, Tensor)
        and is_inexact(value.dtype)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_meta or hasattr(value, "__tensor_flatten__"))
    )


def inner_tensors(value: object) -> dict[str, Tensor]:
    """Those that a subclass wraps, by their attributes."""
    if not isinstance(value, Tensor) or not hasattr(value, "__tensor_flatten__"):
        return {}
    members = {name: getattr(value, name) for name in value.__tensor_flatten__()[0]}
    return {name: member for name, member in members.items() if isinstance(member, Tensor)}


def floats_of(value: Any) -> list[Tensor]:
    """The dense tensors that hold its elements as floats.

    A quantised tensor has none. Its scales must stay as they are, since its clones may share them.
    """
    if is_dense_float(value):
        return [value]
    inner = inner_tensors(value).values()
    most = max((x.numel() for x in inner), default=0)
    return [y for x in inner if (x.dtype, x.numel()) == (value.dtype, most) for y in floats_of(x)]


def floats_in(values: object) -> list[Tensor]:
    return [x for value in tree_leaves(values) for x in floats_of(value)]


def widen(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return widened(value)
    return value.to(widened(value.dtype)) if floats_of(value) else value
