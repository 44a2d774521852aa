"""A check makes its inputs anew for each run, and drawing them can take longer than the run."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MOST_BYTES = 1 << 30


class RememberedDraws(TorchFunctionMode):
    """For code that seeds the CPU's stream, and then makes the same draws each time."""

    def __init__(self) -> None:
        super().__init__()
        self.drawn: dict[int, tuple[Tensor, Tensor]] = {}  # With the stream's state afterwards.
        self.room = MOST_BYTES
        self.positions = itertools.count()

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        self.positions = itertools.count()
        with self:
            yield

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in (torch.randn, torch.randint):
            return func(*args, **(kwargs or {}))
        position = next(self.positions)
        if position in self.drawn:
            tensor, state = self.drawn[position]
            torch.set_rng_state(state)
            return tensor.clone()
        tensor = func(*args, **(kwargs or {}))
        if tensor.is_cpu and tensor.nbytes <= self.room:
            self.room -= tensor.nbytes
            self.drawn[position] = tensor.clone(), torch.get_rng_state()
        return tensor
