"""Looks into Inductor: what it applies to a graph, and the code that it generates."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Iterator
from typing import Any, Callable

import torch

from ..common.errors import Unusable
from . import patches

OVERLOAD = re.compile(r"<OpOverload\(op='([\w.]+)'.*>")
Tell = Callable[..., None]
PATTERN_PATCHES = (
    patches.APPLY_LOWERING_PATTERN,
    patches.APPLY_GRAPH_PATTERN,
    patches.APPLY_REPLACEMENT,
)


def tell_passes(tell: Tell) -> None:
    """Those that change the graph, or raise."""

    def apply_and_tell(apply: Any, observer: Any, function: Any) -> Any:
        before, after = str(observer.gm.graph), None
        try:
            result = apply(observer, function)
            after = str(observer.gm.graph)
            return result
        finally:
            if after != before:
                tell("applied", kind="pass", name=observer.passname)

    patches.APPLY_MODULE_PASS.around(apply_and_tell)
    patches.APPLY_GRAPH_PASS.around(apply_and_tell)


def tell_decompositions(tell: Tell) -> None:
    """Only the outermost, since without those the others are never asked for."""
    from torch._inductor import decomposition

    running: list[Any] = []

    def decompose(op: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        running.append(op)
        result = None
        try:
            return (result := function(*args, **kwargs))
        finally:
            running.pop()
            # Inductor's patterns are traced with the same table, but from no line of the program.
            is_programs = "stack_trace" in torch.fx.traceback.get_current_meta()
            if not running and result is not NotImplemented and is_programs:
                tell("applied", kind="decomposition", name=str(op))

    table = decomposition.decompositions
    table.update({op: functools.partial(decompose, op, each) for op, each in table.items()})
    decomposition.fast_random_decomps.cache_clear()


def tell_applications(tell: Tell) -> None:
    """Which passes, decompositions and lowerings a program goes through."""
    from torch._inductor import config, lowering  # They take a second to import.

    def tell_and_lower(lower: Any, graph: Any, target: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(target, torch._ops.OpOverload) and target not in lowering.fallbacks:
            tell("applied", kind="lowering", name=str(target))
        return lower(graph, target, args, kwargs)

    if hasattr(config, "disabled_passes"):  # An older PyTorch cannot turn one off.
        tell_passes(tell)
    tell_decompositions(tell)
    patches.LOWER.around(tell_and_lower)


def name_of_pattern(entry: Any) -> str:
    if hasattr(entry, "handler"):
        return str(getattr(entry.handler, "__name__", ""))
    search = inspect.getclosurevars(entry.extra_check).nonlocals.get("search_fn")
    return str(getattr(getattr(search, "func", search), "__name__", ""))


@contextlib.contextmanager
def bisecting(subsystem: str, enabled: int, applications: list[str]) -> Iterator[None]:
    """Answers the questions that the compiler puts to PyTorch's bisector, and lists them. That
    knows nothing of two further subsystems, "patterns" and "fusion".
    """
    from torch._inductor import config, ir

    if patches.BISECT.owner() is None:
        raise Unusable("this PyTorch has no compiler bisector")

    def disable(_backend: str, asking: str, debug_info: Callable[[], str] | None = None) -> bool:
        if asking != subsystem:
            return False
        applications.append(OVERLOAD.sub(r"\1", str(debug_info())) if debug_info else "")
        return len(applications) > enabled

    def apply_pattern(apply: Any, entry: Any, match: Any, graph: Any, node: Any) -> None:
        # Patterns are also applied to each other as they are traced, from no line of the program.
        is_programs = any(each.meta.get("stack_trace") for each in match.nodes)
        if not is_programs or not disable("", "patterns", lambda: name_of_pattern(entry)):
            apply(entry, match, graph, node)

    def lower_into_buffer(lower: Any, graph: Any, node: Any) -> Any:
        result = lower(graph, node)
        if isinstance(result, ir.TensorBox):
            result.realize()
        return result

    with contextlib.ExitStack() as stack:
        stack.enter_context(patches.BISECT.restored()).replace(disable)
        for patch in PATTERN_PATCHES if subsystem == "patterns" else ():
            stack.enter_context(patch.restored()).around(apply_pattern)
        if subsystem == "fusion":
            stack.enter_context(patches.LOWER_NODE.restored()).around(lower_into_buffer)
            stack.enter_context(config.patch(max_fusion_size=1, inplace_buffers=False))
        yield


def cxx_compiler() -> str:
    from torch._inductor import cpp_builder

    return str(cpp_builder.get_cpp_compiler())


def with_cxx_flags(flags: str) -> None:
    """For each kernel from now on. They count in the cache's key, and last on the command line."""
    from torch._inductor import config, cpu_vec_isa

    def compile_with_flags(run: Any, command: str, *args: Any, **kwargs: Any) -> Any:
        return run(f"{command} {flags}", *args, **kwargs)

    def load_as_another(load: Any, compiler: Any, argtypes: Any, code: str) -> Any:
        return load(compiler, argtypes, f"{code}\n// {flags}\n")

    cpu_vec_isa.pick_vec_isa()  # Its probes must be built as ever.
    config.compile_threads = 1
    config.cpp_cache_precompile_headers = False
    patches.RUN_CXX.around(compile_with_flags)
    patches.LOAD_CXX.around(load_as_another)


@contextlib.contextmanager
def keeping_kernels(reply: dict[str, Any]) -> Iterator[None]:
    def keep(code: str) -> None:
        reply["kernel"] = reply.get("kernel", "") + code

    with patches.SAVE_CODE.restored() as patch:
        patch.replace(staticmethod(keep))
        yield
