"""Lists the GPUs without starting CUDA here, since no fork of this process could then use it."""

from __future__ import annotations

import json
import os
from typing import Any

import torch

from ..internals import patches


def ask_cuda() -> list[dict[str, Any]]:
    torch.cuda.init()  # Until then, NVML counts, and may see GPUs that CUDA cannot use.
    found = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return [{"uuid": str(getattr(x, "uuid", "")), "total_bytes": x.total_memory} for x in found]


def list_gpus() -> list[dict[str, Any]]:
    """Afterwards, PyTorch can count them without CUDA, under MIG and ROCm too."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, json.dumps(ask_cuda()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        gpus: list[dict[str, Any]] = json.loads(pipe.read() or "[]")
    os.waitpid(child, 0)
    for patch in (patches.COUNT_WITH_NVML, patches.COUNT_WITH_AMDSMI):
        patch.around(lambda count: found if (found := count()) >= 0 else len(gpus))
    return gpus


def put_first(position: int) -> None:
    """Swaps that GPU with the first, before CUDA starts. A program may still use them all."""
    if not position:
        return
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = given.split(",") if given else list(map(str, range(torch.cuda.device_count())))
    names[0], names[position] = names[position], names[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(names)


def gpu_answers() -> bool:
    """False if none is in use, or if an error such as an illegal access has ended its context."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return bool(torch.cuda.is_initialized())
