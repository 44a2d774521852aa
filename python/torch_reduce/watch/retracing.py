"""Whether a trace, on other inputs than its examples, gives what the Python code gives.

That takes further runs of the user's Python, so it is done only in a rerun.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable

import torch
from torch import Tensor
from torch.jit import _trace

from ..capture.copies import copied
from ..capture.ownership import is_users_file
from ..capture.recorder import tensors_in
from ..judging.fault import Fault
from ..judging.judge import Judge
from ..judging.results import Results, output_key
from ..torchscript.nodes import nodes_in
from ..torchscript.walking import source_of
from .event_log import Place
from .live_call import Copier, LiveCall

if TYPE_CHECKING:
    from .watcher import Watcher

# These calls are compared, and then each with new shapes.
FIRST_CALLS = 16
Line = tuple[str, int]


class TensorResults(LiveCall):
    """A trace has other containers than Python, and by design none of its side effects."""

    @staticmethod
    def lay_out(ending: Any, sharers: Mapping[int, str]) -> Results:
        tensors = tensors_in(ending[0])
        return {output_key(i, len(tensors)): x for i, x in enumerate(tensors)}


class Tracing:
    """One trace of a copy, with the user's lines that it has gone through."""

    def __init__(self, function: Any, args: Any) -> None:
        self.lines: list[Line] = []
        own = Copier({}).copy(function)
        if inspect.ismethod(own):
            name = own.__name__
            trace = functools.partial(_trace.trace_module, own.__self__, {name: copied(args)})
        else:
            name, trace = "", functools.partial(_trace.trace, own, copied(args))
        before = sys.gettrace()
        sys.settrace(self.note_line)
        try:
            traced = trace(check_trace=False, strict=False)
        finally:
            sys.settrace(before)
        self.traced = getattr(traced, name) if name else traced

    def note_line(self, frame: FrameType, event: str, _argument: Any) -> Callable[..., Any] | None:
        if not is_users_file(frame.f_code.co_filename):
            return None
        if event == "line":
            self.lines.append((frame.f_code.co_filename, frame.f_lineno))
        return self.note_line

    def calls(self) -> list[tuple[Any, Line]]:
        """Each op with its constants."""
        nodes = [n for n in nodes_in(self.traced.inlined_graph) if n.kind().startswith("aten::")]
        return [((n.kind(), list(map(constants_in, n.inputs()))), source_of(n)) for n in nodes]

    def run(self, *args: Any) -> Any:
        with torch.jit.optimized_execution(False):
            return self.traced(*args)


def constants_in(value: Any) -> Any:
    if value.node().kind() == "prim::ListConstruct":
        return list(map(constants_in, value.node().inputs()))
    constant = value.toIValue()
    return repr(constant.tolist() if isinstance(constant, Tensor) else constant)


def parting(old: Tracing, new: Tracing) -> tuple[Line, str] | None:
    """Where the two traces first differ, and how. None if they are the same."""
    pairs = itertools.zip_longest(old.calls(), new.calls(), fillvalue=(None, ("", 0)))
    line = next((max(a[1], b[1]) for a, b in pairs if a[0] != b[0]), None)
    if line is None:
        return None
    for i, (a, b) in enumerate(itertools.zip_longest(old.lines, new.lines)):
        if i and a != b:
            return old.lines[i - 1], "the way that Python took"
    return line, "what Python computed"


class Traced:
    def __init__(self, watcher: Watcher, function: Any, examples: Any) -> None:
        self.watcher = watcher
        self.shapes: set[Any] = set()
        self.calls = 0
        self.source = (function, copied(examples)) if watcher.conditions.retraces else None

    def note_call(self, place: Place, args: Any, kwargs: dict[str, Any]) -> None:
        watcher = self.watcher
        if self.source is None:
            if watcher.is_news("traced call"):
                watcher.events.tell("traced call")
            return
        shapes = tuple((x.shape, x.dtype) for x in tensors_in((args, kwargs)))
        self.calls += 1
        if self.calls > FIRST_CALLS and shapes in self.shapes:
            return
        self.shapes.add(shapes)
        fault = None
        with watcher.graphs.judging(place), torch.random.fork_rng([]):
            fault = self.compare(*self.source, args, kwargs)
        if fault is not None:
            watcher.events.tell("fault", place=place, fault=fault)
            watcher.events.halt()

    def compare(self, function: Any, examples: Any, args: Any, kwargs: Any) -> Fault | None:
        """Both traces are made now, so that the module's own changes since then do not count."""
        if kwargs:
            signature = inspect.signature(getattr(function, "forward", function))
            args = signature.bind(*args, **kwargs).args
        old = Tracing(function, examples)
        found = parting(old, Tracing(function, args))
        if found is None:
            return None
        (file, line), what = found
        call = TensorResults(function, args, {})
        expected = call.results_of(call.first(call.eager))
        try:
            run = call.first(functools.partial(call.call_copy, lambda _: old.run))
        except RuntimeError:
            fault: Fault | None = Fault("value", "", "it raises where Python does not")
        else:
            judge = Judge(expected, [call.results_of(run)], tolerance=self.watcher.graphs.tolerance)
            fault = judge.judge(call).fault
        if fault is not None:
            fault.origin = {"file": file, "line": line} if file else {}
            where = f" at {Path(file).name}:{line}" if file else ""
            fault.message = (
                f"tracing has changed the result: the trace keeps {what}{where} for the example "
                f"inputs, and so {fault.message}"
            )
        return fault


def is_tracers_own_check() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals is not vars(_trace):
        frame = frame.f_back
    return frame is not None
