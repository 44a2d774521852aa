"""The two places where Dynamo is hooked: each compiled callable, and each graph."""

from __future__ import annotations

import atexit
import functools
import inspect
import runpy
import sys
from typing import TYPE_CHECKING, Any, Callable

import torch
from torch import fx
from torch._dynamo import eval_frame, output_graph, symbolic_convert
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from ..capture.compilation import Compilation, compilation_of
from ..judging.rounding import Exact, Jittered
from .graphs import Graph, Mode
from .places import is_pytorchs_own_compile
from .rehearsals import without_new_compiles
from .repeats import Repeats
from .sites import Site
from .trial import exception_fault

if TYPE_CHECKING:
    from .watcher import Watcher

set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame


def is_under_a_model_of_rounding() -> bool:
    """Not any mode: eager scan compiles again while it runs on fake tensors."""
    return any(isinstance(mode, (Exact, Jittered)) for mode in _get_current_dispatch_mode_stack())


def watched(site: Site, watcher: Watcher) -> Callable[..., Any]:
    def compile_wrapper(*args: Any, **kwargs: Any) -> Any:
        # Inside compiled code, Dynamo would trace any Python function that is called here.
        callback = set_eval_frame(None)
        try:
            if not watcher.is_inside_call():
                return watcher.call(site, args, kwargs)
            mode, outer = watcher.switch.mode, watcher.site
            if mode is Mode.PLAIN or mode is None:
                return site.plain(*args, **kwargs)
            if mode in (Mode.AGAIN, Mode.ALIGNED):
                return without_new_compiles(site.compiled)(*args, **kwargs)
            watcher.site = site
            try:
                return site.compiled(*args, **kwargs)
            finally:
                watcher.site = outer
        finally:
            set_eval_frame(callback)

    functools.update_wrapper(compile_wrapper, site.compiled)
    vars(compile_wrapper)["_torchdynamo_wrapper_id"] = id(compile_wrapper)
    eval_frame.skip_code(compile_wrapper.__code__)
    return compile_wrapper


@functools.cache
def chosen_backend(name: str) -> Any:
    file, is_function, function = name.rpartition(".py:")
    backend = runpy.run_path(f"{file}.py")[function] if is_function else name
    return torch._TorchCompileWrapper(backend, None, None, None)


def runner(graph: Graph, watcher: Watcher, repeats: Repeats) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        switch = watcher.switch
        mode = switch.mode if watcher.is_inside_call() else None
        if mode is not None:
            switch.graphs.append(graph)
        if mode is Mode.RECORDED:
            switch.record(graph, args)
        if mode is Mode.RECORDED or graph.compiled is None:
            return graph.module(*args)
        if mode is Mode.ALIGNED:
            return graph.run_aligned(args)
        if mode is not Mode.REAL:
            return graph.compiled(*args)
        if graph.runs == 0:
            watcher.journal.counts["graphs"] += 1
        repeats.note(graph, args)
        return graph.run(args)

    return run


def at_exit(watcher: Watcher, repeats: Repeats) -> None:
    error = getattr(sys, "last_value", None)
    if isinstance(error, Exception) and watcher.calls:
        watcher.journal.tell("uncaught", place=watcher.place, fault=exception_fault(error, "run"))
    elif watcher.journal.activity == "idle" and not watcher.journal.is_over and error is None:
        if watcher.overwriting is not None:
            with watcher.taking_turn():
                watcher.report_overwriting()
        repeats.run()


def watch_tracing(watcher: Watcher) -> None:
    translator = symbolic_convert.InstructionTranslatorBase
    begin = translator.__init__

    def begin_and_note(self: Any, *args: Any, **kwargs: Any) -> None:
        begin(self, *args, **kwargs)
        watcher.profiler.note_traced(self.f_code)
        watcher.originals.functions = None  # It may be a function that is new.

    translator.__init__ = begin_and_note  # type: ignore[method-assign]
    if watcher.request.tells_steps:
        from .inductor_steps import tell_steps

        tell_steps(watcher.profiler.tell_once)


def watch_precompiled(watch: Callable[[], Watcher]) -> None:
    """What `aot_compile` and `load_compiled_function` give passes neither of the other hooks."""
    kind = getattr(sys.modules["torch._dynamo.aot_compile"], "AOTCompiledFunction", None)
    if kind is None:  # It is newer than this PyTorch.
        return
    call = kind.__call__

    @functools.cache
    def site() -> Site:
        found = Site(call, call, Compilation("", {}))
        found.name = "a precompiled function"
        return found

    def note_and_call(*args: Any, **kwargs: Any) -> Any:
        watch().pass_over(site(), "it was compiled ahead of time")
        return call(*args, **kwargs)

    kind.__call__ = note_and_call


def watch_compiles(watch: Callable[[], Watcher]) -> None:
    watcher = watch()
    if watcher.request.profiles:
        watch_tracing(watcher)
    repeats = Repeats(watcher)
    atexit.register(at_exit, watcher, repeats)
    optimise = eval_frame.OptimizeContext.__call__
    call_compiler = output_graph.OutputGraph.call_user_compiler

    def optimise_and_watch(context: Any, function: Any) -> Any:
        if watcher.switch.mode is Mode.PLAIN and is_under_a_model_of_rounding():
            # Dynamo would give up on that code, for the program's own calls too.
            raise NotImplementedError("a compile under a model of rounding")
        compiled = optimise(context, function)
        # A module or a class comes back here with its method.
        is_ours = inspect.isfunction(compiled) and not getattr(context, "export", False)
        if not is_ours or is_pytorchs_own_compile(sys._getframe(1)):
            return compiled
        with watcher.own_work("a compile"):
            site = Site(function, compiled, compilation_of(context))
            watcher.profiler.note_compile_call(site)
            return watched(site, watcher)

    def compile_and_watch(output: Any, module: fx.GraphModule, *examples: Any) -> Any:
        mode = watcher.switch.mode if watcher.is_inside_call() else None
        if output.export or watcher.site is None or mode not in (Mode.REAL, Mode.RECORDED):
            return call_compiler(output, module, *examples)
        watcher.compiles += 1
        with watcher.own_work(watcher.site.name):
            if mode is Mode.REAL:
                watcher.profiler.note_graph(watcher.site, module)
            # A program that already uses that backend keeps its own options for it.
            is_replaced = watcher.request.backend not in ("", watcher.site.compilation.backend)
            if is_replaced:
                output.compiler_fn = chosen_backend(watcher.request.backend)
            graph = Graph(module, watcher.site, output.compiler_fn, is_replaced=is_replaced)
        if mode is Mode.REAL:
            graph.compiled = call_compiler(output, module, *examples)
        return runner(graph, watcher, repeats)

    eval_frame.OptimizeContext.__call__ = optimise_and_watch  # type: ignore[method-assign,assignment]
    output_graph.OutputGraph.call_user_compiler = compile_and_watch  # type: ignore[method-assign,assignment]
