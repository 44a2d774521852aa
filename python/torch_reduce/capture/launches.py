"""Sees the launches of Triton kernels."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any, Callable
from unittest import mock

KERNEL_TYPES = {
    "triton.runtime.jit": "JITFunction",
    "triton.runtime.interpreter": "InterpretedFunction",
}


@contextlib.contextmanager
def seeing_launches(handle: Callable[..., Any]) -> Iterator[None]:
    """`handle` gets the kernel, a function that launches it, the grid, args and kwargs.

    An autotuner has by then chosen its configuration.
    """

    def hook(real: Any) -> Any:
        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            launch = functools.partial(real, kernel, grid=grid, warmup=warmup)
            if warmup:
                return launch(*args, **kwargs)
            return handle(kernel, launch, grid, args, kwargs)

        return run

    with contextlib.ExitStack() as stack:
        for module, name in KERNEL_TYPES.items():
            if module in sys.modules:
                kind = getattr(sys.modules[module], name)
                stack.enter_context(mock.patch.object(kind, "run", hook(kind.run)))
        yield
