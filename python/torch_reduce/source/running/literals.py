"""Spells a value of the running program, or one like it, as Python."""

from __future__ import annotations

import math
from typing import Any

import torch

from ...internals.core import is_functorch_wrapped

MOST_SPELLED_ELEMENTS = 8
MOST_ITEMS = 8
LONGEST = 200


def is_constant(value: object) -> bool:
    if type(value) in (tuple, torch.Size):
        return all(map(is_constant, value))  # type: ignore[call-overload]
    return value is None or type(value) in (bool, int, float, str, torch.dtype, torch.device)


def kind_of(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return "tensor"
    if isinstance(value, torch.nn.Module):
        return "module"
    if is_constant(value):
        return "constant"
    if isinstance(value, (list, tuple, dict, set)):
        return "container"
    return "callable" if callable(value) else "object"


def literal_of(value: Any, depth: int = 0) -> str:
    """Empty where nothing short stands for it."""
    text = ""
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        text = tensor_like(value)
    elif type(value) is torch.device:
        text = repr(value.type)
    elif type(value) is float and not math.isfinite(value):
        text = f"float('{value}')"
    elif type(value) in (tuple, list, torch.Size, dict) and depth < 2 and len(value) <= MOST_ITEMS:
        text = container_like(value, depth + 1)
    elif is_constant(value) and not isinstance(value, tuple):
        text = repr(value)
    return text if len(text) <= LONGEST else ""


def container_like(value: Any, depth: int) -> str:
    parts = [literal_of(item, depth) for item in value]
    if isinstance(value, dict):
        values = [literal_of(item, depth) for item in value.values()]
        pairs = ", ".join(f"{key}: {item}" for key, item in zip(parts, values))
        return f"{{{pairs}}}" if all(parts + values) else ""
    items = ", ".join(parts)
    text = f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(parts) == 1)})"
    return text if all(parts) else ""


def tensor_like(tensor: torch.Tensor) -> str:
    is_batched = is_functorch_wrapped(tensor)
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta or is_batched:
        return ""
    sizes = ", ".join(map(str, tensor.shape)) or "()"
    options = [f"device={tensor.device.type!r}"] * (tensor.device.type != "cpu")
    typed = [f"dtype={tensor.dtype}"] * (
        tensor.dtype not in (torch.float32, torch.int64, torch.bool)
    )
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    if tensor.is_floating_point() or tensor.is_complex():
        is_positive = tensor.is_floating_point() and bool((tensor.detach().float() >= 0).all())
        maker = "rand" if is_positive and tensor.numel() > MOST_SPELLED_ELEMENTS else "randn"
        options += ["requires_grad=True"] * (tensor.requires_grad and not is_parameter)
        text = f"torch.{maker}({', '.join([sizes, *typed, *options])})"
        return f"torch.nn.Parameter({text})" if is_parameter else text
    if 0 < tensor.numel() <= MOST_SPELLED_ELEMENTS:
        return f"torch.tensor({', '.join([str(tensor.tolist()), *typed, *options])})"
    if tensor.dtype == torch.bool:
        return f"torch.rand({', '.join([sizes, *options])}) > 0.5"
    low, high = (int(tensor.min()), int(tensor.max())) if tensor.numel() else (0, 0)
    bounds = [str(low)] * (low < 0) + [str(high + 1), str(tuple(tensor.shape))]
    return f"torch.randint({', '.join([*bounds, *typed, *options])})"
