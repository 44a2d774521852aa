"""Sees the launches of Triton kernels."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any, Callable

from . import patches


@contextlib.contextmanager
def seeing_launches(handle: Callable[..., Any]) -> Iterator[None]:
    """`handle` gets the kernel, a function that launches it, the grid, args and kwargs.

    An autotuner has by then chosen its configuration.
    """

    def run(real: Any, kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        launch = functools.partial(real, kernel, grid=grid, warmup=warmup)
        return launch(*args, **kwargs) if warmup else handle(kernel, launch, grid, args, kwargs)

    with contextlib.ExitStack() as stack:
        for patch in (patches.LAUNCH, patches.INTERPRET):
            if patch.module in sys.modules:
                stack.enter_context(patch.restored()).around(run)
        yield
