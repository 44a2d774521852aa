"""Lets a model be recorded without changing it or its arguments."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .encoding import require_dense

ORIGINAL = "_torch_reduce_original"


def original_of(tensor: Tensor) -> int:
    """The id of the tensor that this one is a copy of, or else its own."""
    return int(vars(tensor).get(ORIGINAL, id(tensor)))


def copied(arguments: Any) -> Any:
    """With the same layouts, and sharing memory in the same way."""
    storages: dict[int, Any] = {}

    def copy(tensor: Tensor) -> Tensor:
        require_dense(tensor)
        storage = tensor.untyped_storage()
        if storage._cdata not in storages:
            storages[storage._cdata] = storage.clone()
        twin = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        twin.set_(storages[storage._cdata], tensor.storage_offset(), tensor.shape, tensor.stride())
        twin.requires_grad_(tensor.requires_grad)
        # A model may write to what is no leaf.
        is_whole = twin.numel() * twin.element_size() == storage.nbytes()
        twin = twin.clone() if tensor.grad_fn is not None and is_whole else twin
        vars(twin)[ORIGINAL] = original_of(tensor)
        return twin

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
