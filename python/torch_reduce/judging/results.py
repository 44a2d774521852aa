"""What a run has left behind, as a flat table that can be compared with another run's."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..common.tensor_files import dtype_name
from ..internals.core import storage_key
from .floats import inner_tensors


class Section(enum.IntEnum):
    """In the order in which differences count."""

    MEMORY, RESULT, STATE, GRADIENT = range(4)


class Key(NamedTuple):
    section: Section
    name: str
    position: int = 0  # Within its section.
    aspect: str = ""  # Of a tensor, other than its values.
    part: str = ""  # Of a subclass with several inner tensors, such as `.scale`.

    @property
    def whole(self) -> Key:
        return self._replace(part="")


Results = dict[Key, Any]


@dataclass(frozen=True)
class Shown:
    """A value that is compared in one form and shown in another."""

    compared: Any
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text


def is_dense(tensor: Tensor) -> bool:
    is_special = tensor.is_nested or tensor.is_quantized or tensor.is_meta
    is_wrapper = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return tensor.layout == torch.strided and not is_special and not is_wrapper


def awaited(tensor: Tensor) -> Tensor:
    """The result of a collective may still be on its way."""
    wait = getattr(type(tensor), "trigger_wait", None)
    if wait is not None:
        wait(tensor)
    return tensor


def parts_of(tensor: Tensor) -> dict[str, Tensor]:
    """Its values as plain dense tensors, each under the attributes that lead to it."""
    if is_dense(tensor):
        return {"": tensor.detach() if type(tensor) is Tensor else tensor.data.as_subclass(Tensor)}
    if tensor.is_meta:
        return {"": torch.empty(0, device="cpu")}
    if tensor.is_nested:  # Its inner tensors have gaps and caches, which are no part of its value.
        rows = tensor.detach().unbind()
        shapes = torch.tensor([row.shape for row in rows], device="cpu")
        return {"": torch.cat([row.flatten() for row in rows]), ".shape": shapes}
    inner = inner_tensors(awaited(tensor))
    # One side may have waited for a collective, and so be rid of the wrapper around its result.
    if len(inner) == 1:
        return parts_of(*inner.values())
    if inner:
        return {f".{name}{path}": y for name, x in inner.items() for path, y in parts_of(x).items()}
    return {"": tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()}


def parts_among(results: Results, keys: Collection[Key]) -> Iterator[tuple[Key, Tensor]]:
    for whole in dict.fromkeys(key.whole for key in keys):
        if isinstance(results.get(whole), Tensor):
            for path, part in parts_of(results[whole]).items():
                if (key := whole._replace(part=path)) in keys:
                    yield key, part


def form_of(value: Any) -> Any:
    """All of a value but a tensor's elements."""
    if not isinstance(value, Tensor):
        return value
    return f"a tensor of {dtype_name(value.dtype)}{[] if value.is_nested else list(value.shape)}"


def comparable(value: Any) -> Any:
    if isinstance(value, (float, complex)):
        # It is likely to come from a float32 tensor, and to round as that does.
        dtype = torch.float32 if isinstance(value, float) else torch.complex64
        return torch.tensor(value, dtype=dtype, device="cpu")
    # By its quotes, a report knows where the program's own text begins and ends.
    return repr(value) if isinstance(value, (str, bytes)) else value


def aspects_of(tensor: Tensor, sharers: Mapping[int, str] | None) -> dict[str, Any]:
    """Its layout counts if `sharers` is given, which names the inputs by their storages."""
    aspects: dict[str, Any] = {"requires_grad": tensor.requires_grad}
    if hasattr(tensor, "placements"):
        aspects["placements"] = str(tensor.placements)
    if sharers is not None and is_dense(tensor) and tensor.numel():
        aspects["storage"] = sharers.get(storage_key(tensor), "new memory")
        telling = [stride for stride, size in zip(tensor.stride(), tensor.shape) if size > 1]
        aspects["strides"] = Shown(telling, str(list(tensor.stride())))
    return aspects


def output_key(position: int, count: int) -> Key:
    return Key(Section.RESULT, "the output" if count == 1 else f"output {position}", position)


def memory_key(position: int, name: str) -> Key:
    return Key(Section.MEMORY, f"the memory of {name}", position)


def gradient_key(position: int, name: str) -> Key:
    return Key(Section.GRADIENT, f"the gradient of {name}", position)


def with_aspects(key: Key, value: Any, aspects: Mapping[str, Any]) -> Results:
    return {key: value, **{key._replace(aspect=name): x for name, x in aspects.items()}}
