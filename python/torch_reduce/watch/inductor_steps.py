"""Tells which of Inductor's passes, decompositions and lowerings a program goes through."""

from __future__ import annotations

import functools
import importlib
from typing import Any, Callable

import torch
from torch._inductor import config, decomposition, graph, lowering

Tell = Callable[..., None]


def tell_passes(tell: Tell) -> None:
    """Those that change the graph, or raise."""
    observer = importlib.import_module("torch.fx.passes.graph_transform_observer")

    def telling(apply: Any) -> Any:
        def apply_and_tell(self: Any, function: Any) -> Any:
            before, after = str(self.gm.graph), None
            try:
                result = apply(self, function)
                after = str(self.gm.graph)
                return result
            finally:
                if after != before:
                    tell("step", kind="pass", name=self.passname)

        return apply_and_tell

    kind = observer.GraphTransformObserver
    kind.apply_gm_pass, kind.apply_graph_pass = map(
        telling, (kind.apply_gm_pass, kind.apply_graph_pass)
    )


def tell_decompositions(tell: Tell) -> None:
    """Only the outermost, since without those the others are never asked for."""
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
                tell("step", kind="decomposition", name=str(op))

    table = decomposition.decompositions
    table.update({op: functools.partial(decompose, op, each) for op, each in table.items()})
    decomposition.fast_random_decomps.cache_clear()


def tell_lowerings(tell: Tell) -> None:
    lower = graph.GraphLowering.call_function

    def tell_and_lower(self: Any, target: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(target, torch._ops.OpOverload) and target not in lowering.fallbacks:
            tell("step", kind="lowering", name=str(target))
        return lower(self, target, args, kwargs)

    graph.GraphLowering.call_function = tell_and_lower  # type: ignore[method-assign]


def tell_steps(tell: Tell) -> None:
    if hasattr(config, "disabled_passes"):  # An older PyTorch cannot turn one off.
        tell_passes(tell)
    tell_decompositions(tell)
    tell_lowerings(tell)
