"""A compiled function or module, and what its earlier calls have shown."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import weakref
from typing import Any, Callable

import torch

from ..capture.compilation import Compilation
from ..reruns.values import parameters_of


class History:
    def __init__(self) -> None:
        self.number = next(NUMBERS)
        self.calls = 0


NUMBERS = itertools.count()
HISTORIES: weakref.WeakKeyDictionary[Any, dict[Any, History]] = weakref.WeakKeyDictionary()


class Site:
    def __init__(
        self, plain: Callable[..., Any], compiled: Callable[..., Any], compilation: Compilation
    ) -> None:
        self.plain, self.compiled, self.compilation = plain, compiled, compilation
        inner = plain
        while not inspect.ismethod(inner) and inspect.isfunction(inner):
            if not hasattr(inner, "__wrapped__"):
                break
            inner = inner.__wrapped__
        owner = getattr(inner, "__self__", inner)
        self.module = owner if isinstance(owner, torch.nn.Module) else None
        is_whole = inner is owner or "call" in getattr(inner, "__name__", "")
        if self.module is not None and is_whole:
            self.name, inner = type(self.module).__name__, self.module.forward
        else:
            self.name = getattr(inner, "__qualname__", type(inner).__name__).rpartition(">.")[2]
        self.parameters = parameters_of(inner)
        self.has_graphs = True  # Dynamo's.
        self.function = inner
        # Some programs call torch.compile anew for each step.
        self.history = History()
        with contextlib.suppress(TypeError):  # Not everything can be a weak key.
            by_backend = HISTORIES.setdefault(
                owner.__code__ if inspect.isfunction(owner) else owner, {}
            )
            self.history = by_backend.setdefault((self.name, repr(compilation)), self.history)
