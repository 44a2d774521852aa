"""Takes each run of one compiled graph past the guard."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import gc
import shlex
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..capture.recorder import tensors_in
from ..common.errors import Unusable, cause_of, first_line, summary
from ..internals.dynamo import compiled_autograd, is_fake
from ..internals.untraced import untraced
from ..judging.fault import Fault
from ..results import CompilerFault
from ..watch.event_log import Place
from ..watch.global_state import is_capturing, is_in_backward
from ..watch.graph_check import GraphCheck
from ..watch.graphs import DynamoGraph
from ..watch.places import place_of
from ..watch.snapshot import CannotCompare
from .checking import fault_in_real_run, find_fault
from .fallback import EagerFallback
from .job import ACTIVE, FoundFault, Job
from .room import Footprint, free_bytes
from .saving import name_of, save
from .shielding import handlers_deferred, shielded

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


class GuardedGraph:
    def __init__(self, graph: DynamoGraph, name: str, code_id: int) -> None:
        self.graph, self.name = graph, name
        self.function_key = name, code_id  # Its calls are numbered on through recompiles.
        self.footprint = Footprint(graph.module)
        self.cost: float | None = None  # Of a check, in seconds. None until the first.
        self.waits_for_room = False  # A sample is due, but would raise the peak on the GPU.
        self.fallback = EagerFallback(graph)
        # It is the job's fault only once the job raises too, or runs the backward.
        self.suspected: Finding | None = None
        self.told: dict[str, FoundFault] = {}

    def run(self, args: Sequence[Any]) -> Any:
        graph = self.graph
        if not ACTIVE:
            return self.fallback.function()(*args)
        job, now = ACTIVE[-1], time.monotonic()
        job.calls += 1
        job.calls_of[self.function_key] += 1
        job.log_counts_if_due(now)
        self.fallback.runs_in_forward |= not is_in_backward()
        if self.is_due(job, now, args):
            place = place_of(self.name, job.calls_of[self.function_key])
            if graph.held():
                return self.run_and_compare(job, place, args)
            with self.sampling(job), self.own_work(job, place):
                self.check_on_clones(job, place, args)
            self.report_if_certain(job)
        if job.settings.on_fault == "eager" and self.fallback.since is None:
            self.fallback.begin_if_due()
        if self.suspected is not None:
            return self.run_suspected(job, self.suspected, args)
        return self.fallback.function()(*args)

    def is_due(self, job: Job, now: float, args: Sequence[Any]) -> bool:
        is_chosen = self.cost is None or job.sampler.is_due(job.calls, self.cost, now)
        if not (is_chosen or self.waits_for_room) or self.fallback.is_wanted:
            return False
        if not self.can_check(args):
            return False
        self.waits_for_room = job.sampler.share < 1 and not self.footprint.keeps_gpu_peak()
        return not self.waits_for_room

    def can_check(self, args: Sequence[Any]) -> bool:
        if TURN.locked() or compiled_autograd.in_compiled_autograd_region:
            return False
        is_second_run = self.fallback.runs_in_forward and is_in_backward()
        # Nothing is computed while a CUDA graph is recorded, or while a tracer is at work.
        return not (is_second_run or is_capturing() or any(map(is_fake, tensors_in(args))))

    def shielded(self) -> Any:
        gpu = min(self.footprint.gpus, default=None)
        return shielded(gpu, computes_on_cpu=self.footprint.results > 0)

    @contextlib.contextmanager
    def own_work(self, job: Job, place: Place) -> Iterator[None]:
        """No failure in it reaches the job."""
        try:
            with self.shielded():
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
                job.skip(
                    in_words(place), f"our check fails: {summary(error)}", traceback.format_exc()
                )

    def check_on_clones(self, job: Job, place: Place, args: Sequence[Any]) -> None:
        check = self.new_check(args, place, ends_first=True)
        fault, in_backward = find_fault(self.graph, check)
        self.take(job, check, fault, in_backward)
        if fault and (in_backward or fault.raised):  # It is saved after the job's own call.
            for memory in check.snapshot.memories:
                memory.before = memory.real = memory.real.clone()

    def run_and_compare(self, job: Job, place: Place, args: Sequence[Any]) -> Any:
        """Compiled code that holds its tensors, as an optimizer's does, cannot run on clones."""
        with self.sampling(job):
            check = None
            with self.own_work(job, place):
                check = self.new_check(args, place, ends_first=False)
            result = self.graph.compiled(*args)
            if check is not None:
                with self.own_work(job, place):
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

    def new_check(self, args: Sequence[Any], place: Place, *, ends_first: bool) -> GraphCheck:
        if len(self.footprint.gpus) > 1:
            raise CannotCompare("it runs on several GPUs")
        if self.footprint.on_host(args, self.graph.held()) > free_bytes():
            raise CannotCompare(NO_ROOM)
        return GraphCheck(
            self.graph, args, place, None, stands_alone=not ends_first, ends_first=ends_first
        )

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
            self.fallback.is_wanted = True
            job.log(f"runs a graph eagerly, since {in_words(finding.place)} would be wrong")
        if not finding.place.in_backward and (self.fallback.is_wanted or not finding.fault.raised):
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
        result = self.fallback.function()(*args)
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
            # The command loads this package under another name than the job may know it by.
            raise getattr(sys.modules.get("torch_reduce"), "CompilerFault", CompilerFault)(
                self.told[name].message
            )

    def saved(self, job: Job, finding: Finding, name: str) -> FoundFault:
        check, place, fault = finding.check, finding.place, finding.fault
        message, folder = f"{in_words(place)} is wrong: {fault.message}. ", None
        if self.fallback.is_wanted:
            message += "That graph runs eagerly from here on. "
        elif job.settings.on_fault == "eager":
            message += "That graph stays compiled, since it communicates with other ranks. "
        try:
            with self.shielded():
                folder = save(check, name, place, fault, job.settings, job.log)
            message += f"To reduce it: torch-reduce {shlex.quote(str(folder))}"
        except Exception as error:
            message += f"It could not be saved: {first_line(error)}"
        return FoundFault(fault.kind, message, folder)
