"""The calls of TorchScript. The eager form of each is the interpreter, on the module as it was
before it was frozen or optimised.
"""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from ..capture.compilation import Compilation
from ..capture.recorder import Recorder, tensors_in
from ..internals.core import tree_leaves, tree_map_only
from ..internals.untraced import untraced
from ..torchscript.capturing import capture_call
from ..torchscript.interpreter import Interpreter, State, attribute, has_attribute
from ..torchscript.nodes import JIT
from .graphs import Graph
from .places import place_of
from .retracing import Traced, is_tracers_own_check
from .sites import Site
from .snapshot import Usage, version_of
from .watcher import Watcher, is_being_traced


class Unfrozen:
    """A method of a module that has been frozen, with the weights that became its constants."""

    def __init__(self, method: Any) -> None:
        self.interpreter = Interpreter(method)
        self.state: State = tree_map_only(Tensor, Tensor.detach, self.interpreter.state())
        self.versions = {path: self.versions_of(path) for path in self.state}

    def versions_of(self, path: str) -> list[int]:
        return list(map(version_of, tensors_in(self.state[path])))

    def state_in(self, frozen: Any) -> State | None:
        """None once a weight has changed, since only some of the constants have followed it."""
        kept = {path: attribute(frozen, path) for path in self.state if has_attribute(frozen, path)}
        is_intact = all(self.versions_of(p) == v for p, v in self.versions.items() if p not in kept)
        return self.state | kept if is_intact else None


@dataclasses.dataclass
class Making:
    """How this process has made a module or a function."""

    options: dict[str, bool] = dataclasses.field(default_factory=dict)
    unfrozen: dict[str, Unfrozen] = dataclasses.field(default_factory=dict)  # By method.
    traced: dict[str, Traced] = dataclasses.field(default_factory=dict)


def fuser_options() -> dict[str, bool]:
    """Those that differ from the default."""
    if not JIT._jit_texpr_fuser_enabled():
        return {"fuser": False}
    is_forced = JIT._jit_can_fuse_on_cpu() and not JIT._jit_get_te_must_use_llvm_cpu()
    return {"cpu_fuser": True} if is_forced else {}


class ScriptGraph(Graph):
    """A function of the real call, the arguments and the module's state."""

    may_write_unseen = True  # It has branches, so one call tells nothing of the next.
    is_aligned = True

    def __init__(self, interpreter: Interpreter, options: dict[str, bool]) -> None:
        compilation = Compilation("torchscript", {**options, **fuser_options()})
        super().__init__(lambda _, *inputs: interpreter.run(*inputs), compilation)
        self.interpreter, self.ops = interpreter, interpreter.ops
        self.compiled = lambda call, *_: call()

    def prepare(self, arguments: Sequence[Any], state: State) -> None:
        names = [parameter.name for parameter in self.interpreter.parameters]
        named = [("", None), *zip(names, arguments), *state.items()]
        self.names = [name for name, value in named for _ in tree_leaves([value])]
        self.usage = Usage()

    def record(self, args: Sequence[Any], recorder: Recorder, *, gradients: bool) -> dict[str, Any]:
        return capture_call(self.interpreter, args[1], args[2], recorder.store)


class Callee:
    """A function or a method. It must not keep that alive."""

    def __init__(self, callee: Any, making: Making, watcher: Watcher) -> None:
        self.making, self.watcher = making, watcher
        self.unfrozen = making.unfrozen.get(callee.name)
        self.graph: ScriptGraph | None = None
        self.site = Site(self.run_plain, self.run_compared, Compilation("torchscript"))
        self.site.name, self.site.has_graphs = callee.name, False
        if (owner := getattr(callee, "owner", None)) is not None:
            method = "" if callee.name == "forward" else f".{callee.name}"
            self.site.name = owner._type().name() + method

    @staticmethod
    def run_plain(call: Callable[..., Any], callee: Any, args: Any, kwargs: Any) -> Any:
        with torch.jit.optimized_execution(False):
            return call(callee, *args, **kwargs)

    def graph_and_state(self, callee: Any) -> tuple[ScriptGraph, State]:
        if self.unfrozen is not None:
            if (state := self.unfrozen.state_in(callee.owner)) is not None:
                given = self.unfrozen.interpreter
                self.graph = self.graph or ScriptGraph(given, self.making.options)
                return self.graph, state
            self.unfrozen = self.graph = None
        self.graph = self.graph or ScriptGraph(Interpreter(callee), {})
        return self.graph, self.graph.interpreter.state()

    def run_compared(self, call: Callable[..., Any], callee: Any, args: Any, kwargs: Any) -> Any:
        watcher, arguments = self.watcher, None
        if not watcher.conditions.runs_own_compilers:
            return self.run_plain(call, callee, args, kwargs)
        place = place_of(self.site.name, self.site.history.calls)
        with watcher.graphs.judging(place):
            graph, state = self.graph_and_state(callee)
            if graph.interpreter.obstacle:
                watcher.skip(place, graph.interpreter.obstacle)
            else:
                arguments = graph.interpreter.bound(args, kwargs)
        if arguments is None:
            return call(callee, *args, **kwargs)

        def run_really() -> tuple[Any, list[Any]]:
            result = call(callee, *args, **kwargs)
            return result, [attribute(callee.owner, path) for path in graph.interpreter.written]

        graph.prepare(arguments, state)
        return watcher.run_graph(graph, (run_really, arguments, state))[0]


class ScriptedCalls:
    """Each public method takes the place of one of PyTorch's, and gets that first."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.callees: weakref.WeakKeyDictionary[Any, Callee] = weakref.WeakKeyDictionary()
        # By hash, which all of Python's handles on one module share.
        self.makings: dict[int, Making] = {}
        self.call = untraced(self._call)

    def _making_of(self, made: Any) -> Making:
        if hash(made) not in self.makings:
            weakref.finalize(made, self.makings.pop, hash(made), None)
        return self.makings.setdefault(hash(made), Making())

    def _call(self, call: Callable[..., Any], callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        watcher = self.watcher
        if watcher.is_busy() or is_being_traced() or is_tracers_own_check():
            return call(callee, *args, **kwargs)
        if callee not in self.callees:
            making = self.makings.get(hash(getattr(callee, "owner", callee)), Making())
            self.callees[callee] = Callee(callee, making, watcher)
        known = self.callees[callee]
        if traced := known.making.traced.get(callee.name):
            traced.note_call(place_of(known.site.name, known.site.history.calls + 1), args, kwargs)
        return watcher.call(known.site, (call, callee, args, kwargs), {})

    def _unfrozen(self, module: Any, names: Sequence[str]) -> dict[str, Unfrozen]:
        with self.watcher.graphs.judging(place_of("torch.jit.freeze", 1)):
            return {name: Unfrozen(module._get_method(name)) for name in names}
        return {}

    def freeze(self, freeze: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        frozen = freeze(module, *args, **kwargs)
        if not self.watcher.is_busy():
            making = self._making_of(frozen)
            making.options = {"freeze": True}
            making.unfrozen = self._unfrozen(module, frozen._method_names())
            making.traced = self.makings.get(hash(module), Making()).traced
        return frozen

    def fold(self, fold: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        if self.watcher.conditions.runs_own_compilers:
            fold(*args, **kwargs)

    def optimize(self, optimize: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
        if not self.watcher.is_busy():
            making = self._making_of(module)
            making.options = {"optimize": True}
            making.unfrozen = making.unfrozen or self._unfrozen(module, module._method_names())
        self.fold(optimize, module, *args, **kwargs)

    def _note_trace(self, made: Any, name: str, function: Any, examples: Any) -> None:
        if not self.watcher.is_busy():
            self._making_of(made).traced[name] = Traced(self.watcher, function, examples)

    def trace_function(
        self, trace: Any, name: str, function: Any, examples: Any, *rest: Any
    ) -> Any:
        traced = trace(name, function, examples, *rest)
        self._note_trace(traced, traced.name, function, examples)
        return traced

    def trace_method(
        self, trace: Any, module: Any, name: str, function: Any, examples: Any, *rest: Any
    ) -> None:
        trace(module, name, function, examples, *rest)
        self._note_trace(module, name, function, examples)
