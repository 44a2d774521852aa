"""Keeps the job's state and a check apart, however the check ends."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

import torch

from ..internals.untraced import unobserved
from ..watch.global_state import HOST_STREAMS


@contextlib.contextmanager
def handlers_deferred() -> Iterator[None]:
    """One would meet our modes and random streams, and what it raises would pass for ours."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in signal.Signals if is_main}
    own = {
        number: handler
        for number, handler in handlers.items()
        if callable(handler) and handler is not signal.default_int_handler
    }
    arrived: dict[int, FrameType | None] = {}
    try:
        for number in own:
            signal.signal(number, arrived.__setitem__)
        yield
    finally:
        for number, handler in own.items():
            signal.signal(number, handler)
        for arrival, frame in arrived.items():
            own[signal.Signals(arrival)](arrival, frame)


def autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return int(torch.autocast_decrement_nesting())


@contextlib.contextmanager
def autocast_restored() -> Iterator[None]:
    """A graph that raises does not leave the autocast regions that it has entered."""
    depth, caches = autocast_depth(), torch.is_autocast_cache_enabled()
    states = {
        x: (torch.is_autocast_enabled(x), torch.get_autocast_dtype(x)) for x in ("cpu", "cuda")
    }
    try:
        yield
    finally:
        for _ in range(autocast_depth() - depth):
            torch.autocast_decrement_nesting()
        if not depth:
            torch.clear_autocast_cache()
        torch.set_autocast_cache_enabled(caches)
        for device, (is_enabled, dtype) in states.items():
            torch.set_autocast_enabled(device, is_enabled)
            torch.set_autocast_dtype(device, dtype)


@contextlib.contextmanager
def shielded(gpu: int | None, *, computes_on_cpu: bool) -> Iterator[None]:
    """A data loader's thread may draw from the host's streams, so we keep to those of the graph."""
    with contextlib.ExitStack() as stack:
        stack.callback(HOST_STREAMS.reset, HOST_STREAMS.set(("torch",) * computes_on_cpu))
        if gpu is not None:
            stack.enter_context(torch.cuda.device(gpu))
        stack.enter_context(autocast_restored())
        stack.enter_context(unobserved())
        yield
