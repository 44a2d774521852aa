"""Further runs of the uncompiled code, which show what rounding and chance can do to it."""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Container, Iterator
from typing import Any, Callable, Literal, NamedTuple

import torch
from torch import Tensor

from ..common.tensor_files import whole_storage
from .floats import is_inexact, widen
from .jitter import Jitter
from .results import Key, Results
from .rounding import Exact, Jittered, moved_input

NO_MODE = contextlib.nullcontext()
# A reference that cannot be run with other rounding errors. The code under test is, instead.
Outside = Literal["", "float64", "python"]


class Sample(NamedTuple):
    results: Results
    is_rough: bool  # It says how large the noise is, but not in which elements.


class References:
    """This base has none. A run that cannot be made gives no results."""

    most_samples = 0
    caveat = ""  # What was used in the place of runs that failed.

    def repeats(self) -> Iterator[Results]:
        return iter(())

    def exact(self, needed: Container[Key]) -> Results:
        """In float64. It may leave out what is not `needed`."""
        return {}

    def sample(self, number: int) -> Sample:
        """With other rounding errors."""
        return Sample({}, is_rough=False)

    def together(self, wish: bool) -> bool:
        """Ranks whose code communicates must run it equally often."""
        return wish


class Change(NamedTuple):
    """Of the inputs' memory."""

    function: Callable[[Tensor], Tensor]
    spares_large: bool = False  # Those that are only read and get no gradient stay as they are.


def with_memory_changed(inputs: list[Tensor], change: Change, kept: Container[int]) -> list[Tensor]:
    """With the same layouts and the same sharing. Those at the positions `kept` stay."""
    storages: dict[object, Tensor] = {}
    for i, x in enumerate(inputs):
        if i not in kept and is_inexact(x.dtype):
            key = x.untyped_storage().data_ptr(), x.dtype
            if key not in storages:
                storages[key] = change.function(whole_storage(x))
            view = storages[key].as_strided(x.shape, x.stride(), x.storage_offset())
            inputs[i] = (view.conj() if x.is_conj() else view).requires_grad_(x.requires_grad)
    return inputs


class Replays(References, abc.ABC):
    """Of a function that can be called again on the same inputs."""

    most_samples = 24
    draws = False
    autocast: torch.dtype | None = None
    outside: Outside = ""
    subject_is_cuda = False  # It may then use TF32, wherever these runs are.
    moves_inputs = False  # In each perturbed run, even for a pointwise op.

    def __init__(self) -> None:
        self.only_moves: dict[Any, bool] = {}

    @abc.abstractmethod
    def attempt(self, mode: Any = NO_MODE, change: Change | None = None) -> Results:
        """Empty if the function does not run that way."""

    def repeats(self) -> Iterator[Results]:
        yield self.attempt()

    def exact(self, needed: Container[Key]) -> Results:
        if self.outside:  # The error of the code under test would excuse itself.
            return {}
        mode = Exact()
        self.only_moves = mode.only_moves
        # The mode widens large weights for each op, so that they are never all wide.
        results = self.attempt(mode, Change(widen, spares_large=True))
        results = results or self.attempt(mode, Change(widen))
        # Each dtype draws other numbers, and some code does not run under a dispatch mode.
        return {} if self.draws else results or self.attempt(NO_MODE, Change(widen))

    def sample(self, number: int) -> Sample:
        move = functools.partial(moved_input, Jitter(number), autocast=self.autocast)
        mode = Jittered(number, self.only_moves, is_for_cuda=self.subject_is_cuda)
        # Float64 does not round a number such as the 0.1 in `x % 0.1`.
        moves_inputs = self.moves_inputs or self.outside == "float64"
        if results := self.attempt(mode, Change(move) if moves_inputs else None):
            return Sample(results, is_rough=False)
        results = self.attempt(NO_MODE, Change(move))
        used = "jittered inputs" if results else "float64 and repeated runs"
        self.caveat = f" (its ops cannot be jittered, so rounding was judged by {used})"
        return Sample(results, is_rough=True)
