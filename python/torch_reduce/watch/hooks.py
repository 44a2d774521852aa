"""Where PyTorch is hooked: each compiled callable, each graph, and each backward pass."""

from __future__ import annotations

import atexit
import functools
import inspect
import runpy
import sys
import threading
import weakref
from collections.abc import Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, Callable

import torch
from torch import fx

from ..capture.compilation import Compilation, compilation_by, compilation_of
from ..capture.ownership import PACKAGE
from ..common.imports import after_import
from ..internals import patches
from ..internals.dynamo import eval_frame, trace_rules
from ..internals.inductor import tell_applications
from ..internals.untraced import set_eval_frame, untraced
from ..reruns.conditions import Backend
from .graphs import DynamoGraph, Graph
from .places import exception_fault, is_pytorchs_own_compile, place_of
from .sites import Site
from .timeline import Timeline

if TYPE_CHECKING:
    from .watcher import Watcher

# Eager cond, scan and flex attention compile their bodies with backends from these.
EAGER_BACKENDS = ("torch._dynamo.backends.debugging", "torch._higher_order_ops", "torch.nn.")
# By the code that a graph was made from, so that it outlasts a recompile.
TIMELINES: weakref.WeakKeyDictionary[CodeType, Timeline] = weakref.WeakKeyDictionary()


def watched(site: Site, watcher: Watcher) -> Callable[..., Any]:
    def compile_wrapper(*args: Any, **kwargs: Any) -> Any:
        # Inside compiled code, Dynamo would trace any Python function that is called here.
        callback = set_eval_frame(None)
        try:
            return watcher.call(site, args, kwargs)
        finally:
            set_eval_frame(callback)

    functools.update_wrapper(compile_wrapper, site.compiled)
    vars(compile_wrapper)["_torchdynamo_wrapper_id"] = id(compile_wrapper)
    if hasattr(site.compiled, "aot_compile"):
        vars(compile_wrapper)["aot_compile"] = functools.partial(precompile, site, watcher)
    eval_frame.skip_code(compile_wrapper.__code__)
    return compile_wrapper


@functools.cache
def chosen_backend(name: str) -> Any:
    if name == "inductor":
        return torch._TorchCompileInductorWrapper(None, None, None)
    file, is_function, function = name.rpartition(".py:")
    backend = runpy.run_path(f"{file}.py")[function] if is_function else name
    return torch._TorchCompileWrapper(backend, None, None, None)


def uses_aot_autograd(backend: Any) -> bool:
    # Dynamo may be imported in the middle of Inductor, which this needs whole.
    from torch._dynamo.backends.common import AotAutograd

    is_named = isinstance(backend, str) and backend.startswith(("inductor", "cudagraphs", "aot_"))
    return is_named or isinstance(backend, AotAutograd)


def runs_eagerly(backend: Any) -> bool:
    if isinstance(backend, str):
        return backend == "eager"
    is_listed = getattr(backend, "__module__", "").startswith(EAGER_BACKENDS)
    return is_listed and not uses_aot_autograd(backend)


def backend_to_use(own: Compilation, watcher: Watcher) -> str:
    """Empty for the program's own, which then keeps its options."""
    backend = watcher.request.backend or own.backend
    if watcher.conditions.backend != Backend.OWN:
        is_exact = watcher.conditions.backend == Backend.EXACT
        backend = "aot_eager" if is_exact and uses_aot_autograd(backend) else "eager"
    return "" if backend == own.backend else str(backend)


def runner(graph: Graph, watcher: Watcher) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        return watcher.run_graph(graph, args)

    return run


def real_inputs(examples: Sequence[Any]) -> list[Any]:
    symbols = (torch.SymInt, torch.SymFloat, torch.SymBool)
    return [x.node.hint if isinstance(x, symbols) else x for x in examples]


def at_exit(watcher: Watcher) -> None:
    error = getattr(sys, "last_value", None)
    if watcher.place is None or watcher.events.is_over:
        return
    if isinstance(error, Exception):
        watcher.events.tell("uncaught", place=watcher.place, fault=exception_fault(error, "run"))
    elif error is None and not watcher.events.activities:
        watcher.graphs.at_exit()
    watcher.finish(is_failing=error is not None)


def end_pool_at_once(shut_down: Any, pool: Any) -> None:
    """A short program would wait at its exit while the pool's process still imports PyTorch."""
    if not threading.main_thread().is_alive():
        pool.process.wait = lambda *_: pool.process.kill()
    shut_down(pool)


def watch_tracing(watcher: Watcher) -> None:
    def begin_and_note(begin: Any, translator: Any, /, *args: Any, **kwargs: Any) -> None:
        begin(translator, *args, **kwargs)
        watcher.profiler.note_traced(translator.f_code)

    patches.TRACE_FRAME.around(begin_and_note)
    if watcher.request.tells_passes:
        tell_applications(watcher.profiler.tell_once)


def precompile(site: Site, watcher: Watcher, examples: Any) -> Any:
    """`aot_compile` goes round Dynamo's usual way to the backend."""
    if not watcher.conditions.compiles:
        plain = Site(site.plain, site.plain, site.compilation)
        return lambda *args, **kwargs: watcher.call(plain, args, kwargs)
    graphs = []

    def capture_and_keep(capture: Any, /, *args: Any, **kwargs: Any) -> Any:
        output: Any = capture(*args, **kwargs)
        graphs.append(DynamoGraph(output.backend_input.graph_module, site.compilation, None))
        return output

    with patches.FULLGRAPH_CAPTURE.restored() as patch:
        patch.around(capture_and_keep)
        function = site.compiled.aot_compile(examples)  # type: ignore[attr-defined]
    namespace, name = function.fn.__globals__, function._artifacts.backend_id
    graphs[0].compiled, namespace[name] = namespace[name], runner(graphs[0], watcher)
    inner = Site(site.plain, function.fn, site.compilation)
    function.fn = functools.update_wrapper(watched(inner, watcher), function.fn)
    vars(function.fn)["is_watched"] = True
    return function


def watch_precompiled(watcher: Watcher) -> None:
    """What `load_compiled_function` gives has no graph to be compared with."""

    def note_and_call(call: Any, self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self.fn, "is_watched"):
            place = place_of("a precompiled function", 1)
            watcher.skip(place, "it was loaded without the graph that it was compiled from")
        return call(self, *args, **kwargs)

    serves = patches.SERVE_PRECOMPILED
    (serves if serves.owner() else patches.CALL_PRECOMPILED).around(note_and_call)


def watch_backward(watcher: Watcher) -> None:
    def run_backward(run: Any, /, *args: Any, **kwargs: Any) -> Any:
        callback = set_eval_frame(None)

        def as_it_was_called() -> Any:
            set_eval_frame(callback)
            try:
                return run(*args, **kwargs)
            finally:
                set_eval_frame(None)

        try:
            return watcher.backward(as_it_was_called)
        finally:
            set_eval_frame(callback)

    eval_frame.skip_code(run_backward.__code__)
    patches.RUN_BACKWARD.around(run_backward)


def watch_cuda_graphs(watcher: Watcher) -> None:
    """The clones that a check takes become part of the program's own CUDA graph."""
    graphs = watcher.graphs

    def end_and_keep(end: Any, self: Any) -> None:
        vars(self)["_torch_reduce_checks"], graphs.recorded = graphs.recorded, []
        end(self)

    def replay_and_judge(replay: Any, self: Any) -> None:
        replay(self)
        for check, verdict, in_backward in vars(self).get("_torch_reduce_checks", ()):
            graphs.conclude(check, verdict, in_backward=in_backward)

    patches.END_CUDA_GRAPH.around(end_and_keep)
    patches.REPLAY_CUDA_GRAPH.around(untraced(replay_and_judge))


def keep_dynamo_out() -> None:
    """Our hooks run in the middle of compiled code."""
    trace_rules.SKIP_DIRS.append(f"{PACKAGE}/")
    trace_rules._recompile_re()
    eval_frame.skip_code(patches.hooking(id, id).__code__)


def watch_compiles(watch: Callable[[], Watcher]) -> None:
    watcher = watch()
    keep_dynamo_out()
    if watcher.request.profiles:
        watch_tracing(watcher)
    if watcher.tracer:
        watcher.already_set |= watcher.tracer.prepare_dynamo()
    after_import(patches.CALL_PRECOMPILED.module, lambda: watch_precompiled(watcher))
    after_import(patches.END_POOL.module, lambda: patches.END_POOL.around(end_pool_at_once))
    watch_backward(watcher)
    watch_cuda_graphs(watcher)
    atexit.register(at_exit, watcher)

    def optimise_and_watch(optimise: Any, context: Any, function: Any) -> Any:
        compiled = optimise(context, function)
        # A module or a class comes back here with its method.
        is_ours = inspect.isfunction(compiled) and not getattr(context, "export", False)
        if not is_ours or is_pytorchs_own_compile(sys._getframe(2)):
            return compiled
        site = Site(function, compiled, compilation_of(context))
        watcher.profiler.note_compile_call(site)
        return watched(site, watcher)

    def compile_and_watch(
        call_compiler: Any, output: Any, module: fx.GraphModule, *examples: Any
    ) -> Any:
        site, call = watcher.thread.site, watcher.thread.call
        own = compilation_by(output.compiler_fn)
        is_eager = runs_eagerly(own.backend)
        is_sites = site is not None and (not is_eager or site.compilation.backend == own.backend)
        if output.export or (is_eager and not is_sites):
            return call_compiler(output, module, *examples)
        own = compilation = site.compilation if site else own
        if name := backend_to_use(own, watcher):
            output.compiler_fn = chosen_backend(name)
            compilation = Compilation(name)
            if watcher.tracer and name != watcher.request.backend:
                watcher.tracer.note_stand_in()
        watcher.profiler.note_graph(module)
        graph = DynamoGraph(module, compilation, output.compiler_fn)
        graph.written_for = own
        graph.timeline = TIMELINES.setdefault(output.root_tx.f_code, graph.timeline)
        if watcher.tracer and not graph.is_eager and compilation.backend != "aot_eager":
            watcher.tracer.note_own_rounding()
        try:
            graph.compiled = call_compiler(output, module, *examples)
        except Exception as error:
            if call is not None:
                inputs = examples[0] if examples else output.example_inputs()
                call.uncompiled = graph, real_inputs(inputs), error
            raise
        return runner(graph, watcher)

    patches.OPTIMIZE.around(optimise_and_watch)
    patches.CALL_COMPILER.around(compile_and_watch)
