"""Stands between Dynamo and the compiler, and shows the reducer each call that may diverge."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import torch
import torch._inductor.config
from torch import fx
from torch._dynamo.exc import RestartAnalysis, SkipFrame

from ..worker.errors import Unusable, first_line, root_cause
from .fx_graph import origin_of, record_graph
from .recorder import present_autocast, tensors_in
from .settings import Settings
from .trial import Gap, copied, observe, undone

NO_VERDICT = {"message": "", "errors": {"difference": 0}}


@dataclass
class Watch:
    """What the graphs of one script share."""

    ask: Callable[[dict[str, Any]], dict[str, Any]]
    store: Path
    compiles: bool  # False when the script's own compiler is not what is under test.
    graphs: list[WatchedGraph] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_repeatable: bool = True

    def check_backward_runs(self) -> None:
        for graph in self.graphs:
            graph.check_backward()


class WatchedGraph:
    """The script goes on with eager results; the compiled graph only ever sees copies."""

    def __init__(self, watch: Watch, graph: fx.GraphModule, backend: str, settings: Settings):
        self.watch, self.graph, self.backend, self.settings = watch, graph, backend, settings
        watch.graphs.append(self)
        self.number = len(watch.graphs)
        self.compiled: Callable[..., Any] | None = None
        self.calls = 1
        self.refusal = ""
        self.verdict: dict[str, Any] = NO_VERDICT
        self.largest_cleared = 0.0
        self.ran_backward = False
        self.compares_gradients = False
        # Until backward is seen to run: the last call's arguments and autocast state.
        self.waiting: tuple[list[Any], tuple[str, torch.dtype] | None] | None = None

    def place(self) -> str:
        origins = [origin_of(node) for node in self.graph.graph.nodes]
        lines = [f" ({Path(file).name}:{line})" for _, file, line in origins if file]
        return f"call {self.calls} of graph {self.number}{''.join(lines[:1])}"

    def compile(self, compiler: Callable[..., Any], examples: Sequence[Any]) -> None:
        """The reducer looks first, so that a compiler that crashes or hangs does so in a worker."""
        numbers = (torch.SymInt, torch.SymFloat)
        self.submit([x.node.hint if isinstance(x, numbers) else x for x in examples])
        if not self.watch.compiles:
            return
        # A compiler rewrites its graph, and needs Dynamo's own, so eager runs get the copy.
        original = self.graph
        self.graph = fx.GraphModule(original, copy.deepcopy(original.graph))
        self.watch.ask({"compiling": self.place()})
        try:
            with torch._inductor.config.patch(fallback_random=True):
                self.compiled = compiler(original, examples)
        except (RestartAnalysis, SkipFrame):
            self.watch.graphs.remove(self)
            raise
        except Exception as error:
            self.report_loss(error)
        self.watch.ask({"compiling": ""})

    def submit(self, args: Sequence[Any]) -> None:
        """Returns only if the reducer finds no fault."""
        try:
            with undone(self.graph):
                capture = record_graph(self.graph, copied(list(args)), self.watch.store)
        except Unusable as problem:
            if not self.refusal:
                self.watch.notes.append(f"Graph {self.number} was not reduced: {problem}.")
            self.refusal = str(problem)
            self.watch.ask({"refused": self.refusal})
            return
        self.settings.apply_to(capture)
        self.watch.is_repeatable &= all("empty" not in o["name"] for o in capture["program"]["ops"])
        self.verdict = self.watch.ask(
            {
                "capture": capture,
                "backend": self.backend,
                "gradients": self.compares_gradients,
                "place": self.place(),
            }
        )

    def report_loss(self, how: Gap | Exception) -> None:
        if isinstance(how, Gap):
            text = f"{self.place()} differs from eager by {how.absolute:.3g} in the script"
        else:
            cause = root_cause(how)
            text = f"{self.place()} raises {type(cause).__name__}: {first_line(cause)}"
        reasons = [self.refusal] if self.refusal else []
        reasons += [
            f"{name} could not be copied; set it in --setup" for name in self.settings.left_out
        ]
        if any("autograd_function" in str(node.target) for node in self.graph.graph.nodes):
            reasons.append("of an autograd.Function, only the forward is captured")
        self.watch.ask({"lost": text, "reasons": reasons})

    def compare(self, args: Sequence[Any], *, is_submitted: bool) -> None:
        if self.compiled is None:
            return
        gradients = self.compares_gradients
        try:
            expected = observe(self.graph, self.graph, args, gradients=gradients)
        except Unusable:
            return  # Tensors of that kind cannot be copied. The capture has said so.
        self.watch.ask({"compiling": self.place()})
        try:
            with torch._inductor.config.patch(fallback_random=True):
                actual = observe(self.compiled, self.graph, args, gradients=gradients)
        except Exception as error:
            if not is_submitted:
                self.submit(args)
            self.report_loss(error)
            return
        self.watch.ask({"compiling": ""})
        gap = Gap.between(expected, actual)
        if not is_submitted:
            if gap.tolerances <= max(1, 4 * self.largest_cleared):
                return
            self.submit(args)
        if gap.contradicts(self.verdict):
            self.report_loss(gap)
        self.largest_cleared = max(self.largest_cleared, gap.tolerances)

    def check_backward(self) -> None:
        if not self.ran_backward or self.waiting is None:
            return
        (args, autocast), self.waiting = self.waiting, None
        self.compares_gradients = True
        self.calls -= 1
        context = torch.autocast(*autocast) if autocast else contextlib.nullcontext()
        with torch.enable_grad(), torch._C._DisableAutocast(), context:
            self.submit(args)
            self.compare(args, is_submitted=True)
        self.calls += 1

    def __call__(self, *args: Any) -> Any:
        self.watch.check_backward_runs()
        self.compare(args, is_submitted=self.calls == 1)
        self.calls += 1
        may_train = torch.is_grad_enabled() and not self.compares_gradients and not self.refusal
        before = copied(list(args)) if may_train else []
        outputs = self.graph(*args)
        for output in tensors_in(outputs) if may_train else ():
            if output.grad_fn is not None:
                self.waiting = (before, present_autocast())
                output.register_hook(lambda _: setattr(self, "ran_backward", True))
        return outputs
