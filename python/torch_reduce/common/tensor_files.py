"""Tensors as files of raw bytes, which any version of PyTorch can read."""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype)[len("torch.") :]


def whole_storage(tensor: Tensor) -> Tensor:
    return torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())


def raw_bytes(tensor: Tensor) -> Tensor:
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return flat.as_strided((flat.numel(),), (1,)).view(torch.uint8)


def same_bytes(first: Tensor, second: Tensor) -> bool:
    ours, theirs = raw_bytes(first), raw_bytes(second).to(first.device)
    # Every weight is compared after every run, and words are compared as fast as bytes.
    if all(x.numel() and x.numel() % 8 == x.storage_offset() % 8 == 0 for x in (ours, theirs)):
        return torch.equal(ours.view(torch.int64), theirs.view(torch.int64))
    return torch.equal(ours, theirs)


def memory_of(tensor: Tensor) -> memoryview:
    """The bytes of a contiguous CPU tensor, valid while it lives."""
    size = tensor.numel() * tensor.element_size()
    return memoryview((ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b"")


class SavedTensors:
    """Stands for the tuple that a reproducer loads from its data file."""

    def __init__(self, descriptions: list[dict[str, Any]]) -> None:
        self.descriptions = descriptions

    def __getitem__(self, index: int) -> Tensor:
        description = self.descriptions[index]
        tensor = torch.empty(description["sizes"], dtype=getattr(torch, description["dtype"]))
        with Path(description["file"]).open("rb") as file:
            file.readinto(memory_of(tensor))
        return tensor
