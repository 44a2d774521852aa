"""The verdict on one run of a graph: on its forward, and on each backward pass through it."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from ..capture.recorder import tensors_in
from ..common.errors import cause_of, first_line
from ..internals.core import tree_flatten, tree_map_only, tree_unflatten
from ..judging.fault import Fault, UsersTolerance
from ..judging.judge import Circumstances, Judge, Judgement
from ..judging.references import References
from ..judging.results import Key, Results, is_dense, parts_of
from .event_log import Place
from .global_state import present_modes, same_streams, torch_streams
from .graphs import Graph
from .places import exception_fault
from .randomness import fault_in_distribution, fault_in_gradcheck
from .replay import Function, Replay, Run, random_like
from .snapshot import CannotCompare, Snapshot

OTHER_STREAM = "compiled code draws from another random stream, by design; "


class EagerRaises(CannotCompare):
    """Either the uncompiled program does too, or only a run on clones."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"run eagerly, it raises {type(error).__name__}: {first_line(error)}")
        self.type = type(error).__name__


@contextlib.contextmanager
def eager_backward() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if cause_of(error):
            raise
        raise CannotCompare(f"its eager backward raises: {first_line(error)}") from error


def are_finite(values: Sequence[Any]) -> bool:
    parts = [x for value in values if isinstance(value, Tensor) for x in parts_of(value).values()]
    peaks = [torch.linalg.vector_norm(x, math.inf) for x in parts if x.numel() and is_float(x)]
    return all(math.isfinite(peak) for peak in peaks)


def is_float(tensor: Tensor) -> bool:
    return (tensor.is_floating_point() or tensor.is_complex()) and tensor.element_size() > 1


def count_addresses(result: Any) -> int:
    return len({x.data_ptr() for x in tensors_in(result) if is_dense(x) and x.numel()})


class Arguments:
    """A graph's arguments, with holes for the tensors."""

    def __init__(self, graph: Graph, args: Sequence[Any]) -> None:
        self.graph = graph
        self.leaves, self.structure = tree_flatten(tuple(args))
        self.holes = [i for i, leaf in enumerate(self.leaves) if isinstance(leaf, Tensor)]
        held = graph.held()
        self.held = list(held)
        self.tensors = [*(self.leaves[i] for i in self.holes), *held.values()]
        is_flat = len(self.leaves) == len(graph.names)
        self.names = [graph.names[i] if is_flat else f"input {i}" for i in self.holes] + self.held
        self.generators = {}
        for i, leaf in enumerate(self.leaves):
            if isinstance(leaf, torch.ScriptObject):
                raise CannotCompare("it takes a C++ object, which cannot be cloned")
            if isinstance(leaf, torch.Generator):
                self.generators[i] = leaf.device, leaf.get_state()
            self.leaves[i] = None if isinstance(leaf, Tensor) else leaf

    def filled(self, tensors: list[Tensor]) -> tuple[Any, Any]:
        """With the context in which the eager graph takes them."""
        leaves = list(self.leaves)
        for i, tensor in zip(self.holes, tensors):
            leaves[i] = tensor
        for i, (device, state) in self.generators.items():
            leaves[i] = torch.Generator(device).set_state(state)
        held = dict(zip(self.held, tensors[len(self.holes) :]))
        return tree_unflatten(leaves, self.structure), self.graph.holding(held)

    def call(self, function: Callable[..., Any], tensors: list[Tensor]) -> Any:
        args, context = self.filled(tensors)
        with context:
            return function(*args)


class GraphCheck:
    def __init__(
        self,
        graph: Graph,
        args: Sequence[Any],
        place: Place,
        tolerance: UsersTolerance | None,
        *,
        stands_alone: bool = False,
        ends_first: bool = False,
    ) -> None:
        """Before the real run. One that `stands_alone` can be judged at any later time, and one
        that `ends_first` only until the real run.
        """
        self.graph, self.place, self.tolerance = graph, place, tolerance
        self.stands_alone = stands_alone
        self.arguments = arguments = Arguments(graph, args)
        awaits_backward = torch.is_grad_enabled() and any(
            x.requires_grad for x in arguments.tensors
        )
        self.snapshot = Snapshot(
            arguments.tensors,
            arguments.names,
            None if stands_alone or ends_first or graph.may_write_unseen else graph.usage,
            borrows_only_weights=awaits_backward or graph.uses_cuda_graphs,
            is_kept_still=ends_first,
        )
        self.replay = Replay(self.snapshot, graph.usage, self.function(graph.eager))
        self.past = graph.timeline.upcoming(place.call, arguments.tensors, arguments.names)
        self.device = next((x.device.type for x in arguments.tensors if not x.is_cpu), "cpu")
        self.stand_in: Function | None = (
            None  # It draws as eager code does, which the real does not.
        )
        self.may_be_aligned = True
        self.fault_in_strides: Fault | None = None
        self.merges_outputs = False  # Two that eagerly have memory of their own.
        self.unjudged: Run | None = None  # The real run, until its backward pass.

    def function(self, function: Callable[..., Any]) -> Function:
        return functools.partial(self.arguments.call, function)

    def copy(self, *, is_aligned: bool) -> Function | None:
        with self.replay.global_state.modes():
            compiled = self.graph.copy(is_aligned=is_aligned)
        return None if compiled is None else self.function(compiled)

    def real_run(self, result: Any) -> Run:
        """Right after it. Raises CannotCompare."""
        tensors, self.arguments.tensors = self.arguments.tensors, []
        memories = {memory: memory.real for memory in self.snapshot.memories}
        run = Run(result, tensors, memories, present_modes(), torch_streams())
        self.snapshot.note_real_run()
        self.replay.note_rebinding(run)
        return run

    def set_aside(self, real: Run) -> Run:
        """A copy that outlasts what the program goes on to do."""
        memories = {m: flat if m.is_borrowed else flat.clone() for m, flat in real.memories.items()}
        result = tree_map_only(
            Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), real.result
        )
        inputs = [each.build(memories) for each in self.snapshot.inputs]
        return Run(result, inputs, memories, real.modes, real.streams, is_copy=True)

    def judge(self, expected: Results, actual: Results) -> Judge:
        return Judge(
            expected,
            [actual],
            before=self.replay.before,
            tolerance=self.tolerance,
            known_noise=self.graph.noise,
        )

    def judged(self, judge: Judge) -> Judgement:
        return judge.judge(self.replay, Circumstances(None, self.replay.autocast is not None))

    def reference(self) -> Run:
        try:
            return self.replay.first(self.replay.eager)
        except Exception as error:
            if cause_of(error):
                raise
            raise EagerRaises(error) from error

    def raising(self, error: Exception) -> Judgement:
        """For a real run that raised, or a graph that could not be compiled."""
        self.snapshot.note_real_run()
        try:
            self.reference()
        except EagerRaises:
            return Judgement()
        return Judgement([exception_fault(error, "run")])

    def late_forward(self) -> Judgement:
        """For one that has waited in vain for its backward pass."""
        real, self.unjudged = self.unjudged, None
        if real is None:
            return Judgement()
        if not self.snapshot.is_intact():
            raise CannotCompare("its weights were changed before it could be compared")
        return self.forward(real)

    def forward(self, real: Run, eager: Run | None = None) -> Judgement:
        """Raises CannotCompare."""
        replay = self.replay
        replay.cotangents = {}
        eager = eager or self.reference()
        expected, actual = replay.results_of(eager), replay.results_of(real)
        strides = [
            {k: side.pop(k) for k in list(side) if k.aspect == "strides"}
            for side in (expected, actual)
        ]
        if real.is_copy:
            actual = {key: value for key, value in actual.items() if key.aspect != "storage"}
        elif strides[0] != strides[1]:
            self.fault_in_strides = Judge(strides[0], strides[1:]).judge(References()).fault
        if not real.is_copy:
            self.merges_outputs = count_addresses(real.result) < count_addresses(eager.result)
        self.graph.draws |= replay.draws
        self.graph.communicates |= bool(replay.groups)
        self.may_be_aligned = self.graph.is_aligned and not self.stands_alone
        self.may_be_aligned &= same_streams(real.streams, eager.streams)
        judgement = self.compare(expected, actual)
        if judgement.fault is None and replay.draws and (self.stand_in or replay.redraws):
            if not are_finite(list(actual.values())) and are_finite(list(expected.values())):
                return Judgement(
                    [Fault("value", "", "a result that has random numbers is not finite")]
                )
            if not replay.groups and self.graph.is_first("distribution"):
                fault = fault_in_distribution(replay, actual, lambda: self.copy(is_aligned=False))
                judgement.faults = [fault] if fault else []
        return judgement

    def compare(self, expected: Results, actual: Results, judge: Judge | None = None) -> Judgement:
        """Where the real run has drawn other random numbers, an aligned copy stands in for it."""
        replay, judge = self.replay, judge or self.judge(expected, actual)
        if not replay.draws or not replay.together(not judge.agree):
            return self.judged(judge)
        if not replay.together(not self.may_be_aligned or "other draws" in self.graph.done):
            judgement = self.judged(judge)
            if not replay.together(judgement.fault is not None):
                return judgement
        self.graph.done.add("other draws")
        self.stand_in = self.stand_in or self.copy(is_aligned=True)
        replay.redraws = self.stand_in is None
        if self.stand_in is not None:
            aligned = replay.results(self.stand_in)
            actual = {key: aligned.get(key, value) for key, value in actual.items()}
        judgement = self.judged(self.judge(expected, actual))
        how = "with the streams aligned, the results agree"
        how = how if self.stand_in else "the results differ no more than eager's do between seeds"
        judgement.noise = OTHER_STREAM + how
        judgement.is_loud &= self.stand_in is not None
        return judgement

    def backward(
        self, cotangents: dict[Key, Tensor], gradients: Results, ignored: set[Key]
    ) -> Judgement:
        """For the gradients that really entered and left it. Raises CannotCompare."""
        replay = self.replay
        if replay.together(not self.snapshot.is_intact()):
            return self.backward_on_clones()
        with eager_backward():
            eager = replay.call(replay.eager, self.snapshot.clones(), drops_activations=False)
        forward, self.unjudged = self.unjudged, None
        if forward is not None and (judgement := self.forward(forward, eager)).fault:
            return judgement
        replay.cotangents, replay.second_cotangents, replay.left_out = cotangents, {}, ignored
        with eager_backward():
            expected = replay.gradients_of(eager)
        del eager, forward
        real = {key: placed_like(gradients.get(key), value) for key, value in expected.items()}
        judge = self.judge(expected, real)
        # A loss scaler lets gradients overflow, and then drops the step.
        if replay.together(bool(judge.doubtful) and not are_finite(list(cotangents.values()))):
            return self.backward_on_clones()
        judgement = self.compare(expected, real, judge)
        can_run_again = not replay.groups and not self.graph.uses_cuda_graphs
        is_due = judgement.fault is None and self.stand_in and can_run_again
        if is_due and self.graph.is_first("gradcheck"):
            fault = fault_in_gradcheck(replay, self.function(self.graph.compiled), real, expected)
            judgement.faults = [fault] if fault else []
        return judgement

    def backward_on_clones(self, *, is_double: bool = False) -> Judgement:
        """For a pass that cannot be followed: both sides run on clones, with random gradients."""
        replay = self.replay
        if (judgement := self.late_forward()).fault:
            return judgement
        compiled = self.stand_in or self.copy(is_aligned=False)
        if compiled is None or any(x.requires_grad for x in self.graph.held().values()):
            raise CannotCompare("its backward pass cannot be followed, nor run again")
        return judged_gradients(replay, compiled, self.compare, is_double=is_double)


def judged_gradients(
    replay: Replay,
    compiled: Function,
    compare: Callable[[Results, Results], Judgement],
    *,
    is_double: bool = False,
) -> Judgement:
    generator = torch.Generator().manual_seed(0)
    replay.cotangents, replay.second_cotangents, replay.left_out = {}, {}, set()
    eager = replay.call(replay.eager, replay.snapshot.clones(), drops_activations=False)
    roots = {key: x for key, x in replay.roots_of(eager).items() if x.grad_fn is not None}
    replay.cotangents = {key: random_like(x, generator) for key, x in roots.items()}
    if not roots:
        return Judgement()
    del roots
    expected = replay.gradients_of(eager)
    if is_double:
        replay.second_cotangents = {key: random_like(x, generator) for key, x in expected.items()}
        expected = replay.results(replay.eager)
    try:
        actual = replay.results(compiled)
    except Exception as error:
        if cause_of(error):
            raise
        return Judgement([exception_fault(error, "backward")])
    return compare(expected, {key: placed_like(actual[key], x) for key, x in expected.items()})


def placed_like(gradient: Any, expected: Any) -> Any:
    """The same gradient can be spread over ranks in several ways, and zeros may be left out."""
    if gradient is None:
        return torch.zeros_like(expected)
    if getattr(gradient, "placements", None) != getattr(expected, "placements", None):
        return gradient.redistribute(placements=expected.placements)
    return gradient
