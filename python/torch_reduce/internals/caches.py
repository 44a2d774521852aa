"""PyTorch's caches, as torch-reduce needs them. Importing this does not import PyTorch."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..common.imports import after_import
from . import patches

PROBE_PREFIX = "works-"


def use_empty_graph_caches(folder: Path) -> None:
    """Some faults need the graph caches, but no candidate may find another's entries."""
    for patch in (patches.FX_GRAPH_CACHE, patches.AUTOGRAD_CACHE):
        own = staticmethod(functools.partial(str, folder / patch.path))
        after_import(patch.module, functools.partial(patch.replace, own))
    after_import(
        "torch._inductor.config", lambda: turn_on("torch._inductor.config", "fx_graph_cache")
    )
    after_import(
        "torch._functorch.config",
        lambda: turn_on("torch._functorch.config", "enable_autograd_cache"),
    )


def turn_on(module: str, name: str) -> None:
    config = sys.modules[module]
    if (entry := config._config.get(name)) is not None:  # An older PyTorch has fewer.
        # The workers' environment forces them off, whatever is assigned.
        if getattr(entry, "env_value_force", None) is False:
            entry.env_value_force = entry.env_value_default
        setattr(config, name, True)


def keep_timings_out(scratch: Path) -> None:
    """What an autotuner chose in one run must not decide which kernel another run tests."""
    from torch._inductor import config

    if hasattr(config, "autotune_local_cache"):  # From PyTorch 2.4.
        config.autotune_local_cache = False
    patches.AUTOTUNE_CACHE.replace(staticmethod(lambda: scratch / "autotuned" / "choices"))


def build_atomically() -> None:
    """Workers are killed at any moment, and Inductor would take half a binary for a whole one."""

    def compile_aside(compile_in_place: Any, command: str, *args: Any, **kwargs: Any) -> Any:
        words = shlex.split(command)
        if "-o" not in words[:-1] or not Path(words[words.index("-o") + 1]).is_absolute():
            return compile_in_place(command, *args, **kwargs)
        place = words.index("-o") + 1
        target, words[place] = words[place], f"{words[place]}.{os.getpid()}.partial"
        result = compile_in_place(shlex.join(words), *args, **kwargs)
        Path(words[place]).replace(target)
        return result

    patches.RUN_CXX.around(compile_aside)


def remember_probes(toolchain: str) -> None:
    """In PyTorch 2.11, each fork would start an interpreter for each instruction set it tries."""
    folder = Path(tempfile.gettempdir())

    def probe_once(probe: Any, unit: Any, code: str) -> bool:
        identity = repr([toolchain, unit.build_arch_flags(), code])
        marker = folder / f"{PROBE_PREFIX}{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        if not marker.exists() and probe(unit, code):
            marker.touch()
        return marker.exists()

    patches.PROBE_ISA.around(probe_once)


def has_probes() -> bool:
    return any(Path(tempfile.gettempdir()).glob(f"{PROBE_PREFIX}*"))


def digest_packages() -> None:
    """The keys of the compilers' caches are digests of whole packages, which forks can share."""
    for module, key in {"codecache": "torch_key", "runtime.triton_compat": "triton_key"}.items():
        with contextlib.suppress(Exception):  # It is only a gain in speed.
            getattr(sys.modules[f"torch._inductor.{module}"], key)()
