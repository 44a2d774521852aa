"""The state that a run starts from: garbage in free memory, a limit, and the random seed."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import mmap
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

M_PERTURB = -6  # From glibc's malloc.h.
MOST_IDLE_BYTES = 256 << 20
MOST_SMALL_BYTES = 1 << 20  # A larger request does not go to the pool of small blocks.
RESIDENT, DATA = 1, 5  # Fields of /proc/PID/statm.
libc = ctypes.CDLL(None)


def dirty(device: str, run: int) -> None:
    """Makes a read of memory that nothing wrote give a large number, and another in each run."""
    byte = 0x45 + run % 50
    libc.mallopt(M_PERTURB, byte ^ 0xFF)  # malloc fills with the complement.
    if device.startswith("cuda"):
        sizes = requests_for_free_blocks(torch.cuda.memory_snapshot())
        taken = [torch.full((n,), byte, dtype=torch.uint8, device=device) for n in sizes]
        del taken


def requests_for_free_blocks(segments: list[dict[str, Any]]) -> list[int]:
    """The allocator hands out the best fit. A request that fits none would grow it in each run."""
    sizes = []
    for segment in segments:
        if segment["stream"] or any(segment.get("segment_pool_id", ())):
            continue
        for size in (block["size"] for block in segment["blocks"] if block["state"] == "inactive"):
            is_split = segment["segment_type"] == "small" and size > MOST_SMALL_BYTES
            sizes += [MOST_SMALL_BYTES, size - MOST_SMALL_BYTES] if is_split else [size]
    return sizes


def stop_dirtying() -> None:
    libc.mallopt(M_PERTURB, 0)


def holds_much() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.memory_reserved() > MOST_IDLE_BYTES)


def release_device() -> None:
    """An idle worker would keep the memory of the largest candidate that it has seen."""
    if holds_much():
        torch.cuda.empty_cache()
    # A collection takes longer than most evaluations, so it is the second resort.
    if holds_much():
        gc.collect()
        torch.cuda.empty_cache()


def bytes_in_use(field: int) -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[field]) * mmap.PAGESIZE


@functools.cache
def start_threads() -> None:
    """Their stacks count against the limit, and a cluster's settings can make them huge."""
    torch.ones(torch.get_num_threads() << 16).neg()


@contextlib.contextmanager
def limited(device: str, more_bytes: int | None) -> Iterator[None]:
    """Beyond that an allocation fails at once, where the host would fill it until all stalls."""
    if more_bytes is None:
        yield
    elif device.startswith("cuda"):
        index = torch.device(device).index or 0
        total = torch.cuda.get_device_properties(index).total_memory
        share = (torch.cuda.memory_reserved(index) + more_bytes) / total
        torch.cuda.set_per_process_memory_fraction(min(share, 1.0), index)
        try:
            yield
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0, index)
    else:
        start_threads()
        before = resource.getrlimit(resource.RLIMIT_DATA)
        limits = {*before, bytes_in_use(DATA) + more_bytes} - {resource.RLIM_INFINITY}
        resource.setrlimit(resource.RLIMIT_DATA, (min(limits), before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, before)


def seed(device: str, number: int) -> None:
    """As torch.manual_seed, which takes a millisecond to queue a call for each absent device."""
    if device == "cpu":
        torch.default_generator.manual_seed(number)
    else:
        torch.manual_seed(number)
