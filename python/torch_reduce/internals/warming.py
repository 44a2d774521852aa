"""Pays for the compiler's lazy start before any check is timed."""

from __future__ import annotations

import contextlib
import importlib
import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch._dynamo

from ..common.errors import summary
from . import caches, patches

# Why the compiler cannot compile even a trivial function, by device.
problems: dict[str, str] = {}


def add_one(x: torch.Tensor) -> torch.Tensor:
    # By its name, since Dynamo loads much at the first function of torch that it meets.
    return torch.add(x, 1)


def warm_server(device: str) -> None:
    """Does what is safe before a fork."""
    # Dynamo would flush the CPU's caches after each compile, only to log how long its guards take.
    patches.TIME_GUARDS.replace(lambda *_: 0.0)
    # Where there is a GPU, any compile initialises CUDA, which does not survive a fork.
    may_compile = not torch.cuda.is_available()
    if not device:
        if may_compile:
            torch.compile(add_one, backend="aot_eager")(torch.ones(2))
            torch._dynamo.reset()
        return
    importlib.import_module("torch._inductor.compile_fx")
    # Otherwise each fork would import it, when it first simplifies an index.
    importlib.import_module("sympy.physics.units")
    if device == "cpu":
        helper = None if caches.has_probes() else start_precompiling_headers()
        probe_vector_units()
        if may_compile:
            compile_once(device)
        if helper:
            os.waitpid(helper, 0)
        return
    for module in ("triton", "torch._inductor.codegen.triton", "torch._inductor.kernel.mm"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    caches.digest_packages()


def warm_backend(file: str) -> None:
    # The first check tells what is wrong. Where there is a GPU, tracing would initialise CUDA.
    with contextlib.suppress(Exception):
        backend = runpy.run_path(file)
        if not torch.cuda.is_available():
            backend["warm_up"]()


def start_backend(file: Path, arguments: list[str]) -> None:
    sys.path.append(str(file.parent))
    with contextlib.suppress(Exception):  # The first check tells what is wrong.
        importlib.import_module(file.stem).start_up(*arguments)


def start_precompiling_headers() -> int:
    """Fills the cache from another process, which guesses what the probes will find."""
    if helper := os.fork():
        return helper
    try:
        torch._inductor.config.cpp.vec_isa_ok = True
        compile_once("cpu")
    finally:
        os._exit(0)


def probe_vector_units() -> None:
    """Inductor test-compiles for each instruction set in turn; side by side is quicker."""
    with contextlib.suppress(Exception):  # Private, and only a gain in speed.
        from torch._inductor import cpu_vec_isa

        present = cpu_vec_isa.x86_isa_checker()
        units = [
            unit
            for unit in cpu_vec_isa.supported_vec_isa_list
            if all(flag in present for flag in str(unit).split())
        ]
        with ThreadPoolExecutor() as pool:
            list(pool.map(bool, units))


def compile_once(device: str) -> None:
    try:
        # So small that it starts no OpenMP threads, which would not survive a fork.
        torch.compile(add_one)(torch.ones(2, device=device))
    except Exception as error:
        problems[device] = summary(error)
    torch._dynamo.reset()
    # A setup file may still change the decompositions that this has cached.
    with contextlib.suppress(ImportError, AttributeError):
        from torch._inductor import decomposition

        decomposition.fast_random_decomps.cache_clear()
