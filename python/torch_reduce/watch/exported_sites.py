"""The making and the calls of an AOTInductor package. Its eager form is the exported program."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, Callable

import torch

from ..capture.compilation import Compilation
from ..capture.package_files import holds_weights_of
from ..internals.core import no_dispatch, treespec_dumps
from .graph_check import GraphCheck
from .graphs import Graph
from .places import place_of
from .sites import Site
from .watcher import Watcher

PACKAGE = "the AOTInductor package"
UNKNOWN = (
    "this run did not make it. Name the exported program that it was built from in --reference"
)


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
    if not watcher.conditions.runs_own_compilers:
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
    site.name, site.has_graphs = PACKAGE, False
    return site


def call_package(
    watcher: Watcher, module: Any, call: Callable[..., Any], files: dict[str, str] | None = None
) -> Callable[..., Any]:
    """With the `files` of a package that was built earlier."""
    reference = module and Reference(module)
    graph = Graph(reference, compilation())
    site = site_of(call, lambda *args, **kwargs: watcher.run_graph(graph, (args, kwargs)))

    def run(model: Any, *args: Any, **kwargs: Any) -> Any:
        if reference is None:
            watcher.skip(place_of(site.name, 1), UNKNOWN)
            return call(model, *args, **kwargs)
        if watcher.package != files:
            watcher.package = files
            watcher.events.tell("package", package=files and {**files, "function": site.name})
        graph.compiled = lambda args, kwargs: call(model, *args, **kwargs)
        try:
            return watcher.call(site, args, kwargs)
        finally:
            del graph.compiled  # It would keep the package loaded.
            reference.advance()

    return run


class Prebuilt:
    """The calls of a package that this run has not made. Its program is sought at the first."""

    def __init__(
        self, watcher: Watcher, file: str, call: Callable[..., Any], loaded: Iterable[str]
    ) -> None:
        self.watcher, self.file, self.call, self.loaded = watcher, file, call, loaded
        self.run: Callable[..., Any] | None = None

    def __call__(self, model: Any, *args: Any, **kwargs: Any) -> Any:
        if self.run is None:
            module, files = None, None
            with self.watcher.graphs.judging(place_of(PACKAGE, 1)):
                module, files = self.find_program(model)
            self.run = call_package(self.watcher, module, self.call, files)
        return self.run(model, *args, **kwargs)

    def find_program(self, model: Any) -> tuple[Any, dict[str, str] | None]:
        """The one that the user names, or else the only loaded one whose weights it holds."""
        named = self.watcher.request.reference
        programs = {
            file: torch.export.load(file) for file in ([named] if named else [*self.loaded])
        }
        fitting = [
            (program.module(), {"file": self.file, "reference": file})
            for file, program in programs.items()
            if has_signature_of(model, program) and (named or holds_weights_of(self.file, program))
        ]
        return fitting[0] if len(fitting) == 1 else (None, None)


def has_signature_of(model: Any, program: Any) -> bool:
    return bool(model.loader.get_call_spec() == list(map(treespec_dumps, program.call_spec)))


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
