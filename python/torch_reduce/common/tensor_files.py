"""Tensors as files of raw bytes, which any version of PyTorch can read."""

from __future__ import annotations

import ctypes
import functools
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

LEAST_BULKY_BYTES = 4 << 20
# From here on, a copy costs more than it is worth that the storage can be resized.
LEAST_MAPPED_BYTES = 16 << 20
WORDS_IN_A_ROW = 1 << 22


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


@functools.cache
def multipliers(device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    drawn = torch.randint(1 << 62, [WORDS_IN_A_ROW], generator=generator, device="cpu")
    return (drawn * 2 + 1).to(device)


def fingerprint(tensor: Tensor) -> tuple[int, ...]:
    """Stands for a copy of a large tensor, to tell whether anything has written to it."""
    data = raw_bytes(tensor)
    whole = data.numel() // 4 * 4
    factors = multipliers(data.device)
    rows = data[:whole].view(torch.int32).split(WORDS_IN_A_ROW)
    sums = torch.stack([(row * factors[: len(row)]).sum() for row in rows])
    return (*sums.tolist(), *data[whole:].tolist())


def is_bulky(tensor: Tensor) -> bool:
    """On the CPU memory is cheaper, and a fingerprint slower than a comparison."""
    return not tensor.is_cpu and tensor.nbytes >= LEAST_BULKY_BYTES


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
        if Path(description["file"]).stat().st_size >= LEAST_MAPPED_BYTES:
            return self.mapped(index)
        tensor = torch.empty(description["sizes"], dtype=getattr(torch, description["dtype"]))
        with Path(description["file"]).open("rb") as file:
            file.readinto(memory_of(tensor))
        return tensor

    def mapped(self, index: int) -> Tensor:
        """Without a copy in memory, until it is written to. It must not be empty."""
        description = self.descriptions[index]
        sizes, dtype = description["sizes"], getattr(torch, description["dtype"])
        return torch.from_file(description["file"], False, math.prod(sizes), dtype=dtype).view(
            sizes
        )


class ResidentTensors(SavedTensors):
    """A large tensor stays on its device from run to run, until something writes to it."""

    def __init__(self, descriptions: list[dict[str, Any]]) -> None:
        super().__init__(descriptions)
        self.kept: dict[int, tuple[Tensor, int, tuple[int, ...]]] = {}

    def mapped(self, index: int) -> Tensor:
        if not self.is_intact(index):
            self.kept.pop(index, None)
            tensor = super().mapped(index).to(self.descriptions[index]["device"])
            self.kept[index] = tensor, tensor.untyped_storage().nbytes(), fingerprint(tensor)
        # Another tensor on the same memory, without the marks and gradient of an earlier run.
        return self.kept[index][0].data

    def is_intact(self, index: int) -> bool:
        if index not in self.kept:
            return False
        tensor, size, first = self.kept[index]
        return tensor.untyped_storage().nbytes() == size and fingerprint(tensor) == first
