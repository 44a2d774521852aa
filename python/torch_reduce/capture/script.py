"""Runs the user's script with torch.compile watched.

A first run shows the reducer each graph. If none diverges, a second run without Dynamo shows
whether the graphs were what the Python code means.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import os
import random
import runpy
import sys
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves

from ..worker.errors import Unusable, first_line
from . import in_process
from .graph_watch import Watch, WatchedGraph
from .settings import Settings, changed_config

Ask = Callable[["dict[str, Any]"], "dict[str, Any]"]
SAMPLED_ELEMENTS = 32


def sketch(values: object) -> dict[str, list[Any]]:
    """The forms of the tensors and numbers in `values`, and a sample of their elements."""
    forms, numbers = [], []
    for leaf in tree_leaves(values):
        if isinstance(leaf, (bool, int, float)):
            numbers.append(str(float(leaf)))
        elif type(leaf) in (Tensor, torch.nn.Parameter) and not leaf.is_nested:
            forms.append(f"{leaf.dtype}{list(leaf.shape)}")
            if leaf.layout == torch.strided and not (leaf.is_quantized or leaf.is_meta):
                sample = leaf.detach().flatten()[:: leaf.numel() // SAMPLED_ELEMENTS + 1]
                numbers += map(str, sample.cpu().to(torch.cdouble).real.tolist())
    return {"forms": forms, "numbers": numbers}


def disagreement(traced: dict[str, Any], plain: dict[str, Any], *, in_numbers: bool) -> str:
    if traced["given"] != plain["given"]:
        return ""  # The script does not repeat itself.
    ours, theirs = traced["result"], plain["result"]
    if ours["forms"] != theirs["forms"]:
        return f"returns {', '.join(ours['forms'])} instead of {', '.join(theirs['forms'])}"
    scale = max(filter(math.isfinite, map(abs, map(float, theirs["numbers"]))), default=0)
    for got, want in zip(ours["numbers"], theirs["numbers"]) if in_numbers else ():
        tolerance = 1e-2 * (min(scale, 1) + abs(float(want))) + 1e-6
        if got != want and not abs(float(got) - float(want)) <= tolerance:
            return f"returns {float(got):g} instead of {float(want):g}"
    return ""


class Script:
    def __init__(self, request: dict[str, Any], ask: Ask) -> None:
        self.request, self.ask = request, ask
        self.traced: dict[str, Any] | None = request["traced"]  # What the first run found.
        self.watch = Watch(ask, Path(request["store"]), request["compiles"])
        self.real_compile = torch.compile
        self.set_by_setup = changed_config()
        self.environment = dict(os.environ)
        self.first_calls: list[dict[str, Any]] = []
        self.depth = 0

    def compile(self, model: Any = None, **keywords: Any) -> Any:
        if model is None:
            return functools.partial(self.compile, **keywords)
        if keywords.get("disable"):
            return model
        backend = keywords.get("backend") or "inductor"
        if not isinstance(backend, str) and self.watch.compiles:
            problem = "the script gives torch.compile a backend function"
            self.ask({"error": f"{problem}. Name it with --backend FILE.py:FUNCTION."})
        config: list[Settings] = []

        def watching(graph: fx.GraphModule, examples: list[Any]) -> Callable[..., Any]:
            chosen = [keywords.get(name) for name in ("mode", "options", "dynamic")]
            compiler = (
                torch._TorchCompileInductorWrapper(*chosen)
                if backend == "inductor"
                else torch._TorchCompileWrapper(backend, *chosen)
            )
            settings = config[0] if config else Settings(keywords, self.set_by_setup)
            watched = WatchedGraph(self.watch, graph, str(backend), settings)
            watched.compile(compiler, examples)
            return watched.__call__

        def read_config() -> None:
            # Not in the backend, where Dynamo has changes of its own in force.
            config[:] = [Settings(keywords, self.set_by_setup)]

        def submit_without_dynamo(args: Any, kwargs: dict[str, Any]) -> None:
            """Returns only if the reducer finds no fault."""
            call = functools.partial(model, **kwargs) if kwargs else model
            with contextlib.suppress(Unusable):
                dynamic = bool(keywords.get("dynamic"))
                capture = in_process.capture(call, args, self.watch.store, dynamic=dynamic)
                config[0].apply_to(capture)
                place = "the first call of a compiled function"
                self.ask(
                    {"capture": capture, "backend": backend, "gradients": False, "place": place}
                )

        passed_on = {k: v for k, v in keywords.items() if k not in ("mode", "options", "backend")}
        compiled: Any = self.real_compile(model, backend=watching, **passed_on)
        is_module = isinstance(compiled, torch.nn.Module)
        traced = compiled.forward if is_module else compiled
        function = model if self.traced else traced
        noting = self.noting(function, model, read_config, submit_without_dynamo)
        if not is_module:
            return noting
        compiled.forward = noting
        return compiled

    def noting(
        self,
        function: Any,
        model: Any,
        before_call: Callable[[], None],
        when_misread: Callable[[Any, dict[str, Any]], None],
    ) -> Any:
        """Notes the first call of a compiled function, for the comparison of the two runs."""
        is_first = [True]

        @functools.wraps(model.forward if isinstance(model, torch.nn.Module) else model)
        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or self.depth:
                return function(*args, **kwargs)
            before_call()
            owner = getattr(model, "__self__", model)
            weights = list(owner.parameters()) if isinstance(owner, torch.nn.Module) else []
            is_noted, is_first[0] = is_first[0], False
            given = sketch([args, kwargs, weights, torch.get_rng_state()]) if is_noted else {}
            self.depth += 1
            try:
                result = function(*args, **kwargs)
            finally:
                self.depth -= 1
            if is_noted:
                name = getattr(inspect.unwrap(owner), "__name__", type(owner).__name__)
                noted = {"name": name, "given": given, "result": sketch(result)}
                self.note(noted, lambda: when_misread(args, kwargs))
            return result

        return call

    def note(self, call: dict[str, Any], when_misread: Callable[[], None]) -> None:
        self.first_calls.append(call)
        if not self.traced or len(self.first_calls) > len(self.traced["first_calls"]):
            return
        earlier = self.traced["first_calls"][len(self.first_calls) - 1]
        how = disagreement(earlier, call, in_numbers=self.traced["is_repeatable"])
        if how:
            when_misread()
        is_last = len(self.first_calls) == len(self.traced["first_calls"])
        if how or (is_last and not self.traced["failure"]):
            self.ask({"finished": {"failure": "", "misread": how and f"{call['name']} {how}"}})

    def run(self) -> None:
        source = self.request["source"]
        torch.compile = self.compile
        sys.argv = [source, *self.request["arguments"]]
        sys.path.insert(0, str(Path(source).parent))
        random.seed(self.request["seed"])
        torch.manual_seed(self.request["seed"])
        failure = ""
        try:
            runpy.run_path(source, run_name="__main__")
        except SystemExit as ending:
            failure = f"it exits with {ending.code!r}" if ending.code else ""
        except Exception as error:
            failure = f"{type(error).__name__}: {first_line(error)}"
        self.watch.check_backward_runs()
        late = [
            name
            for name, value in os.environ.items()
            if name.startswith(("TORCHINDUCTOR_", "TORCHDYNAMO_"))
            and "CACHE" not in name
            and self.environment.get(name) != value
        ]
        summary = {
            "failure": failure,
            "misread": "",
            "graphs": len(self.watch.graphs),
            "first_calls": self.first_calls,
            "is_repeatable": self.watch.is_repeatable,
            "notes": self.watch.notes,
            "late_variables": late,
        }
        self.ask({"finished": summary})
