"""Lets Inductor compile the kernels of one check on several cores."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator

import torch
from torch._inductor import config as inductor

from ..common.errors import root_cause

MOST_PROCESSES = 8


@contextlib.contextmanager
def side_by_side(device: str) -> Iterator[None]:
    cores = torch.get_num_threads()
    with inductor.patch(compile_threads=cores if device == "cpu" else min(cores, MOST_PROCESSES)):
        if device != "cpu":
            # It then imports PyTorch while the model is traced. Private, and only a gain in speed.
            with contextlib.suppress(ImportError, AttributeError):
                pools = importlib.import_module("torch._inductor.async_compile").AsyncCompile
                pools.use_process_pool()
        yield


def raised(error: BaseException) -> bool:
    """Whether this is what a process of the pool raised or died of, in the pool's wrapping."""
    return type(root_cause(error)).__name__ in ("SubprocException", "BrokenProcessPool")
