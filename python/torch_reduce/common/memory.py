"""The state that a run starts from: garbage in free memory, a limit, and the random seed."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import mmap
import resource
from collections.abc import Iterator
from pathlib import Path

import torch

M_PERTURB = -6  # From glibc's malloc.h.
MOST_IDLE_BYTES = 256 << 20
libc = ctypes.CDLL(None)


def dirty(device: str, run: int) -> None:
    """Makes a read of memory that nothing wrote give a large number, and another in each run."""
    byte = 0x45 + run % 50
    libc.mallopt(M_PERTURB, byte ^ 0xFF)  # malloc fills with the complement.
    if device.startswith("cuda"):
        # The caching allocator hands out the best fit, so these requests take every free block.
        segments = torch.cuda.memory_snapshot()
        free = [b["size"] for s in segments for b in s["blocks"] if b["state"] == "inactive"]
        pieces = [n for size in free for n in split_for_pool(size)]
        taken = [torch.full((n,), byte, dtype=torch.uint8, device=device) for n in pieces]
        del taken


def split_for_pool(size: int) -> list[int]:
    """Blocks of up to 2 MiB belong to the small pool, which serves requests of up to 1 MiB."""
    half = 1 << 20
    return [half, size - half] if half < size <= 2 * half else [size]


def stop_dirtying() -> None:
    libc.mallopt(M_PERTURB, 0)


def release_device() -> None:
    """An idle worker would keep the memory of the largest candidate that it has seen."""
    if torch.cuda.is_initialized() and torch.cuda.memory_reserved() > MOST_IDLE_BYTES:
        gc.collect()
        torch.cuda.empty_cache()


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
        before = resource.getrlimit(resource.RLIMIT_DATA)
        pages = int(Path("/proc/self/statm").read_bytes().split()[5])
        limits = {*before, pages * mmap.PAGESIZE + more_bytes} - {resource.RLIM_INFINITY}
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
