"""Builds Triton's kernels in other ways, and looks into Inductor's autotuner."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from torch._inductor import config

from . import patches

VARIABLES = {
    "ptxas_O0": "DISABLE_PTXAS_OPT",
    "no_llvm_optimiser": "DISABLE_LLVM_OPT",
    "interpreter": "TRITON_INTERPRET",
}


def interpret_call(_call: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    from triton.runtime.interpreter import InterpretedFunction

    return InterpretedFunction(function.fn)(*args, **kwargs)


def build_with(build: str, cache: Path) -> None:
    """For each kernel from now on."""
    config.compile_threads = 1
    os.environ["TRITON_CACHE_DIR"] = str(cache)
    if build == "ptx":  # The driver takes PTX in the place of a cubin, and compiles it itself.
        patches.MAKE_CUBIN.replace(lambda _backend, ptx, *_: ptx.encode() + b"\0")
    else:
        os.environ[VARIABLES[build]] = "1"
    if build == "interpreter":  # The helpers that were imported earlier are still compiled ones.
        patches.CALL_JIT_FUNCTION.around(interpret_call)


def configs_of(kernel: Any) -> list[str]:
    """Those that its autotuner has to choose from, or the one that it has chosen."""
    return [str(launcher.config) for launcher in getattr(kernel, "launchers", ())]


def pinning(kernel: str, chosen: str) -> str:
    """Statements that leave its autotuner no choice. The interpreter builds nothing to choose."""
    return (
        f"if not {kernel}.launchers and not {kernel}.triton_interpret:\n"
        f"    {kernel}.precompile()\n"
        f"config = {chosen!r}\n"
        f"{kernel}.launchers = [x for x in {kernel}.launchers if str(x.config) == config]"
    )
