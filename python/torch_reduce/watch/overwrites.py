"""Sees compiled code write its result over an earlier one that the program still holds."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from torch import Tensor

from ..capture.recorder import tensors_in
from ..capture.sheet import storage_of
from ..common.tensor_files import same_bytes
from .state import State
from .tensors import is_dense, was_overwritten

MOST_COPIED_BYTES = 64 << 20


def storages_in(result: Any) -> set[int]:
    return {storage_of(tensor) for tensor in tensors_in(result) if is_dense(tensor)}


def running_lines() -> list[tuple[Any, int]]:
    """The innermost first, from the caller of the caller."""
    lines = []
    frame: Any = sys._getframe(2)
    while frame is not None:
        lines.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return lines


class HeldResults:
    """Those that the call cannot reach, so that nothing else compares them."""

    def __init__(self, results: list[Tensor], state: State) -> None:
        self.held = [
            (result, result.detach().clone() if result.nbytes <= MOST_COPIED_BYTES else None)
            for result in results
            if is_dense(result)
            and not was_overwritten(result)
            and storage_of(result) not in state.memories
        ]

    def overwritten(self, real_result: Any, plain_result: Any) -> Tensor | None:
        reused = storages_in(real_result) - storages_in(plain_result)
        for result, before in self.held:
            if storage_of(result) in reused and (before is None or not same_bytes(before, result)):
                return result
        return None


class Overwritten:
    """In `y = f(x)` the old `y` goes with the same statement, and nobody can have read it."""

    def __init__(self, result: Tensor) -> None:
        self.lines = set(running_lines())
        self.was_held = True
        self.reference = weakref.ref(result, self.released)

    def released(self, _reference: object) -> None:
        self.was_held = self.lines.isdisjoint(running_lines()[:1])
