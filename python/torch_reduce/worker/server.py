"""The fork server that imports PyTorch and warms its compiler, once."""

from __future__ import annotations

import collections
import functools
import json
from pathlib import Path
from typing import NoReturn

import torch

from ..common.errors import Unusable, summary
from ..common.folders import cache_home
from ..internals import caches
from . import lasting_cache
from .forking import Server, greet
from .serving import MakeTasks


def prepare(warm_device: str, scratch: Path, start_up: str) -> MakeTasks:
    # Imported only now, since the reducer waits for the greeting.
    from ..internals import warming
    from . import tasks

    caches.keep_timings_out(scratch)
    caches.build_atomically()
    caches.remember_probes(lasting_cache.toolchain())
    if warm_device == "auto":
        warm_device = "cuda" if torch.cuda.device_count() else "cpu"
    if start_up:
        warming.start_backend(Path(warm_device), json.loads(start_up))
        warm_device = ""
    elif warm_device.endswith(".py"):
        warming.warm_backend(warm_device)
        warm_device = ""
    else:
        warming.warm_server(warm_device)
    return functools.partial(tasks.make_tasks, warm_device)


def refusing(problem: str) -> MakeTasks:
    """If the server ended instead, its workers would only seem to be killed."""

    def refuse(_request: object) -> NoReturn:
        raise Unusable(f"the workers cannot start: {problem}")

    return lambda *_: collections.defaultdict(lambda: refuse)


def main(warm_device: str, scratch: str, has_lasting_cache: str, start_up: str) -> None:
    variables = lasting_cache.move_in(cache_home() / "kernels") if has_lasting_cache else {}
    control = greet(variables)
    try:
        make_tasks = prepare(warm_device, Path(scratch), start_up)
    except Exception as error:
        make_tasks = refusing(summary(error))
    Server(control, make_tasks).run()
