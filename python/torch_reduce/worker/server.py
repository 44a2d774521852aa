"""The fork server that imports PyTorch and warms its compiler, once."""

from __future__ import annotations

import functools
from pathlib import Path

import torch

from ..common.folders import cache_home
from ..internals import caches
from . import lasting_cache
from .forking import Server, greet


def main(warm_device: str, scratch: str, has_lasting_cache: str) -> None:
    variables = lasting_cache.move_in(cache_home() / "kernels") if has_lasting_cache else {}
    control = greet(variables)
    if warm_device == "auto":
        warm_device = "cuda" if torch.cuda.device_count() else "cpu"

    # Imported only now, since the reducer waits for the greeting.
    from ..internals import warming
    from . import tasks

    if variables:
        caches.keep_timings_out(Path(scratch))
    caches.build_atomically()
    caches.remember_probes(lasting_cache.toolchain())
    if warm_device.endswith(".py"):
        warming.warm_backend(warm_device)
        warm_device = ""
    else:
        warming.warm_server(warm_device)
    Server(control, functools.partial(tasks.make_tasks, warm_device)).run()
