"""The making and the calls of an AOTInductor package. Its eager form is the exported program."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from ..capture.compilation import Compilation
from ..internals.core import no_dispatch
from .graph_check import GraphCheck
from .graphs import Graph
from .places import place_of
from .sites import Site
from .watcher import Watcher


def load_reference(file: Any) -> Any:
    """None if that is no exported program."""
    try:
        return torch.export.load(file).module()
    except Exception:
        return None


class Reference:
    """A package keeps its buffers to itself, so this does too. Each run of a call starts alike."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self.buffers = dict(module.named_buffers())
        self.afterwards: dict[str, torch.Tensor] | None = None

    def __call__(self, args: Any, kwargs: dict[str, Any]) -> Any:
        with no_dispatch():
            buffers = {name: buffer.clone() for name, buffer in self.buffers.items()}
        self.afterwards = self.afterwards or buffers
        with torch.no_grad():
            return torch.func.functional_call(self.module, buffers, tuple(args), kwargs)

    def advance(self) -> None:
        self.buffers, self.afterwards = self.afterwards or self.buffers, None


def compilation(options: Any = None) -> Compilation:
    return Compilation("aoti", {"options": options})


def make_package(watcher: Watcher, program: Any, make: functools.partial[Any]) -> Any:
    """None in a rerun that compiles nothing, or only with Dynamo."""
    graph = Graph(Reference(program.module()), compilation(make.keywords.get("inductor_configs")))
    place = place_of("aoti_compile_and_package", 1)

    def check() -> GraphCheck:
        return GraphCheck(graph, program.example_inputs, place, None, stands_alone=True)

    if (watcher.request.capture_at or {}).get("function") == place.function:
        captures = watcher.new_captures()
        captures.add_graph(check(), gradients=False)
        watcher.end_with(captures)
    if not watcher.conditions.compiles_packages:
        return None
    with watcher.events.doing("running", place):
        try:
            package = make()
        except Exception as error:
            watcher.note_error(place, error, "compile")
            raise
    return package


def site_of(plain: Callable[..., Any], compiled: Callable[..., Any]) -> Site:
    site = Site(plain, compiled, compilation())
    site.name, site.has_graphs = "the AOTInductor package", False
    return site


def call_package(watcher: Watcher, module: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    reference = module and Reference(module)
    graph = Graph(reference, compilation())
    site = site_of(call, lambda *args, **kwargs: watcher.run_graph(graph, (args, kwargs)))

    def run(model: Any, *args: Any, **kwargs: Any) -> Any:
        if reference is None:
            problem = "this run did not make it, so the program that it stands for is unknown"
            watcher.skip(place_of(site.name, 1), problem)
            return call(model, *args, **kwargs)
        graph.compiled = lambda args, kwargs: call(model, *args, **kwargs)
        try:
            return watcher.call(site, args, kwargs)
        finally:
            del graph.compiled  # It would keep the package loaded.
            reference.advance()

    return run


def call_reference(watcher: Watcher, module: Any) -> Callable[..., Any]:
    """In the package's place, in a rerun."""
    reference = Reference(module)
    graph = Graph(reference, compilation())
    graph.compiled = reference

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return watcher.run_graph(graph, (args, kwargs))
        finally:
            reference.advance()

    site = site_of(run, run)
    return lambda *args, **kwargs: watcher.call(site, args, kwargs)
