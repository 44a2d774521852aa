"""Puts the guard around each graph that Dynamo compiles."""

from __future__ import annotations

from typing import Any

from torch import fx, nn

from ..capture.compilation import compilation_by
from ..common.errors import summary
from ..internals import patches
from ..watch.graphs import DynamoGraph
from ..watch.hooks import keep_dynamo_out, runs_eagerly
from .guarded_graph import GuardedGraph
from .job import ACTIVE


def function_name(frame: Any) -> str:
    """Dynamo wraps PyTorch's own modules and ops in a function, which has them as `fn`."""
    code, variables = frame.f_code, frame.f_locals
    owner = variables.get({"forward": "self", "inner": "fn"}.get(code.co_name, ""))
    if isinstance(owner, nn.Module):
        return type(owner).__name__
    return str(getattr(owner, "__name__", code.co_name))


def compile_and_guard(call: Any, output: Any, module: fx.GraphModule, *examples: Any) -> Any:
    guarded = None
    if ACTIVE and not output.export:
        try:
            compilation = compilation_by(output.compiler_fn)
            if not runs_eagerly(compilation.backend):
                graph = DynamoGraph(module, compilation, output.compiler_fn)
                frame = output.root_tx
                guarded = GuardedGraph(graph, function_name(frame), id(frame.f_code))
        except Exception as error:
            ACTIVE[-1].say(f"a graph runs UNGUARDED, since {summary(error)}")
    compiled = call(output, module, *examples)
    if guarded is None:
        return compiled
    guarded.graph.compiled = compiled
    return lambda *args: guarded.run(args)


def guard_compiles() -> None:
    keep_dynamo_out()
    patches.CALL_COMPILER.around(compile_and_guard)
