"""Puts the guard around each graph that Dynamo compiles."""

from __future__ import annotations

import contextlib
from typing import Any

from torch import fx

from ..capture.compilation import compilation_by
from ..common.errors import summary
from ..internals import patches
from ..watch.graphs import DynamoGraph
from ..watch.hooks import keep_dynamo_out, runs_eagerly
from .guarded_graph import GuardedGraph
from .job import ACTIVE


def compile_and_guard(call: Any, output: Any, module: fx.GraphModule, *examples: Any) -> Any:
    guarded = None
    if ACTIVE and not output.export:
        code = output.root_tx.f_code
        name = getattr(code, "co_qualname", code.co_name).rpartition(">.")[2]
        with noting_failure(name):
            compilation = compilation_by(output.compiler_fn)
            if not runs_eagerly(compilation.backend):
                guarded = GuardedGraph(DynamoGraph(module, compilation, output.compiler_fn), name)
    compiled = call(output, module, *examples)
    if guarded is None:
        return compiled
    guarded.graph.compiled = compiled
    return lambda *args: guarded.run(args)


@contextlib.contextmanager
def noting_failure(name: str) -> Any:
    try:
        yield
    except Exception as error:
        ACTIVE[-1].say(f"a graph of {name} runs UNGUARDED, since {summary(error)}")


def guard_compiles() -> None:
    keep_dynamo_out()
    patches.CALL_COMPILER.around(compile_and_guard)
