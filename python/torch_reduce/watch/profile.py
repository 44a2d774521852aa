"""What the search for a way out needs of a run: where its compiled code lies, and its speed."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import time
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch import fx

from ..capture.fx_graph import example_of, name_of, origin_of
from ..capture.ownership import is_users_file, is_users_module
from ..capture.recorder import tensors_in
from .graphs import Mode
from .journal import Journal, Place, Request
from .places import users_line
from .sites import Site
from .trial import Trial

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


def best_seconds(trial: Trial, modes: list[Mode]) -> list[float | None]:
    """The sides take turns, so that a busy machine slows them alike."""
    best = dict.fromkeys(modes, math.inf)
    spent = 0.0

    @contextlib.contextmanager
    def stopwatch() -> Iterator[None]:
        nonlocal spent
        wait_for_gpus()
        start = time.perf_counter()
        yield
        wait_for_gpus()
        spent = time.perf_counter() - start

    deadline = time.monotonic() + SECONDS_FOR_ROUNDS
    for number in range(MOST_ROUNDS):
        for mode in modes:
            run, _ = trial.rehearsals.rehearse(mode, None, stopwatch)
            # Where a guard does not hold for the twins, plain code runs in the graph's place.
            if run.error is None and (
                mode is Mode.PLAIN or trial.rehearsals.graphs == trial.graphs
            ):
                best[mode] = min(best[mode], spent)
        if number + 1 >= LEAST_ROUNDS and time.monotonic() > deadline:
            break
    return [seconds if seconds < math.inf else None for seconds in best.values()]


def wait_for_gpus() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


class Profiler:
    """Tells nothing unless the request asks for a profile."""

    def __init__(self, request: Request, journal: Journal) -> None:
        self.request, self.journal = request, journal
        self.told: set[Any] = set()

    def tell_once(self, event: str, **fields: Any) -> None:
        if self.request.profiles and (key := (event, *fields.values())) not in self.told:
            self.told.add(key)
            self.journal.tell(event, **fields)

    def note_compile_call(self, site: Site) -> None:
        file, line = users_line()
        if is_users_file(file):
            self.tell_once("compile call", function=site.name, file=file, line=line)

    def note_traced(self, code: CodeType) -> None:
        if is_users_file(code.co_filename):
            self.tell_once("traced", file=code.co_filename, line=code.co_firstlineno)

    def note_graph(self, site: Site, module: fx.GraphModule) -> None:
        """Before it is compiled, which may end the process."""
        if not self.request.profiles:
            return
        calls = [node for node in module.graph.nodes if node.op.startswith("call_")]
        examples = [example_of(node) for node in module.graph.nodes]
        tensors = tensors_in(examples)
        has_symbols = any(isinstance(each, (torch.SymInt, torch.SymFloat)) for each in examples)
        static = [x for x in tensors if all(isinstance(size, int) for size in x.shape)]
        with torch._C.DisableTorchFunction():
            self.journal.tell(
                "graph",
                function=site.name,
                ops=[[name_of(n), *origin_of(n)[1:], *library_class_of(n)] for n in calls],
                dtypes=sorted({str(x.dtype) for x in tensors}),
                count=count_ops(module),
                is_contiguous=all(x.is_contiguous() for x in static),
                is_dynamic=has_symbols or len(static) < len(tensors),
            )

    def note_call(self, trial: Trial, place: Place, *, is_faulty: bool) -> None:
        """After its verdict."""
        timed = self.request.timed
        if not self.request.profiles or (timed is None and not is_faulty):
            return
        if timed is not None:
            if (timed["function"], timed["process"]) != (place.function, place.process):
                return
            if place.call > timed["call"] and trial.call.site.has_graphs and not trial.graphs:
                self.tell_once("no graph")
            if (timed["call"], timed["in_backward"]) != (place.call, place.in_backward):
                return
        has_graphs = trial.call.site.has_graphs
        ops = sum(count_ops(graph.module) for graph in trial.graphs) if has_graphs else None
        self.journal.tell("reached", place=place, ops=ops)
        # One rank cannot repeat a collective, nor may a package's or a CUDA graph's state move on.
        if has_graphs and not trial.rehearsals.groups and "timed" not in self.told:
            self.told.add("timed")
            repeats = trial.graphs and not any(graph.uses_cuda_graphs for graph in trial.graphs)
            seconds = best_seconds(trial, [Mode.PLAIN, Mode.AGAIN] if repeats else [Mode.PLAIN])
            self.journal.tell("timed", **dict(zip(("eager", "compiled"), seconds)))
