"""Lets a model be recorded without changing it or its arguments."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterator
from typing import Any

import torch
from torch import Tensor

from ..internals.core import tree_map_only
from .encoding import require_dense

ORIGINAL = "_torch_reduce_original"


def original_of(tensor: Tensor) -> int:
    """The id of the tensor that this one is a copy of, or else its own."""
    return int(vars(tensor).get(ORIGINAL, id(tensor)))


def copied(arguments: Any, spared: Container[int] = ()) -> Any:
    """With the same layouts, and sharing memory in the same way. `spared` storages stay shared."""
    storages: dict[int, Any] = {}

    def copy(tensor: Tensor) -> Tensor:
        require_dense(tensor)
        storage = tensor.untyped_storage()
        if storage._cdata in spared:
            return tensor
        if storage._cdata not in storages:
            storages[storage._cdata] = storage.clone()
        clone = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        clone.set_(storages[storage._cdata], tensor.storage_offset(), tensor.shape, tensor.stride())
        clone.requires_grad_(tensor.requires_grad)
        # A model may write to what is no leaf.
        is_whole = clone.numel() * clone.element_size() == storage.nbytes()
        clone = clone.clone() if tensor.grad_fn is not None and is_whole else clone
        vars(clone)[ORIGINAL] = original_of(tensor)
        return clone

    with torch.enable_grad():
        return tree_map_only(Tensor, copy, arguments)


def gpus_in_use() -> list[int]:
    return [torch.cuda.current_device()] if torch.cuda.is_initialized() else []


@contextlib.contextmanager
def undone(module: object) -> Iterator[None]:
    """Afterwards the module's buffers, the grad mode and the random streams are as before."""
    buffers = list(module.buffers()) if isinstance(module, torch.nn.Module) else []
    saved = [buffer.detach().clone() for buffer in buffers]
    try:
        with torch.random.fork_rng(gpus_in_use()), torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    finally:
        for buffer, before in zip(buffers, saved):
            buffer.data.copy_(before)
