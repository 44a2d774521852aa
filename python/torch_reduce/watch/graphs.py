"""Stands between Dynamo and the backend. The program gets the backend's own compiled code."""

from __future__ import annotations

import copy
import enum
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import fx

from ..capture.copies import gpus_in_use
from ..capture.fx_graph import example_of
from .ambient import same_streams, torch_streams
from .sites import Site


class Mode(enum.Enum):
    """What a compiled callable does while a watched call is under way."""

    REAL = enum.auto()
    PLAIN = enum.auto()
    AGAIN = enum.auto()  # The graphs that exist, with no new compile.
    ALIGNED = enum.auto()  # The same, but drawing the random numbers that plain code draws.
    RECORDED = enum.auto()


class Graph:
    def __init__(
        self, module: fx.GraphModule, site: Site, compiler: Any, *, is_replaced: bool
    ) -> None:
        # A backend rewrites the graph that it is given.
        self.module = fx.GraphModule(module, copy.deepcopy(module.graph))
        for node in self.module.graph.nodes:
            node.meta.pop("grapharg", None)  # It would keep the program's tensors alive.
        self.compiler, self.compilation = compiler, site.compilation
        self.compiled: Callable[..., Any] | None = None
        self.aligned: Callable[..., Any] | None = None
        self.runs = 0
        self.draws = False
        self.ops = sum(node.op.startswith("call_") for node in module.graph.nodes)
        keywords = self.compilation.keywords
        self.is_inductors = self.compilation.backend == "inductor" and not is_replaced
        self.uses_cuda_graphs = not is_replaced and bool(
            self.compilation.backend == "cudagraphs"
            or keywords.get("mode") in ("reduce-overhead", "max-autotune")
            or (keywords.get("options") or {}).get("triton.cudagraphs")
            or torch._inductor.config.triton.cudagraphs
        )

    def run(self, args: Sequence[Any]) -> Any:
        assert self.compiled is not None
        self.runs += 1
        if self.runs > 1:
            return self.compiled(*args)
        before = torch_streams()
        result = self.compiled(*args)
        self.draws = not same_streams(before, torch_streams())
        return result

    def run_aligned(self, args: Sequence[Any]) -> Any:
        """Inductor draws from a stream of its own, so such a graph is compiled a second time."""
        if self.compiled is not None and not self.draws and not self.uses_cuda_graphs:
            return self.compiled(*args)
        with torch._inductor.config.patch({"fallback_random": True, "triton.cudagraphs": False}):
            self.aligned = self.aligned or self.compile_again()
            return self.aligned(*args)

    def compile_again(self) -> Callable[..., Any]:
        module = fx.GraphModule(self.module, copy.deepcopy(self.module.graph))
        examples = [example_of(node) for node in module.graph.nodes if node.op == "placeholder"]
        compiler = self.compiler
        if self.is_inductors or self.uses_cuda_graphs:
            keywords = self.compilation.keywords
            options = torch._inductor.list_mode_options(keywords.get("mode") or "default")
            options = {**options, **(keywords.get("options") or {}), "triton.cudagraphs": False}
            compiler = torch._TorchCompileInductorWrapper(None, options, None)
        fakes = torch._guards.detect_fake_mode(examples) or torch._subclasses.FakeTensorMode()
        context = torch._guards.TracingContext(fakes)
        with torch._guards.tracing(context), torch.random.fork_rng(gpus_in_use()):
            compiled: Callable[..., Any] = compiler(module, examples)
        return compiled
