"""The graph check: takes each run of a compiled graph through its comparison."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Callable

import torch

from ..capture.recorder import tensors_in
from ..common.errors import cause_of, summary
from ..internals.core import sequence_number, tree_leaves
from ..internals.dynamo import is_fake
from ..judging.fault import Fault, users_tolerance
from ..judging.judge import Judgement
from .backward import Backward, edges_of
from .event_log import Place
from .global_state import is_capturing, is_in_backward, wait_for_gpu
from .graph_check import EagerRaises, GraphCheck
from .graphs import Graph
from .overwrites import HeldOutputs, call_on_use
from .repeats import Repeats
from .snapshot import CannotCompare

if TYPE_CHECKING:
    from .watcher import Call, Watcher

# Graphs take turns. One that waits this long may be what the run before it is waiting for.
LONGEST_WAIT = 60
# So many runs in a row have each left the program with one more reference to the same output.
INCREASES_OF_A_COLLECTION = 3
SECOND_BACKWARD = "it gets a second backward pass, and the first had no `retain_graph=True`"
OVERWRITES = "it writes over the result of the call before, which the program still needs"
# A kernel that fails or hangs then does so in the program's name. Later, the check overlaps it.
RUNS_THAT_ARE_AWAITED = 32
MOST_UNJUDGED = 256
Verdict = Callable[[], Judgement]


def is_cut_short(error: BaseException) -> bool:
    """A checkpoint ends its second run of a block as soon as it has what it needs."""
    return type(error).__module__ == "torch.utils.checkpoint"


@contextlib.contextmanager
def taking_turn(lock: threading.RLock) -> Iterator[None]:
    has_turn = lock.acquire(timeout=LONGEST_WAIT)
    try:
        yield
    finally:
        if has_turn:
            lock.release()


class GraphRuns:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.events, self.request = watcher, watcher.events, watcher.request
        self.tolerance = users_tolerance(self.request.rtol, self.request.atol)
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.run_turn, self.judging_turn = threading.RLock(), threading.RLock()
        self.repeats = Repeats()
        self.unjudged: dict[GraphCheck, weakref.ref[Backward]] = {}
        self.waiting: weakref.WeakSet[Backward] = weakref.WeakSet()
        # What is due each time that the CUDA graph which the program is recording has run.
        self.recorded: list[tuple[GraphCheck, Verdict, bool]] = []
        self.has_noise = self.has_scalar = False
        self.wrong_strides: tuple[GraphCheck, Fault] | None = None

    @contextlib.contextmanager
    def judging(self, place: Place) -> Iterator[None]:
        """Our own failure must never reach the program, nor pass for a verdict."""
        try:
            with taking_turn(self.judging_turn), self.watcher.own_work(place):
                yield
        except CannotCompare as reason:
            wait_for_gpu()
            raised = reason.type if isinstance(reason, EagerRaises) else ""
            self.watcher.skip(place, str(reason), raised)
        except Exception as error:
            wait_for_gpu()  # If a kernel has failed, the program learns of it here.
            is_memory = cause_of(error) == "out_of_memory"
            no_room = "there is too little memory to run it a second time"
            self.watcher.skip(place, no_room if is_memory else f"our check fails: {summary(error)}")

    def run(self, graph: Graph, args: Sequence[Any], call: Call) -> Any:
        tensors = tensors_in(args)
        if any(map(is_fake, tensors)):  # Something is tracing it, so nothing is computed.
            return graph.compiled(*args)
        place = call.place
        self.judge_waiting(only_abandoned=True)
        call.graphs.append(graph)
        self.events.counts["graphs"] += graph.is_first("run")
        is_compared = self.request.checks_graphs and not graph.is_eager
        is_surveyed = self.request.surveys and graph.is_first("survey")
        if not is_compared and not is_surveyed and not self.request.capture_at:
            return graph.compiled(*args)
        # A GPU's backward has a thread of its own, for which the graph that began it may wait.
        with contextlib.nullcontext() if is_in_backward() else taking_turn(self.run_turn):
            check = held = None
            with self.judging(place):
                alone = is_capturing() or not is_compared
                check = GraphCheck(graph, args, place, self.tolerance, stands_alone=alone)
                tensors = check.arguments.tensors
                if call.captures is not None and graph not in call.graphs[:-1]:
                    call.captures.add_graph(check, gradients=call.captures_gradients)
                if not alone:
                    self.repeats.note(check, args, place)
                    graph.holders.count(graph.timeline.results)
                    held = HeldOutputs(graph.timeline.results, tensors)
            edges, first_node = edges_of(tensors), sequence_number()
            graph.runs += 1
            try:
                result = graph.compiled(*args)
                if graph.runs <= RUNS_THAT_ARE_AWAITED:
                    wait_for_gpu()
            except Exception as error:
                if check is not None and is_compared and not is_cut_short(error):
                    self.judge_error(check, error)
                raise
            if check is None:
                return result
            with self.judging(place):
                graph.timeline.add(check.past, tensors, result)
                if is_compared:
                    had_noise = self.has_noise
                    self.judge_forward(check, result, call, (edges, first_node))
                    self.follow_noise(
                        check, args, result, call, is_first=self.has_noise != had_noise
                    )
                if is_surveyed:
                    self.survey(check)
                if held is not None:
                    self.follow_overwritten(check, held, tensors_in(result))
                check.snapshot.let_go()
            return result

    def judge_error(self, check: GraphCheck, error: Exception) -> None:
        self.watcher.note_error(check.place, error)
        if not self.events.is_over and not is_capturing():
            self.conclude(check, functools.partial(check.raising, error))

    def judge_forward(self, check: GraphCheck, result: Any, call: Call, autograd: Any) -> None:
        real = check.real_run(result)
        backward = Backward(check, real, *autograd)
        backward.on_begin = self.note_backward
        backward.on_miss = functools.partial(self.watcher.skip, check.place, SECOND_BACKWARD)
        backward.conclude = functools.partial(self.conclude, in_backward=True)
        self.waiting.add(backward)
        try:
            if check.stands_alone:
                self.conclude(check, functools.partial(check.forward, check.set_aside(real)))
            elif backward.handles and self.may_wait_for_backward(check.graph):
                check.unjudged, self.unjudged[check] = check.set_aside(real), weakref.ref(backward)
                self.events.counts["skipped"] += 1  # Should the process end first.
            else:
                self.take(check, check.place, check.forward(real))
        except BaseException:
            backward.release()
            raise
        if check.merges_outputs:
            self.note_reuse()
        if fault := check.fault_in_strides:
            outputs = tree_leaves(result)
            wrong = [weakref.ref(outputs[position]) for position in fault.wrong_positions]
            call.wrong_strides.append((wrong, check, fault))

    def follow_noise(
        self, check: GraphCheck, args: Sequence[Any], result: Any, call: Call, *, is_first: bool
    ) -> None:
        """A graph break often lies between a model and its loss."""
        is_due = call.late_scalar.known or (is_first and not self.has_scalar)
        if is_due and not check.stands_alone and not self.events.is_over:
            errors = call.late_scalar.follow(
                check.graph, args, result, check.place, is_first=is_first
            )
            if errors:
                self.events.tell("scalar", errors=errors)

    def may_wait_for_backward(self, graph: Graph) -> bool:
        """One eager run then serves for both."""
        is_plain = not (graph.draws or graph.communicates or graph.usage.written or graph.held())
        is_settled = graph.is_trained and graph.runs > RUNS_THAT_ARE_AWAITED
        # A child may end without a word, and another thread's backward may come at any time.
        is_settled &= multiprocessing.parent_process() is None
        is_settled &= threading.current_thread() is threading.main_thread()
        return is_plain and is_settled and len(self.unjudged) < MOST_UNJUDGED

    def judge_waiting(self, *, only_abandoned: bool = False) -> None:
        """The forwards that their backward passes have not come for."""
        for check, backward in list(self.unjudged.items()):
            if (not only_abandoned or backward() is None) and self.stop_waiting(check):
                check.graph.is_trained = False
                self.conclude(check, check.late_forward)

    def stop_waiting(self, check: GraphCheck) -> bool:
        was_waiting = self.unjudged.pop(check, None) is not None
        self.events.counts["skipped"] -= was_waiting
        return was_waiting

    def note_backward(self, check: GraphCheck) -> None:
        check.graph.is_trained = True
        self.stop_waiting(check)
        self.watcher.place = dataclasses.replace(check.place, in_backward=True)

    def conclude(self, check: GraphCheck, verdict: Verdict, *, in_backward: bool = False) -> None:
        if self.events.is_over:
            return
        if is_capturing():
            self.recorded.append((check, verdict, in_backward))
            return
        place = dataclasses.replace(check.place, in_backward=in_backward)
        if check.graph.runs <= RUNS_THAT_ARE_AWAITED:
            wait_for_gpu()
        with self.judging(place), torch.enable_grad():
            self.take(check, place, verdict())

    def take(self, check: GraphCheck, place: Place, judgement: Judgement) -> None:
        if fault := judgement.fault:
            is_forwards = fault.kind in ("value", "mutation", "state")
            self.report(check, check.place if is_forwards else place, fault)
        is_first_noise = bool(judgement.noise) and not self.has_noise
        if is_first_noise:
            self.has_noise, self.has_scalar = True, bool(judgement.scalar_errors)
            errors = {"errors": judgement.errors, "scalar_errors": judgement.scalar_errors}
            self.events.tell("noise", message=judgement.noise, **errors)
        if place.in_backward:
            return
        is_loud = judgement.is_loud and check.graph.is_first("loud")
        if is_loud or (is_first_noise and self.request.captures):
            self.survey(check, is_loud=is_loud, is_first_noise=is_first_noise)

    def survey(self, check: GraphCheck, **reasons: bool) -> None:
        captures = self.watcher.new_captures()
        captures.add_graph(check, gradients=False)
        fields = {**reasons, "place": check.place, "size": size_of(check)}
        self.events.tell("survey", **fields, **captures.as_fields())

    def report(self, check: GraphCheck, place: Place, fault: Fault) -> None:
        """Later results depend on the wrong one, so the watch ends here."""
        if self.events.is_over:
            return
        modules = {
            check.snapshot.inputs[i].name.rpartition(".")[0]
            for i in fault.wrong_positions
            if fault.kind == "gradient"
        }
        # Gradients before the fault are wrong too, so only a lone module is a lead.
        if len(modules) == 1 and (module := modules.pop().removeprefix("self.")):
            fault.origin = {"module": module}
        self.events.tell("fault", place=place, fault=fault, size=size_of(check))
        if self.request.captures:
            captures = self.watcher.new_captures()
            captures.add_graph(check, gradients=place.in_backward)
            self.events.tell("captures", **captures.as_fields())
        self.watcher.halt_at_fault(place)

    def follow_overwritten(self, check: GraphCheck, held: HeldOutputs, outputs: list[Any]) -> None:
        fault = Fault("value", "", OVERWRITES, "an earlier result")

        def report_use() -> None:
            if not self.watcher.is_busy():
                self.conclude(check, lambda: Judgement([fault]))

        for old in held.overwritten(outputs):
            if not any(old is new for new in outputs):
                call_on_use(old, report_use)
            elif check.graph.holders.increases >= INCREASES_OF_A_COLLECTION:
                self.report(check, check.place, fault)
            elif check.graph.holders.increases:
                self.note_reuse()

    def note_reuse(self) -> None:
        """Only the whole program can tell whether that does harm."""
        if self.watcher.is_news("reuses outputs"):
            self.events.tell("reuses outputs")

    def end_call(self, call: Call, result: Any) -> None:
        """Inductor keeps the strides only of what a call returns directly."""
        returned = {id(x) for x in (result if isinstance(result, (tuple, list)) else [result])}
        for outputs, check, fault in call.wrong_strides:
            if any(output() is not None and id(output()) in returned for output in outputs):
                self.wrong_strides = self.wrong_strides or (check, fault)
        if multiprocessing.parent_process() is not None:  # It may end without a word.
            self.report_strides()

    def report_strides(self) -> None:
        """They seldom do harm, so any other fault of the program comes first."""
        found, self.wrong_strides = self.wrong_strides, None
        if found is not None:
            self.conclude(found[0], functools.partial(Judgement, [found[1]]))

    def before_compiled_autograd(self) -> None:
        for backward in list(self.waiting):
            backward.judge_on_clones()

    def at_exit(self) -> None:
        for check in self.repeats.due():
            self.conclude(check, functools.partial(self.repeats.judge, check))


def size_of(check: GraphCheck) -> dict[str, Any]:
    backend = check.graph.written_for.backend
    return {
        "ops": check.graph.ops,
        "elements": sum(each.elements for each in check.snapshot.inputs),
        "device": check.device,
        "backend": getattr(backend, "__name__", str(backend)),
    }
