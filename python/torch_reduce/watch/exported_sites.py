"""The making and the calls of an AOTInductor package. Its plain Python is the exported program."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from ..capture.compilation import Compilation
from .sites import Site
from .state import CannotCompare
from .trial import exception_fault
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

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with torch._C._DisableTorchDispatch():
            buffers = {name: buffer.clone() for name, buffer in self.buffers.items()}
        self.afterwards = self.afterwards or buffers
        with torch.no_grad():
            return torch.func.functional_call(self.module, buffers, args, kwargs)

    def advance(self) -> None:
        self.buffers, self.afterwards = self.afterwards or self.buffers, None


def compilation(options: Any = None) -> Compilation:
    return Compilation("aoti", {"options": options})


def make_package(watcher: Watcher, program: Any, make: functools.partial[Any]) -> Any:
    """None with compilation off."""
    site = Site(
        Reference(program.module()), make, compilation(make.keywords.get("inductor_configs"))
    )
    site.name, site.has_graphs = "aoti_compile_and_package", False
    with watcher.taking_turn():
        place = watcher.place_of(site.name, 1)
        if not watcher.request.compiles:
            watcher.capture_if_wanted(site, place, *program.example_inputs)
            return None
        watcher.journal.set_status("running", place)
        try:
            package = make()
        except Exception as error:
            watcher.journal.tell("raised", place=place, fault=exception_fault(error, "compile"))
            raise
        watcher.journal.counts["graphs"] += 1
        return package


def call_package(watcher: Watcher, module: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    reference = module and Reference(module)
    site = Site(reference or call, call, compilation())
    site.name, site.has_graphs = "the AOTInductor package", False

    def run(model: Any, *args: Any, **kwargs: Any) -> Any:
        if watcher.is_inside_call():
            return call(model, *args, **kwargs)
        if reference is None:
            watcher.journal.set_status("idle")
            problem = "this run did not make it, so the program that it stands for is unknown"
            watcher.skip(site, watcher.place_of(site.name, 1), CannotCompare(problem))
            return call(model, *args, **kwargs)
        site.compiled = functools.partial(call, model)
        try:
            return watcher.call(site, args, kwargs)
        finally:
            site.compiled = call
            reference.advance()

    return run
