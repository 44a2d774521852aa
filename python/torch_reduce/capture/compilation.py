"""Reads back from a compiled function or module what torch.compile was told."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from .ownership import is_users_module
from .settings import source_of

MODES = ("max-autotune", "max-autotune-no-cudagraphs", "reduce-overhead")
WRAPPED = ("_torchdynamo_orig_backend", "_torchdynamo_orig_callable")


@dataclass
class Compilation:
    backend: Any = "inductor"  # A name that any process knows, or the user's own callable.
    keywords: dict[str, Any] = field(default_factory=dict)

    def backend_option(self, folder: Path) -> str:
        """As `--backend` takes it, with a function written into the folder. Raises NoSource."""
        if isinstance(self.backend, str):
            return self.backend
        source = source_of(self.backend)
        (folder / "backend.py").write_text(source, encoding="utf-8")
        return f"{folder / 'backend.py'}:{self.backend.__name__}"


def inductor_keywords(config: dict[str, Any]) -> dict[str, Any]:
    """Inductor keeps only the options that a mode stands for."""
    for mode in MODES:
        if torch._inductor.list_mode_options(mode) == config:
            return {"mode": mode}
    return {"options": config}


def wrapped_by(wrapper: Any) -> list[Any]:
    """From itself inwards."""
    chain = [wrapper]
    while inner := [getattr(chain[-1], name) for name in WRAPPED if hasattr(chain[-1], name)]:
        chain.append(inner[0])
    # Under DistributedDataParallel, Dynamo splits a graph before the backend gets it.
    backend = getattr(getattr(chain[-1], "__self__", None), "backend_compile_fn", None)
    return chain + wrapped_by(backend) if backend else chain


def compilation_of(context: Any) -> Compilation:
    """`context` is Dynamo's OptimizeContext."""
    chain = wrapped_by(context.callback)
    allows_no_break = any("assert" in type(link).__name__.lower() for link in chain[:2])
    keywords = {
        "fullgraph": getattr(context, "fullgraph", allows_no_break) or None,
        "dynamic": getattr(chain[-1], "dynamic", getattr(context, "_dynamic", None)),
    }
    return compilation_by(chain[-1], keywords)


def compilation_by(compiler: Any, keywords: dict[str, Any] | None = None) -> Compilation:
    compiler, keywords = wrapped_by(compiler)[-1], keywords or {}
    if isinstance(compiler, torch._TorchCompileInductorWrapper):
        return Compilation("inductor", {**keywords, **inductor_keywords(compiler.config)})
    name = getattr(compiler, "compiler_name", getattr(compiler, "_compiler_name", None))
    if isinstance(compiler, torch._TorchCompileWrapper):
        keywords.update(compiler.kwargs)
        compiler = compiler.compiler_fn
    is_registered = name in torch._dynamo.list_backends(exclude_tags=())
    is_known = is_registered and not is_users_module(getattr(compiler, "__module__", ""))
    return Compilation(name if is_known else compiler, keywords)


def taken_apart(model: Any) -> tuple[Any, Compilation | None]:
    """What was compiled and how; or the model itself, if it is not compiled."""
    context: Any
    if isinstance(model, torch._dynamo.OptimizedModule):
        plain, context = model._orig_mod, model.dynamo_ctx
    else:
        wrapper = getattr(model, "_compiled_call_impl", None) or model
        if not hasattr(wrapper, "_torchdynamo_orig_callable"):
            return model, None
        plain = wrapper._torchdynamo_orig_callable
        context = inspect.getclosurevars(wrapper).nonlocals.get("self")
    is_compiled = isinstance(context, torch._dynamo.eval_frame.OptimizeContext)
    return plain, compilation_of(context) if is_compiled else None
