"""What the search for a workaround needs of a run: where its compiled code lies, and its speed."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import itertools
import math
import os
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

import torch
from torch import fx

from ..capture.copies import copied
from ..capture.fx_graph import example_of, name_of, origin_of
from ..capture.ownership import is_users_file, is_users_module
from ..capture.recorder import tensors_in
from ..common.errors import Unusable
from ..internals.core import no_torch_function
from .event_log import Place
from .global_state import GlobalState
from .graphs import DynamoGraph, Graph
from .places import users_line
from .sites import Site

if TYPE_CHECKING:
    from .watcher import Call, Watcher

LEAST_ROUNDS, MOST_ROUNDS = 2, 30
SECONDS_FOR_ROUNDS = 0.5


def library_class_of(node: fx.Node) -> list[str]:
    """The module and name of the innermost module class around the op, if it is a library's."""
    kinds = [kind for _, kind in (node.meta.get("nn_module_stack") or {}).values()]
    is_librarys = (
        kinds and isinstance(kinds[-1], type) and not is_users_module(kinds[-1].__module__)
    )
    return [kinds[-1].__module__, kinds[-1].__qualname__] if is_librarys else []


def count_ops(module: fx.GraphModule) -> int:
    """All that one call of a function of PyTorch's makes, such as flex_attention, is one op."""
    inside = str(Path(torch.__file__).parent) + "/"
    callers: list[object] = []
    for node in module.graph.nodes:
        if node.op.startswith("call_"):
            frames = re.findall(r'File "(.*?)", line (\d+)', node.meta.get("stack_trace") or "")
            last = max((i for i, f in enumerate(frames) if not f[0].startswith(inside)), default=-1)
            in_function = 0 <= last < len(frames) - 1 and "/nn/modules/" not in frames[last + 1][0]
            callers.append(frames[: last + 1] if in_function else node)
    return len(list(itertools.groupby(callers)))


def differentiate(result: Any) -> None:
    roots = [x for x in tensors_in(result) if x.requires_grad]
    torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])


def wait_for_gpus() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


@dataclass
class KeptCall:
    place: Place
    site: Site
    arguments: tuple[Any, dict[str, Any]]
    global_state: GlobalState
    graphs: list[Graph]


class Profiler:
    """Tells nothing unless the request asks for a profile, which only a rerun's does."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.request, self.events = watcher, watcher.request, watcher.events
        self.latest: dict[str, KeptCall] = {}  # By function.
        self.timed: KeptCall | None = None

    def tell_once(self, event: str, **fields: Any) -> None:
        if self.request.profiles and self.watcher.is_news(event, *fields.values()):
            self.events.tell(event, **fields)

    def note_compile_call(self, site: Site) -> None:
        file, line = users_line()
        if is_users_file(file):
            self.tell_once("compile call", function=site.name, file=file, line=line)

    def note_traced(self, code: CodeType) -> None:
        if is_users_file(code.co_filename):
            self.tell_once("traced", file=code.co_filename, line=code.co_firstlineno)

    def note_graph(self, module: fx.GraphModule) -> None:
        """Before it is compiled, which may end the process."""
        if not self.request.profiles:
            return
        calls = [node for node in module.graph.nodes if node.op.startswith("call_")]
        examples = [example_of(node) for node in module.graph.nodes]
        tensors = tensors_in(examples)
        has_symbols = any(isinstance(each, (torch.SymInt, torch.SymFloat)) for each in examples)
        static = [x for x in tensors if all(isinstance(size, int) for size in x.shape)]
        with no_torch_function():
            self.events.tell(
                "graph",
                ops=[[name_of(n), *origin_of(n)[1:], *library_class_of(n)] for n in calls],
                dtypes=sorted({str(x.dtype) for x in tensors}),
                count=count_ops(module),
                is_contiguous=all(x.is_contiguous() for x in static),
                is_dynamic=has_symbols or len(static) < len(tensors),
            )

    def begin_call(self, call: Call, site: Site, args: Any, kwargs: dict[str, Any]) -> None:
        if self.request.profiles:
            self.latest[site.name] = KeptCall(
                call.place, site, (args, kwargs), GlobalState(), call.graphs
            )

    def end_call(self, call: Call, site: Site) -> None:
        timed, place = self.request.timed, call.place
        if not timed or (timed["function"], timed["process"]) != (place.function, place.process):
            return
        if place.call > timed["call"] and site.has_graphs and not call.graphs:
            self.tell_once("no graph")
        if timed["call"] == place.call:
            self.note_reached(dataclasses.replace(place, in_backward=timed["in_backward"]))

    def note_reached(self, place: Place) -> None:
        """The call that is to be timed, or else the one at fault."""
        kept = self.latest.get(place.function)
        if kept is None or self.timed is not None:
            return
        self.timed = dataclasses.replace(kept, place=place)
        modules = [graph.module for graph in kept.graphs if isinstance(graph, DynamoGraph)]
        ops = sum(map(count_ops, modules)) if kept.site.has_graphs else None
        self.events.tell("reached", place=place, ops=ops)

    def time_call(self) -> None:
        """By making it again, so nothing may follow."""
        kept, self.timed, self.latest = self.timed, None, {}
        # One rank cannot repeat a collective, nor may a package's or a CUDA graph's state move on.
        if kept is None or not self.request.times or not kept.site.has_graphs or has_other_ranks():
            return
        repeats = kept.graphs and not any(graph.uses_cuda_graphs for graph in kept.graphs)
        functions = {
            "eager": kept.site.plain,
            **({"compiled": kept.site.compiled} if repeats else {}),
        }
        best: dict[str, float] = {}
        deadline = math.inf
        silence()
        # The sides take turns, so that a busy machine slows them alike.
        for number in range(MOST_ROUNDS):
            for name, function in functions.items():
                with contextlib.suppress(Exception):
                    seconds = self.seconds_of(kept, function, is_plain=name == "eager")
                    best[name] = min(best.get(name, math.inf), seconds)
            deadline = min(deadline, time.monotonic() + SECONDS_FOR_ROUNDS)
            if number >= LEAST_ROUNDS and time.monotonic() > deadline:
                break
        self.events.tell("timed", **best)

    def seconds_of(self, kept: KeptCall, function: Any, *, is_plain: bool) -> float:
        args, kwargs = kept.arguments
        with contextlib.suppress(Unusable):
            args, kwargs = copied(kept.arguments)
        with (
            self.events.doing("judging", kept.place),
            self.watcher.making_calls(is_plain=is_plain),
        ):
            wait_for_gpus()
            start = time.perf_counter()
            with kept.global_state.modes(caches_casts=True):
                result = function(*args, **kwargs)
            if kept.place.in_backward:
                differentiate(result)
            wait_for_gpus()
            return time.perf_counter() - start


def has_other_ranks() -> bool:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return bool(torch.distributed.get_world_size() > 1)
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def silence() -> None:
    """What the process prints from now on is no part of the program's output."""
    sys.stdout.flush()
    sys.stdout = sys.stderr = io.StringIO()
