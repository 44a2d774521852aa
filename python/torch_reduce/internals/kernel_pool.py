"""Lets Inductor compile the kernels of one check on several cores."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator

import torch
from torch._inductor import config as inductor

from ..common.errors import root_cause

MOST_PROCESSES = 6


@contextlib.contextmanager
def side_by_side(device: str) -> Iterator[None]:
    cores = torch.get_num_threads()
    if device == "cpu":
        with inductor.patch(compile_threads=cores):
            yield
        return
    # New interpreters would each import PyTorch, which takes longer than most graphs' kernels.
    forking = inductor.patch(compile_threads=min(cores, MOST_PROCESSES), worker_start_method="fork")
    with forking, contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, AttributeError):  # Private, and only a gain in speed.
            pools = importlib.import_module("torch._inductor.async_compile")
            stack.callback(pools.shutdown_compile_workers)
            pools.AsyncCompile.use_process_pool()
        yield


def raised(error: BaseException) -> bool:
    """Whether this is what a process of the pool raised or died of, in the pool's wrapping."""
    cause = root_cause(error)
    names = {type(each).__name__ for each in (cause, cause.__cause__)}
    return bool(names & {"BrokenProcessPool", "_RemoteTraceback"})
