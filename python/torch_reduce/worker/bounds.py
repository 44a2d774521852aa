"""Refuses a launch of a Triton kernel that an edit has taken outside its tensors.

Nothing else would: such a kernel only reads or spoils whatever lies there.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..internals.core import tree_map_only

MARGIN = 32 << 20


def launch_between_margins(launch: Any, given: Any, filler: int) -> list[Tensor]:
    """On copies, amid bytes of that value. Returns the copies."""
    rooms: dict[int, Tensor] = {}
    copies: list[Tensor] = []

    def moved(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage._cdata not in rooms:
            size = [storage.nbytes() + 2 * MARGIN]
            rooms[storage._cdata] = tensor.new_full(size, filler, dtype=torch.uint8)
        offset = tensor.storage_offset() + MARGIN // tensor.element_size()
        room = rooms[storage._cdata].untyped_storage()
        copy = tensor.new_empty(0).set_(room, offset, tensor.shape, tensor.stride())
        copies.append(without_repeats(copy).copy_(without_repeats(tensor)))
        return copy

    args, kwargs = tree_map_only(Tensor, moved, given)
    launch(*args, **kwargs)
    results = [copy.clone() for copy in copies]
    for copy in copies:
        pattern = copy.new_full([copy.element_size()], filler, dtype=torch.uint8)
        copy.copy_(pattern.view(copy.dtype)[0])
    if any((room != filler).any() for room in rooms.values()):
        raise RuntimeError("a kernel writes outside its tensors")
    return results


def without_repeats(tensor: Tensor) -> Tensor:
    sizes = [
        size if stride else min(size, 1) for size, stride in zip(tensor.shape, tensor.stride())
    ]
    return tensor.as_strided(sizes, tensor.stride())


def launch_in_bounds(_kernel: Any, launch: Any, _grid: Any, args: Any, kwargs: Any) -> Any:
    with torch.no_grad():
        runs = [launch_between_margins(launch, (args, kwargs), filler) for filler in (0, 0x7F)]
    for first, second in zip(*runs):
        # Atomic additions come in any order.
        if not torch.allclose(first.double(), second.double(), 1e-2, 1e-2, equal_nan=True):
            raise RuntimeError("a kernel reads outside its tensors")
    return launch(*args, **kwargs)
