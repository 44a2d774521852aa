"""Keeps Dynamo away from our own functions, which run in the middle of compiled code."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable

import torch
from torch._dynamo import compiled_autograd, eval_frame

from .core import no_dispatch_modes

set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    def call_untraced(*args: Any, **kwargs: Any) -> Any:
        callback = set_eval_frame(None)
        try:
            return function(*args, **kwargs)
        finally:
            set_eval_frame(callback)

    return call_untraced


eval_frame.skip_code(untraced(id).__code__)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hides our ops from the program's dispatch modes, and keeps our backward in this thread."""
    with contextlib.ExitStack() as stack:
        if torch._C._len_torch_dispatch_stack():
            stack.enter_context(no_dispatch_modes())
        if compiled_autograd.compiled_autograd_enabled:
            stack.enter_context(compiled_autograd._disable())
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield
