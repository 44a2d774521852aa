"""Keeps a second run of the user's code from printing, writing or consuming anything."""

from __future__ import annotations

import builtins
import contextlib
import io
import itertools
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import torch

from .state import CannotCompare

# Eager flex attention and Triton compile things and read them back, and captures are written.
OWN_WRITERS = ("torch.", "triton", "tempfile", __name__.partition(".")[0])
# A second run saves nothing, so it must not remove what the first has saved.
CHANGES_FILES = ("remove", "unlink", "rmdir", "rename", "replace", "truncate")
CLOCKS = ("time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns")


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def in_this_thread(owner: object, name: str, function: Any) -> Any:
    """Replaces a function, which other threads go on calling as it is."""
    original, thread = getattr(owner, name), threading.get_ident()

    def choose(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            return function(original, *args, **kwargs)
        return original(*args, **kwargs)

    return replaced(owner, name, choose)


class StandIn:
    """For a file, a queue or a generator: what is written is lost, and nothing can be taken."""

    def __init__(self, stream: object) -> None:
        self.stream, self.thread = stream, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        real = getattr(self.stream, name)
        if threading.get_ident() != self.thread or not callable(real) or name == "isatty":
            return real
        if name in ("write", "writelines", "flush", "put", "put_nowait"):
            return lambda *_, **__: 0
        raise CannotCompare(
            f"it reads from a {type(self.stream).__name__}, which cannot be rewound"
        )

    def __iter__(self) -> StandIn:
        return self

    def __next__(self) -> Any:
        return self.__getattr__("__next__")()


def is_own_writer() -> bool:
    """Of the code that has called a replaced function."""
    frame: Any = sys._getframe(3)
    while frame.f_globals.get("__name__", "").startswith(("pathlib", "shutil")):
        frame = frame.f_back
    return bool(frame.f_globals.get("__name__", "").startswith(OWN_WRITERS))


def open_without_writing(
    original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any
) -> Any:
    if not set(mode) & set("wax+") or isinstance(file, int) or is_own_writer():
        return original(file, mode, *args, **kwargs)
    if "r" in mode:
        raise CannotCompare("it changes a file in place")
    return original(os.devnull, mode.replace("x", "w"), *args, **kwargs)


def leave_files_alone(original: Any, *args: Any, **kwargs: Any) -> None:
    if is_own_writer():
        original(*args, **kwargs)


def forward_without_reducer(parallel: Any, *args: Any, **kwargs: Any) -> Any:
    """DistributedDataParallel's reducer would count this as a step."""
    if parallel.will_sync_module_buffers():
        parallel._sync_buffers()
    if parallel.device_ids:
        device = torch.device(parallel.device_type, parallel.device_ids[0])
        (args,), (kwargs,) = torch.distributed.utils._to_kwargs(args, kwargs, device, False)
    return parallel.module(*args, **kwargs)


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    parallel = torch.nn.parallel.DistributedDataParallel
    with contextlib.ExitStack() as stack:
        for patch in (
            replaced(sys, "stdout", StandIn(sys.stdout)),
            replaced(sys, "stderr", StandIn(sys.stderr)),
            in_this_thread(builtins, "open", open_without_writing),
            in_this_thread(io, "open", open_without_writing),
            *(in_this_thread(os, name, leave_files_alone) for name in CHANGES_FILES),
            in_this_thread(logging.Logger, "handle", lambda *_: None),
            in_this_thread(torch, "save", lambda *_, **__: None),
            replaced(parallel, "forward", forward_without_reducer),
        ):
            stack.enter_context(patch)
        yield


@contextlib.contextmanager
def other_clocks() -> Iterator[None]:
    """Whatever depends on the time comes out differently, however it is rounded."""
    ticks = itertools.count(1)
    with contextlib.ExitStack() as stack:
        for name in CLOCKS:
            tick = 4321 * (10**9 if name.endswith("_ns") else 1)
            later = lambda clock, tick=tick: clock() + next(ticks) * tick  # noqa: E731
            stack.enter_context(in_this_thread(time, name, later))
        yield
