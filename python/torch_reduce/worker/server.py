"""The fork server that imports PyTorch and warms its compiler, once."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path

import torch

from ..common.folders import cache_home
from . import lasting_cache
from .forking import Server, greet


def main(warm_device: str, scratch: str, has_lasting_cache: str) -> None:
    variables = lasting_cache.move_in(cache_home() / "kernels") if has_lasting_cache else {}
    control = greet(variables)
    if warm_device == "auto":
        warm_device = "cuda" if torch.cuda.device_count() else "cpu"

    # Imported only now, since the reducer waits for the greeting.
    from . import tasks, warming

    if variables:
        lasting_cache.keep_timings_out(Path(scratch))
    with contextlib.suppress(ImportError, AttributeError):  # PyTorch 2.4 builds in another way.
        lasting_cache.build_atomically()
        lasting_cache.remember_probes()
    if warm_device.endswith(".py"):
        warming.warm_backend(warm_device)
        warm_device = ""
    else:
        warming.warm_server(warm_device)
    Server(control, functools.partial(tasks.make_tasks, warm_device)).run()
