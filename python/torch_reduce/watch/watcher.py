"""Takes each outermost call of compiled code in this process through its trial."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import threading
import traceback
from collections.abc import Iterator
from typing import Any, Callable

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from ..common.errors import cause_of, first_line, root_cause, summary
from .activations import memory_in_use
from .backward import Backward, Waiting
from .call import Call, state_of
from .capturing import Captures
from .differences import Judgement
from .graphs import Mode
from .journal import Fault, Journal, Place, Request
from .patched import Originals
from .places import process_name, users_line
from .profile import Profiler
from .rehearsals import Switch
from .sites import Site
from .state import CannotCompare
from .trial import PlainRaises, Trial, exception_fault

# Calls take turns. One that waits this long may be what the call before it is waiting for.
LONGEST_WAIT = 60


def is_part_of_a_trace() -> bool:
    """Export, a transform, a mode or a CUDA graph of the user's is looking at this call."""
    return bool(
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._functorch.peek_interpreter_stack() is not None
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )


def why_unseen() -> str:
    """Under most traces and modes Dynamo runs the plain code. Under these, the compiled one."""
    if torch.compiler.is_compiling():
        return ""
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return "the program records it in a CUDA graph of its own"
    modes = _get_current_dispatch_mode_stack()
    if modes and all(getattr(mode, "ignore_compile_internals", bool)() for mode in modes):
        return "it runs under a dispatch mode, as in selective checkpointing"
    return ""


def wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.current_stream().synchronize()


class Watcher:
    def __init__(self, request: Request, journal: Journal) -> None:
        self.request, self.journal = request, journal
        has_tolerance = request.rtol is not None or request.atol is not None
        self.tolerance = (request.rtol or 0, request.atol or 0) if has_tolerance else None
        self.set_by_setup: dict[str, Any] = {}
        self.site: Site | None = None  # The innermost compiled callable that is running.
        self.place = Place()  # Of the latest call.
        self.profiler = Profiler(request, journal)
        self.originals = Originals(request.unpatched, request.served)
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.switch = Switch(self.originals.restored)
        self.waiting = Waiting()
        self.turn = threading.Lock()
        self.thread: int | None = None  # Whose turn it is.
        self.calls = self.compiles = self.intrusions = 0
        self.has_noise = False
        self.overwriting: Trial | None = None  # The latest call, if it did that to a result.

    def is_inside_call(self) -> bool:
        """A GPU's backward runs in threads of autograd's own."""
        if self.thread is None:
            return False
        return self.thread == threading.get_ident() or torch._C._current_graph_task_id() != -1

    @contextlib.contextmanager
    def taking_turn(self) -> Iterator[bool]:
        if not self.turn.acquire(timeout=LONGEST_WAIT):
            self.intrusions += 1
            yield False
            return
        self.thread = threading.get_ident()
        try:
            yield True
        finally:
            self.journal.set_status("idle")
            self.thread = None
            self.turn.release()

    @contextlib.contextmanager
    def own_work(self, name: str) -> Iterator[None]:
        """Our own failure must never reach the program, nor pass for a verdict."""
        try:
            yield
        except Exception as error:
            if cause_of(error) == "out_of_memory":
                self.journal.fail(f"there is too little memory to run {name} a second time")
            traceback.print_exc()
            self.journal.fail(f"torch-reduce itself failed to watch {name}: {summary(error)}")

    @contextlib.contextmanager
    def judging(self, site: Site, place: Place) -> Iterator[None]:
        self.journal.set_status("judging", place)
        try:
            with self.own_work(site.name):
                yield
        except CannotCompare as reason:
            self.skip(site, place, reason)

    def skip(self, site: Site, place: Place, reason: CannotCompare) -> None:
        self.journal.counts["skipped"] += 1
        if str(reason) and site.history.is_news(type(reason).__name__ + str(place.in_backward)):
            raised = reason.type if isinstance(reason, PlainRaises) else ""
            self.journal.tell(
                "skipped",
                site=site.history.number,
                place=place,
                reason=str(reason),
                plain_raises=raised,
            )

    def pass_over(self, site: Site, reason: str) -> None:
        """For compiled code that runs where the watch cannot follow."""
        if self.request.compiles and not self.is_inside_call():
            self.skip(site, self.place_of(site.name, site.history.calls + 1), CannotCompare(reason))
            if self.thread is None:
                self.journal.set_status("idle")

    def call(self, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.journal.is_over or is_part_of_a_trace():
            if reason := why_unseen():
                self.pass_over(site, reason)
            return (site.compiled if self.request.compiles else site.plain)(*args, **kwargs)
        with self.taking_turn() as has_turn:
            place = self.begin(site) if has_turn else None
            if place is None or self.journal.is_over:
                return (site.compiled if self.request.compiles else site.plain)(*args, **kwargs)
            if self.request.compiles:
                return self.call_compiled(site, place, args, kwargs)
            return self.call_plain(site, place, args, kwargs)

    def report_overwriting(self) -> None:
        """Only after its statement is it known whether the program still held the old result."""
        trial, self.overwriting = self.overwriting, None
        if trial is not None and trial.overwritten and trial.overwritten.was_held:
            message = "it writes over the result of the call before, which the program still holds"
            with self.judging(trial.call.site, trial.place):
                self.report(trial, trial.place, Fault("value", "", message, "an earlier result"))

    def begin(self, site: Site) -> Place:
        self.report_overwriting()
        if 0 < self.request.max_calls <= self.calls:
            self.journal.tell("stopped")
            self.journal.halt()
        self.calls += 1
        site.history.calls += 1
        if len(site.history.threads) < 2:
            site.history.threads.add(threading.get_ident())
        self.site = site
        self.place = self.place_of(site.name, site.history.calls)
        self.place.module = site.name if site.module is not None else ""
        return self.place

    def place_of(self, function: str, call: int) -> Place:
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        return Place(*users_line(), "", function, call, process_name(), test=test)

    def capture_if_wanted(
        self, site: Site, place: Place, args: Any, kwargs: dict[str, Any]
    ) -> Callable[[Any], None]:
        """Returns what to tell the call's result."""
        wanted = self.request.capture_at or {}
        if wanted.get("function") != place.function or wanted["call"] < place.call:
            return lambda _: None
        timeline = site.history.timeline
        with self.judging(site, place):
            if (wanted["call"], wanted["line"]) != (place.call, place.line):
                with torch._C.DisableTorchFunction():
                    state = state_of(site, args, kwargs)
                return functools.partial(timeline.end, timeline.begin(place.call, state), state)
            call = Call(site, args, kwargs)
            call.past = timeline.begin(place.call, call.state)
            for memory in call.state.memories.values():
                memory.is_written = memory.parked is None
            self.capture(call, gradients=wanted["in_backward"])
        return lambda _: None

    def call_plain(self, site: Site, place: Place, args: Any, kwargs: dict[str, Any]) -> Any:
        on_result = self.capture_if_wanted(site, place, args, kwargs)
        self.journal.set_status("running", place)
        try:
            with self.switch.set_to(Mode.PLAIN):
                result = site.plain(*args, **kwargs)
        except Exception as error:
            if site.history.is_news(type(error).__name__):
                self.journal.tell("raised", place=place, fault=exception_fault(error, "run"))
            raise
        with self.own_work(site.name):
            on_result(result)
        return result

    def call_compiled(self, site: Site, place: Place, args: Any, kwargs: dict[str, Any]) -> Any:
        trial, result, error = None, None, None
        with self.judging(site, place):
            trial = Trial(Call(site, args, kwargs), place, self.switch, self.tolerance)
            trial.call.past = site.history.timeline.begin(place.call, trial.call.state)
        compiles, intrusions = self.compiles, self.intrusions
        first_node = torch.autograd._get_sequence_nr()
        memory = memory_in_use()
        self.journal.set_status("running", place)
        try:
            with self.switch.set_to(Mode.REAL) as graphs:
                result = site.compiled(*args, **kwargs)
                wait_for_gpu()
        except Exception as raised:
            error = raised
            self.note_error(site, place, error)
        # A checkpoint ends its second run of a block as soon as it has what it needs.
        is_cut_short = type(error).__module__ == "torch.utils.checkpoint"
        if trial is not None and not is_cut_short and not self.journal.is_over:
            with self.judging(site, place):
                if self.intrusions != intrusions:
                    raise CannotCompare("another thread ran compiled code meanwhile")
                trial.graphs = graphs
                if torch.autograd._get_sequence_nr() > first_node:
                    site.history.activations.note_growth(memory)
                trial.call.may_write_anywhere = self.compiles != compiles
                site.history.draws_alike &= self.compiles == compiles
                assert trial.call.past is not None
                site.history.timeline.end(trial.call.past, trial.call.state, result)
                self.judge_forward(trial, result, error, first_node)
                self.overwriting = trial if trial.overwritten else None
        if error is not None:
            raise error
        return result

    def note_error(self, site: Site, place: Place, error: Exception) -> None:
        cause = root_cause(error)
        if cause_of(error) in ("input", "cannot_write") and cause is not error:
            self.journal.fail(f"the compiler does not work here: {first_line(cause)}")
        if cause_of(error) == "out_of_memory":
            self.journal.fail(f"{site.name} runs out of memory while it is watched")
        if type(error).__module__ != "torch.utils.checkpoint" and site.history.is_news(
            type(error).__name__
        ):
            self.journal.tell("raised", place=place, fault=exception_fault(error, "run"))
        try:
            wait_for_gpu()
        except RuntimeError:  # Nothing more runs in this process, so only another run can tell.
            self.journal.set_status("running", place)
            self.journal.is_over = True

    def judge_forward(
        self, trial: Trial, result: Any, error: Exception | None, first_node: int
    ) -> None:
        call, site = trial.call, trial.call.site
        with torch._C.DisableTorchFunction():
            real = call.real_run(result, error)
        judgement, effects = trial.forward(real, wants_figures=not self.has_noise)
        # Dynamo's refusal of some Python is a fault only if the program does not expect it.
        if isinstance(error, torch._dynamo.exc.Unsupported):
            return
        self.journal.counts["calls"] += 1
        if site.history.is_news("compared"):
            self.journal.tell(
                "compared", site=site.history.number, place=trial.place, size=size_of(trial)
            )
        self.conclude(trial, trial.place, judgement)
        new = [graph for graph in trial.graphs if site.history.is_news(f"survey {id(graph)}")]
        if new and (self.request.surveys or judgement.is_loud):
            captures = Captures(call, self.switch, self.request, self.set_by_setup)
            captures.add_graphs(new, gradients=False)
            self.journal.tell(
                "survey",
                is_loud=judgement.is_loud,
                place=trial.place,
                **captures.write(self.journal.folder),
            )
        backward = Backward(trial, effects, first_node)
        if backward.handles:
            place = dataclasses.replace(trial.place, in_backward=True)
            backward.on_begin = functools.partial(self.journal.set_status, "running", place)
            backward.on_end = functools.partial(self.judge_backward, place)
            self.waiting.add(backward)

    def judge_backward(self, place: Place, trial: Trial, *seen: Any) -> None:
        if self.journal.is_over:
            return
        if self.thread is not None and self.switch.mode is not None:
            return  # It is part of another call, whose gradients are compared.
        site = trial.call.site
        with self.taking_turn() as has_turn, torch.enable_grad():
            self.journal.set_status("running", place)
            wait_for_gpu()
            with self.judging(site, place):
                if has_turn:
                    judgement = trial.backward(*seen, wants_figures=not self.has_noise)
                    self.journal.counts["backward_passes"] += 1
                    if site.history.is_news("compared backward"):
                        self.journal.tell(
                            "compared", site=site.history.number, place=place, size=size_of(trial)
                        )
                    self.conclude(trial, place, judgement)

    def conclude(self, trial: Trial, place: Place, judgement: Judgement) -> None:
        if judgement.fault is not None:
            self.report(trial, place, judgement.fault)
        else:
            self.profiler.note_call(trial, place, is_faulty=False)
        if judgement.noise and not self.has_noise:
            self.has_noise = True
            self.journal.tell("noise", **judgement.noise)

    def report(self, trial: Trial, place: Place, fault: Fault) -> None:
        """What follows the first difference is only its echo, so the watch ends here."""
        self.journal.set_status("judging", place)
        self.journal.tell("fault", place=place, fault=fault, size=size_of(trial))
        self.capture(trial.call, gradients=place.in_backward)
        self.profiler.note_call(trial, place, is_faulty=True)
        self.journal.halt()

    def capture(self, call: Call, *, gradients: bool) -> None:
        if self.request.captures:
            captures = Captures(call, self.switch, self.request, self.set_by_setup)
            if call.site.has_graphs:
                captures.add_graphs(None, gradients=gradients)
            captures.add_whole_call()
            captures.add_steps(gradients=gradients)
            self.journal.tell("captures", **captures.write(self.journal.folder))


def size_of(trial: Trial) -> dict[str, Any]:
    tensors = [kept.tensor for kept in trial.call.state.tensors.values()]
    with torch._C.DisableTorchFunction():
        return {
            "ops": sum(graph.ops for graph in trial.graphs),
            "elements": sum(tensor.numel() for tensor in tensors),
            "device": next((x.device.type for x in tensors if not x.is_cpu), "cpu"),
            "backend": getattr(b := trial.call.site.compilation.backend, "__name__", str(b)),
        }
