"""Sees a program use an output that a later run of its graph has written over."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import Any, Callable

from torch import Tensor

from ..common.tensor_files import same_bytes
from ..internals.core import no_subclass_function, storage_key
from ..internals.untraced import untraced
from ..judging.results import is_dense
from .snapshot import was_overwritten

MOST_COPIED_BYTES = 64 << 20
# They read no element.
HARMLESS = ("__get__", "__hash__", "__len__", "size", "dim", "numel", "stride", "is_inference")


def call_on_use(tensor: Tensor, action: Callable[[], None]) -> None:
    """An old result that nobody reads again does no harm, as in `y = f(x)` in a loop."""

    def dispatch(_kind: Any, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") not in HARMLESS:
            action()
        with no_subclass_function():
            return function(*args, **(kwargs or {}))

    members = {"__torch_function__": classmethod(untraced(dispatch))}
    tensor.__class__ = type("Tensor", (Tensor,), members)


class Holders:
    """A backend may return one tensor object again and again, as CUDA graphs do. Then only the
    number of references to it tells that the program keeps its earlier values.
    """

    def __init__(self) -> None:
        self.counts: dict[int, int] = {}  # By id, as the latest run began.
        self.increases = 0  # In as many runs in a row.

    def count(self, outputs: Sequence[weakref.ref[Tensor]]) -> None:
        counts = {id(old): sys.getrefcount(old) for each in outputs if (old := each()) is not None}
        grows = any(count > self.counts.get(key, count) for key, count in counts.items())
        self.counts, self.increases = counts, (self.increases + 1) * grows


class HeldOutputs:
    """Those of a graph's last run that are still alive, as its next run begins."""

    def __init__(self, outputs: Sequence[weakref.ref[Tensor]], inputs: Sequence[Tensor]) -> None:
        taken = {storage_key(x) for x in inputs if is_dense(x)}
        # A CUDA graph counts the references to its outputs.
        self.held = [
            (weakref.ref(old), old.detach().clone() if old.nbytes <= MOST_COPIED_BYTES else None)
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
            for reference, before in self.held
            if (old := reference()) is not None
            and not was_overwritten(old)
            and (old.data_ptr() in addresses if before is None else not same_bytes(before, old))
        ]
