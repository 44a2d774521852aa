"""Follows this process's calls of compiled code and its backward passes."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import torch

from ..capture.copies import copied
from ..capture.recorder import tensors_in
from ..common.errors import RaisedAt, Unusable, cause_of, first_line, root_cause
from ..internals.core import is_faking, no_torch_function
from ..internals.dynamo import compiled_autograd
from ..internals.untraced import unobserved
from ..reruns.conditions import Conditions
from .capturing import Captures
from .event_log import EventLog, Place, Request
from .global_state import is_in_backward, wait_for_gpu
from .graph_check import GraphCheck
from .graph_runs import GraphRuns, is_cut_short
from .graphs import Graph
from .late_scalar import LateScalar
from .places import exception_fault, place_of
from .profile import Profiler, has_other_ranks
from .sites import Site
from .tracer import Tracer


@dataclass
class Call:
    """An outermost call of compiled code."""

    place: Place
    graphs: list[Graph] = field(default_factory=list)  # That have run in it.
    # Outputs with wrong strides, each group with its check and its fault.
    wrong_strides: list[Any] = field(default_factory=list)
    # A graph that the backend has refused, with its inputs and what was raised.
    uncompiled: tuple[Graph, Sequence[Any], Exception] | None = None
    captures: Captures | None = None
    captures_gradients: bool = False
    late_scalar: LateScalar = field(default_factory=LateScalar)


class ThreadState(threading.local):
    call: Call | None = None
    site: Site | None = None  # The innermost compiled callable that is running.
    is_busy = False  # With our own work.
    runs_plain = False  # Our own work calls the program's functions uncompiled.


def is_being_traced() -> bool:
    """Dynamo, export or another tracer is looking at this code, which then computes nothing."""
    return bool(is_faking() or torch.compiler.is_compiling() or torch.jit.is_tracing())


class Watcher:
    def __init__(self, request: Request, events: EventLog, tracer: Tracer | None) -> None:
        self.request, self.events, self.tracer = request, events, tracer
        self.conditions = Conditions(**request.rerun or {})
        self.already_set: dict[str, Any] = {}  # Config entries, by a rerun or the setup file.
        self.place: Place | None = None  # Of the latest call, or of its backward.
        self.package: dict[str, str] | None = None  # The prebuilt one that was called last.
        self.thread = ThreadState()
        self.told: set[Any] = set()
        self.has_failed = False  # Compiled code has raised, since the latest call began.
        self.profiler = Profiler(self)
        self.graphs = GraphRuns(self)
        os.register_at_fork(after_in_child=self.told.clear)

    def is_busy(self) -> bool:
        return self.thread.is_busy or self.events.is_over

    @contextlib.contextmanager
    def own_work(self, place: Place) -> Iterator[None]:
        was_busy, self.thread.is_busy = self.thread.is_busy, True
        try:
            with self.events.doing("judging", place), unobserved():
                yield
        finally:
            self.thread.is_busy = was_busy

    def is_news(self, *what: Any) -> bool:
        is_new = what not in self.told
        self.told.add(what)
        return is_new

    def skip(self, place: Place, reason: str, eager_raises: str = "") -> None:
        self.events.counts["skipped"] += 1
        self.events.write_status()
        if self.is_news("skipped", place.function, place.in_backward, eager_raises):
            self.events.tell("skipped", place=place, reason=reason, eager_raises=eager_raises)

    def new_captures(self) -> Captures:
        return Captures(
            Path(self.request.store),
            self.events.folder,
            self.already_set,
            lambda text: self.events.tell("log", text=text),
            has_setup=bool(self.request.setup),
        )

    def function_of(self, site: Site) -> Callable[..., Any]:
        return (
            site.compiled if self.conditions.compiles and not self.thread.runs_plain else site.plain
        )

    def call(self, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.request.op_reference:
            return site.plain(*args, **kwargs)
        thread = self.thread
        outer, thread.site = thread.site, site
        try:
            # A checkpoint and compiled autograd make calls inside a backward pass.
            if thread.call or self.is_busy() or is_being_traced() or is_in_backward():
                return self.function_of(site)(*args, **kwargs)
            thread.call = self.begin(site, (args, kwargs))
            was_watched = self.events.is_watched()
            try:
                result = self.make_call(thread.call, site, args, kwargs)
            finally:
                thread.call = None
            # Dynamo takes a KeyboardInterrupt in a guard for a guard that fails, and goes on.
            if was_watched and not self.events.is_watched() and not self.events.is_over:
                self.events.halt()
            return result
        finally:
            thread.site = outer

    def begin(self, site: Site, inputs: Any) -> Call:
        if 0 < self.request.max_calls <= self.events.counts["calls"]:
            self.finish()
            self.events.tell("stopped")
            self.events.halt()
        self.has_failed = False
        self.events.counts["calls"] += 1
        site.history.calls += 1
        place = self.place = place_of(site.name, site.history.calls)
        place.module = site.name if site.module is not None else ""
        if self.is_news("called", site.history.number):
            self.events.write_status()
            self.events.tell(
                "called", place=place, by_dynamo=site.has_graphs, size=size_of(site, [], inputs)
            )
        call, wanted = Call(place), self.request.capture_at
        if wanted and all(wanted[x] == getattr(place, x) for x in ("function", "call", "process")):
            call.captures, call.captures_gradients = self.new_captures(), wanted["in_backward"]
        return call

    def make_call(self, call: Call, site: Site, args: Any, kwargs: dict[str, Any]) -> Any:
        place, tracer = call.place, self.tracer if site.has_graphs else None
        self.profiler.begin_call(call, site, args, kwargs)
        if call.captures is not None:
            self.capture_call(call, site, args, kwargs)
        traced = result = None
        if tracer:
            with self.graphs.judging(place):
                traced = tracer.begin_call(place, site, args, kwargs)
        error: Exception | None = None
        with self.events.doing("running", place):
            try:
                with tracer.calling(traced) if tracer and traced else contextlib.nullcontext():
                    result = self.function_of(site)(*args, **kwargs)
            except Exception as raised:
                self.note_error(place, error := raised)
                self.judge_refusal(call, error)
                raise
            finally:
                if tracer and traced and not self.events.is_over:
                    with self.graphs.judging(place):
                        tracer.end_call(traced, result, error)
                del error
        if call.graphs and self.is_news("size"):
            self.events.tell("size", size=size_of(site, call.graphs, (args, kwargs, result)))
        self.graphs.end_call(call, result)
        self.profiler.end_call(call, site)
        return result

    def capture_call(self, call: Call, site: Site, args: Any, kwargs: dict[str, Any]) -> None:
        """Ends the run."""
        assert call.captures is not None
        with contextlib.suppress(Unusable):
            args, kwargs = copied((args, kwargs))
        spare = args, kwargs
        with contextlib.suppress(Unusable):
            spare = copied(spare)
        with self.events.doing("running", call.place), contextlib.suppress(Exception):
            site.compiled(*args, **kwargs)
        with self.events.doing("judging", call.place), self.making_calls(is_plain=True):
            if site.has_graphs and not has_other_ranks():
                call.captures.add_whole_call(site, *spare)
        self.end_with(call.captures)

    def end_with(self, captures: Captures) -> None:
        self.events.tell("captures", **captures.as_fields())
        self.events.tell("stopped")
        self.events.halt()

    @contextlib.contextmanager
    def making_calls(self, *, is_plain: bool) -> Iterator[None]:
        """Of the program's own functions, at the end of a rerun."""
        before = self.thread.is_busy, self.thread.runs_plain
        self.thread.is_busy, self.thread.runs_plain = True, is_plain
        try:
            yield
        finally:
            self.thread.is_busy, self.thread.runs_plain = before

    def note_error(self, place: Place, error: Exception, stage: RaisedAt = "run") -> None:
        cause, self.has_failed = root_cause(error), not is_cut_short(error)
        if cause_of(error) in ("input", "cannot_write") and cause is not error:
            self.events.fail(f"the compiler does not work here: {first_line(cause)}")
        if cause_of(error) == "out_of_memory":
            self.events.fail(f"{place.function} runs out of memory while it is watched")
        is_new = self.is_news("raised", place.function, place.in_backward, type(error))
        if is_new and not is_cut_short(error):
            self.events.tell("raised", place=place, fault=exception_fault(error, stage))
        try:
            wait_for_gpu()
        except RuntimeError:  # Nothing more runs in this process, so only another run can tell.
            self.events.tell("lost gpu")
            self.events.write_status()
            self.events.is_over = True

    def judge_refusal(self, call: Call, error: Exception) -> None:
        """Dynamo answers some errors of a backend by tracing again, or by running eagerly."""
        if call.uncompiled is None or not self.request.checks_graphs or self.events.is_over:
            return
        graph, args, raised = call.uncompiled
        if root_cause(raised) is root_cause(error):
            with self.graphs.judging(call.place):
                check = GraphCheck(graph, args, call.place, None, stands_alone=True)
                self.graphs.take(check, call.place, check.raising(error))

    def run_graph(self, graph: Graph, args: Sequence[Any]) -> Any:
        if self.is_busy():
            return graph.compiled(*args)
        if self.thread.call is not None:
            return self.graphs.run(graph, args, self.thread.call)
        place = self.place or place_of("a compiled graph", graph.runs + 1)
        with self.events.doing("running", place):
            return self.graphs.run(graph, args, Call(dataclasses.replace(place, in_backward=False)))

    def backward(self, run: Callable[[], Any]) -> Any:
        if self.is_busy() or is_being_traced():
            return run()
        if compiled_autograd.compiled_autograd_enabled:
            self.graphs.before_compiled_autograd()
        if self.place is None or is_in_backward():
            return run()
        self.events.counts["backward_passes"] += 1
        if self.thread.call is not None:
            gradients = run()
            self.graphs.judge_waiting()
            return gradients
        place = self.place = dataclasses.replace(self.place, in_backward=True)
        gradients, error, tracer = None, None, self.tracer
        with self.events.doing("running", place):
            try:
                with tracer.rounding_otherwise() if tracer else contextlib.nullcontext():
                    gradients = run()
                wait_for_gpu()
            except Exception as raised:
                self.note_error(self.place, error := raised)
                raise
            finally:
                if tracer and not self.events.is_over:
                    with self.graphs.judging(place):
                        tracer.end_backward(place, gradients, error)
                del error
        self.graphs.judge_waiting()  # Before an optimizer changes their weights.
        return gradients

    def note_value(self, value: Any) -> None:
        """One that a source candidate marks as the thing that differs."""
        if self.tracer and self.place and not self.thread.call and not self.is_busy():
            with self.graphs.judging(self.place):
                self.tracer.note("the checked value", value)

    def halt_at_fault(self, place: Place) -> None:
        self.graphs.wrong_strides, self.graphs.unjudged = None, {}
        self.profiler.note_reached(place)
        self.finish()
        self.events.halt()

    def finish(self, *, is_failing: bool = False) -> None:
        """Before the run ends, in whatever way."""
        self.graphs.judge_waiting()
        if not self.has_failed or not is_failing:
            self.graphs.report_strides()
        if self.tracer:
            self.tracer.finish()
        self.profiler.time_call()


def size_of(site: Site, graphs: list[Graph], values: Any) -> dict[str, Any]:
    weights = site.module.parameters() if site.module is not None else ()
    tensors = [x for x in (*tensors_in(values), *weights) if not torch.nn.parameter.is_lazy(x)]
    backend = site.compilation.backend
    with no_torch_function():
        return {
            "ops": sum(graph.ops for graph in graphs),
            "elements": sum(tensor.numel() for tensor in tensors),
            "device": next((x.device.type for x in tensors if not x.is_cpu), "cpu"),
            "backend": getattr(backend, "__name__", str(backend)),
        }
