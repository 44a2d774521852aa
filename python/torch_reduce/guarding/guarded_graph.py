"""Takes each run of one compiled graph past the guard."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import gc
import shlex
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import torch

from ..capture.recorder import tensors_in
from ..common.errors import Unusable, cause_of, first_line, summary
from ..internals.core import current_autograd_node, sequence_number
from ..internals.dynamo import is_fake
from ..internals.untraced import unobserved, untraced
from ..judging.fault import Fault
from ..results import CompilerFault
from ..watch.event_log import Place
from ..watch.global_state import is_capturing, is_in_backward
from ..watch.graph_check import GraphCheck
from ..watch.graphs import DynamoGraph
from ..watch.places import place_of
from ..watch.snapshot import CannotCompare
from .checking import fault_in_real_run, find_fault
from .job import ACTIVE, FoundFault, Job
from .room import Footprint, free_bytes
from .saving import name_of, save
from .signals import handlers_deferred

# A first check also compiles, so it says little about the seconds that the next will take.
LONGEST_GUESS = 0.25
NO_ROOM = "there is too little memory to run it a second time"
TURN = threading.Lock()


@dataclass
class Finding:
    check: GraphCheck
    place: Place
    fault: Fault
    is_confirmed: bool = False


def in_words(place: Place) -> str:
    where = f"call {place.call} of {place.function} ({Path(place.file).name}:{place.line})"
    return f"the backward of {where}" if place.in_backward else where


def can_check(args: Sequence[Any]) -> bool:
    """Nothing is computed while a CUDA graph is recorded, or while a tracer is at work."""
    is_busy = TURN.locked() or is_in_backward()
    return not (is_busy or is_capturing() or any(map(is_fake, tensors_in(args))))


@contextlib.contextmanager
def own_work(job: Job, place: Place) -> Iterator[None]:
    """No failure in it reaches the job."""
    try:
        with unobserved():
            yield
    except Exception as error:
        if cause_of(error) == "out_of_memory":
            job.skip(in_words(place), NO_ROOM)
            traceback.clear_frames(error.__traceback__)  # They hold the run's tensors.
            gc.collect()
            torch.cuda.empty_cache()
        elif isinstance(error, (CannotCompare, Unusable)):
            job.skip(in_words(place), str(error))
        else:
            job.skip(in_words(place), f"our check fails: {summary(error)}", traceback.format_exc())


class GuardedGraph:
    def __init__(self, graph: DynamoGraph, name: str, calls: Iterator[int]) -> None:
        self.graph, self.name, self.calls = graph, name, calls
        self.footprint = Footprint(graph.module)
        self.cost: float | None = None  # Of a check, in seconds. None until the first.
        self.eager_from: int | None = None  # In the numbers of autograd's nodes.
        # It is the job's fault only once the job raises too, or runs the backward.
        self.suspected: Finding | None = None
        self.told: dict[str, FoundFault] = {}

    def run(self, args: Sequence[Any]) -> Any:
        graph = self.graph
        if not ACTIVE:
            return self.function()(*args)
        job, now = ACTIVE[-1], time.monotonic()
        job.calls += 1
        call = next(self.calls)
        job.log_counts_if_due(now)
        is_due = self.cost is None or job.sampler.is_due(job.calls, self.cost, now)
        if is_due and self.eager_from is None and can_check(args):
            place = place_of(self.name, call)
            if graph.held():
                return self.run_and_compare(job, place, args)
            with self.sampling(job), own_work(job, place):
                self.check_on_clones(job, place, args)
            self.report_if_certain(job)
        if self.suspected is not None:
            return self.run_suspected(job, self.suspected, args)
        return self.function()(*args)

    def function(self) -> Callable[..., Any]:
        if self.eager_from is None:
            return self.graph.compiled
        # A checkpoint's second run must save the same tensors as its first.
        node = current_autograd_node()
        is_older = node is not None and node._sequence_nr() < self.eager_from
        return self.graph.compiled if is_older else self.graph.reference

    def check_on_clones(self, job: Job, place: Place, args: Sequence[Any]) -> None:
        check = self.new_check(args, place)
        self.take(job, check, *find_fault(self.graph, check))

    def run_and_compare(self, job: Job, place: Place, args: Sequence[Any]) -> Any:
        """Compiled code that holds its tensors, as an optimizer's does, cannot run on clones."""
        with self.sampling(job):
            check = None
            with own_work(job, place):
                check = self.new_check(args, place)
            result = self.graph.compiled(*args)
            if check is not None:
                with own_work(job, place):
                    self.take(job, check, fault_in_real_run(self.graph, check, result))
        self.report_if_certain(job)
        return result

    @contextlib.contextmanager
    def sampling(self, job: Job) -> Iterator[None]:
        start, is_first = time.monotonic(), self.cost is None
        with handlers_deferred(), TURN:
            yield
            end = time.monotonic()
            job.sampler.note_check(start, end, is_sample=not is_first)
            self.cost = min(end - start, LONGEST_GUESS) if is_first else end - start

    def new_check(self, args: Sequence[Any], place: Place) -> GraphCheck:
        if self.footprint.on_host(args, self.graph.held()) > free_bytes():
            raise CannotCompare(NO_ROOM)
        return GraphCheck(self.graph, args, place, None)

    def take(
        self, job: Job, check: GraphCheck, fault: Fault | None, in_backward: bool = False
    ) -> None:
        job.compared += 1
        check.arguments.tensors = []
        check.snapshot.let_go()
        place = dataclasses.replace(check.place, in_backward=in_backward)
        self.suspected = Finding(check, place, fault) if fault else None

    def report_if_certain(self, job: Job) -> None:
        finding = self.suspected
        if finding is None:
            return
        # Eagerly its collectives could come in another order than those of the other ranks.
        if job.settings.on_fault == "eager" and not self.graph.communicates:
            self.eager_from = sequence_number()
            job.log(f"runs a graph eagerly, since {in_words(finding.place)} would be wrong")
        if not finding.place.in_backward and (
            self.eager_from is not None or not finding.fault.raised
        ):
            self.suspected = None
            self.report(job, finding)

    def run_suspected(self, job: Job, finding: Finding, args: Sequence[Any]) -> Any:
        if not finding.place.in_backward:
            self.suspected = None
            try:
                return self.graph.compiled(*args)
            except Exception:
                self.report(job, finding)
                raise
        result = self.function()(*args)
        # PyTorch's configs are context variables, and a GPU's backward has a thread of its own.
        context = contextvars.copy_context()
        confirm = untraced(lambda _: context.run(self.confirm, job, finding))
        older = {x.grad_fn for x in tensors_in(args)}
        for node in {x.grad_fn for x in tensors_in(result)} - older - {None}:
            node.register_prehook(confirm)  # type: ignore[union-attr]
        return result

    def confirm(self, job: Job, finding: Finding) -> None:
        if not finding.is_confirmed:
            finding.is_confirmed, self.suspected = True, None
            self.report(job, finding)

    def report(self, job: Job, finding: Finding) -> None:
        name = name_of(self.graph.module.code, finding.place, finding.fault)
        if name not in self.told or self.told[name] not in job.faults:
            with handlers_deferred():
                self.told[name] = found = self.saved(job, finding, name)
                job.faults.append(found)
                job.say(found.message)
        if job.settings.on_fault == "raise":
            raise CompilerFault(self.told[name].message)

    def saved(self, job: Job, finding: Finding, name: str) -> FoundFault:
        check, place, fault = finding.check, finding.place, finding.fault
        message, folder = f"{in_words(place)} is wrong: {fault.message}. ", None
        if self.eager_from is not None:
            message += "That graph runs eagerly from here on. "
        elif job.settings.on_fault == "eager":
            message += "That graph stays compiled, since it communicates with other ranks. "
        try:
            with unobserved():
                folder = save(check, name, place, fault, job.settings, job.log)
            message += f"To reduce it: torch-reduce {shlex.quote(str(folder))}"
        except Exception as error:
            message += f"It could not be saved: {first_line(error)}"
        return FoundFault(fault.kind, message, folder)
