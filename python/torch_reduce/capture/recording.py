"""Puts the recorder and all that keeps definitions around a run."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

from ..internals.launches import seeing_launches
from .higher_order import call_higher_order
from .own_code import keep_custom_op, keep_launch, keeping_functions
from .plain import intercepted
from .recorder import Recorder


@contextlib.contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    if not recorder.has_setup:  # A setup file defines the ops, and perhaps their lowerings.
        recorder.keep_op = functools.partial(keep_custom_op, recorder)
    with (
        intercepted(functools.partial(call_higher_order, recorder)),
        seeing_launches(functools.partial(keep_launch, recorder)),
        keeping_functions(recorder),
        recorder.listening(),
    ):
        yield
