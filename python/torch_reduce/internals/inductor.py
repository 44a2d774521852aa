"""Looks into Inductor: what it applies to a graph, and the code that it generates."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Callable

import torch

from ..common.errors import Unusable
from . import patches

Tell = Callable[..., None]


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


@contextlib.contextmanager
def bisecting(subsystem: str, enabled: int, applications: list[str]) -> Iterator[None]:
    """Answers the questions that the compiler puts to PyTorch's bisector, and lists them."""
    if patches.BISECT.owner() is None:
        raise Unusable("this PyTorch has no compiler bisector")

    def disable(_backend: str, asking: str, debug_info: Callable[[], str] | None = None) -> bool:
        if asking != subsystem:
            return False
        applications.append(str(debug_info()) if debug_info else "")
        return len(applications) > enabled

    with patches.BISECT.restored() as patch:
        patch.replace(disable)
        yield


@contextlib.contextmanager
def keeping_kernels(reply: dict[str, Any]) -> Iterator[None]:
    def keep(code: str) -> None:
        reply["kernel"] = reply.get("kernel", "") + code

    with patches.SAVE_CODE.restored() as patch:
        patch.replace(staticmethod(keep))
        yield
