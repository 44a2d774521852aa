"""Keeps the job's signal handlers out of a check."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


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
