"""PyTorch's objects in the program's serialised form, which docs/formats.md describes."""

from __future__ import annotations

import hashlib
import math
import os
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from ..common.errors import Unusable
from ..common.tensor_files import dtype_name, fingerprint, is_bulky, memory_of, whole_storage

# Pieces this small reuse their memory on the host, which spares a page fault for every 4 kB.
ELEMENTS_IN_A_PIECE = 1 << 22
# Schemas give these defaults as the numbers of C++ enums.
ENUM_DEFAULTS: dict[str, dict[int, object]] = {
    "ScalarType": {4: torch.int64, 6: torch.float32},
    "MemoryFormat": {0: torch.contiguous_format, 1: torch.preserve_format},
    "Layout": {0: torch.strided},
}
CONSTANT_KINDS = {
    torch.dtype: "dtype",
    torch.layout: "layout",
    torch.memory_format: "memory_format",
}


def device_name(device: torch.device) -> str:
    return str(device) if device.index else device.type


def encode(argument: Any, value_of: Callable[[Tensor], int]) -> Any:
    if isinstance(argument, Tensor):
        return {"value": value_of(argument)}
    if isinstance(argument, (list, tuple)):
        return [encode(item, value_of) for item in argument]
    if isinstance(argument, float) and not math.isfinite(argument):
        return {"float": str(argument)}
    if isinstance(argument, complex):
        return {"real": encode(argument.real, value_of), "imag": encode(argument.imag, value_of)}
    if isinstance(argument, torch.device):
        return {"kind": "device", "name": device_name(argument)}
    if type(argument) in CONSTANT_KINDS:
        return {"kind": CONSTANT_KINDS[type(argument)], "name": str(argument).partition(".")[2]}
    if argument is None or isinstance(argument, (bool, int, float, str)):
        return argument
    raise Unusable(f"an argument of type {type(argument).__name__} is not supported")


def describe_parameter(parameter: Any) -> dict[str, Any]:
    description = {
        "name": parameter.name,
        "keyword_only": parameter.kwarg_only,
        "written": bool(parameter.alias_info and parameter.alias_info.is_write),
        "optional": isinstance(parameter.type, torch.OptionalType),
    }
    if parameter.has_default_value():
        default = parameter.default_value
        for enum, members in ENUM_DEFAULTS.items():
            if enum in str(parameter.real_type):
                default = members.get(default, default)
        description["default"] = encode(default, id)
    return description


def describe_op(op: Any) -> dict[str, Any]:
    return {
        "name": op._schema.name,
        "overload": op._schema.overload_name,
        "random": torch.Tag.nondeterministic_seeded in op.tags,
        "parameters": [describe_parameter(parameter) for parameter in op._schema.arguments],
    }


def require_dense(tensor: Tensor) -> None:
    refused = {
        "nested": tensor.is_nested,
        "quantized": tensor.is_quantized,
        "MKL-DNN": tensor.is_mkldnn,
        "sparse": tensor.layout != torch.strided,
        "distributed": type(tensor).__name__ == "DTensor",
        "meta": tensor.is_meta,
        type(tensor).__name__: hasattr(tensor, "__tensor_flatten__"),
    }
    for name, holds in refused.items():
        if holds:
            raise Unusable(f"{name} tensors are not supported")


class Inspector:
    """Describes tensors, and writes the memory of some to the store."""

    def __init__(self, store: Path) -> None:
        self.store = store
        self.storages: dict[int, tuple[int, object]] = {}
        self.files: dict[int, str] = {}

    def type_of(self, tensor: Tensor) -> dict[str, Any]:
        require_dense(tensor)
        storage = tensor.untyped_storage()
        if storage._cdata not in self.storages:
            # A weak reference frees the memory, but keeps its address from being used again.
            self.storages[storage._cdata] = len(self.storages), StorageWeakRef(storage)
        number, _ = self.storages[storage._cdata]
        return {
            "dtype": dtype_name(tensor.dtype),
            "device": device_name(tensor.device),
            "sizes": list(tensor.shape),
            "strides": list(tensor.stride()),
            "offset": tensor.storage_offset(),
            "storage": number,
            "storage_elements": storage.nbytes() // tensor.element_size(),
            "requires_grad": tensor.requires_grad,
        }

    def record(self, value: int, tensor: Tensor, role: str, name: str) -> dict[str, Any]:
        require_dense(tensor)
        plain = tensor.resolve_conj().resolve_neg()
        described = self.type_of(plain)
        if described["storage"] not in self.files:
            self.files[described["storage"]] = self.stored(whole_storage(plain))
        file = self.files[described["storage"]]
        return {"id": value, "type": described, "file": file, "role": role, "name": name}

    def stored(self, data: Tensor) -> str:
        """Its name in the store. A GPU's large tensor leaves the device only if it is new there."""
        if is_bulky(data):
            name = hashlib.sha1(repr((data.nbytes, fingerprint(data))).encode()).hexdigest()
        else:
            data = data.cpu()
            name = hashlib.sha1(memory_of(data)).hexdigest()
        if not (self.store / name).exists():
            # Whoever finds the name must find all of the bytes.
            partial = self.store / f".{name}.{os.getpid()}.partial"
            with partial.open("wb") as file:
                for piece in data.split(ELEMENTS_IN_A_PIECE):
                    on_host = piece.cpu()
                    file.write(memory_of(on_host))
            partial.replace(self.store / name)
        return name
