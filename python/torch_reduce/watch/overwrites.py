"""Sees a program use an output that a later run of its graph has written over."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from ..common.tensor_files import same_bytes
from ..judging.results import is_dense, storage_key
from .snapshot import was_overwritten
from .untraced import untraced

MOST_COPIED_BYTES = 64 << 20
# They read no element.
HARMLESS = ("__get__", "__hash__", "__len__", "size", "dim", "numel", "stride", "is_inference")


def call_on_use(tensor: Tensor, action: Callable[[], None]) -> None:
    """An old result that nobody reads again does no harm, as in `y = f(x)` in a loop."""

    def dispatch(_kind: Any, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") not in HARMLESS:
            action()
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    members = {"__torch_function__": classmethod(untraced(dispatch))}
    tensor.__class__ = type("Tensor", (Tensor,), members)


class HeldOutputs:
    """Those of a graph's last run that the program still has, as its next run begins."""

    def __init__(self, outputs: Sequence[weakref.ref[Tensor]], inputs: Sequence[Tensor]) -> None:
        taken = {storage_key(x) for x in inputs if is_dense(x)}
        self.held = [
            (old, old.detach().clone() if old.nbytes <= MOST_COPIED_BYTES else None)
            for old in (reference() for reference in outputs)
            if old is not None
            and type(old) is Tensor
            and is_dense(old)
            and not was_overwritten(old)
            and storage_key(old) not in taken
        ]

    def overwritten(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """After that run. A CUDA graph may have marked one, which then raises when it is read."""
        addresses = {x.data_ptr() for x in outputs if is_dense(x) and x.numel()}
        return [
            old
            for old, before in self.held
            if not was_overwritten(old)
            and not any(old is new for new in outputs)
            and (old.data_ptr() in addresses if before is None else not same_bytes(before, old))
        ]
