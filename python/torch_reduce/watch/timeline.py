"""What sets a graph's earlier runs apart, without their data: the steps of a capture."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Callable

from torch import Tensor, nn

from ..capture.recorder import tensors_in
from ..judging.results import is_dense
from .snapshot import version_of

# Of the calls that differ from their neighbours, the first and the latest few are kept.
FIRST_KINDS, LATEST_KINDS = 4, 8
MOST_TIMES = 1000
MARKS = ("_dynamo_dynamic_indices", "_dynamo_weak_dynamic_indices")
Json = dict[str, Any]


def recogniser(tensor: Tensor) -> Callable[[Tensor], bool]:
    """For a later tensor with the same id. PyTorch cannot swap a parameter that has a weakref."""
    if isinstance(tensor, nn.Parameter):
        address = tensor._cdata
        return lambda other: bool(other._cdata == address)
    reference = weakref.ref(tensor)
    return lambda other: reference() is other


@dataclass(frozen=True)
class Earlier:
    call: int
    shapes: dict[str, tuple[int, ...]]  # Of the tensors that were new in it, by their names.
    requires_grad: bool = False
    times: int = 1


@dataclass
class Past:
    """As a run begins. Inputs go by their positions."""

    call: int
    earlier: tuple[Earlier, ...]
    holds_result: bool
    new: dict[int, tuple[str, tuple[int, ...]]] = field(default_factory=dict)  # Name and shape.
    lasting: set[int] = field(default_factory=set)
    parameters: set[int] = field(default_factory=set)
    changed: set[int] = field(default_factory=set)
    fed: dict[int, int] = field(default_factory=dict)  # With their places in the last result.
    made: set[int] = field(default_factory=set)
    has_gradients: bool = False
    has_marks: bool = False

    def size_changes(self, step: Earlier) -> dict[int, int]:
        pairs = [(shape, step.shapes.get(name)) for name, shape in self.new.values()]
        return {
            last: earlier
            for now, then in pairs
            if then is not None and len(then) == len(now)
            for last, earlier in zip(now, then)
            if last != earlier and min(last, earlier) > 0
        }

    def as_steps(
        self, values: dict[int, int], outputs: list[int], *, gradients: bool
    ) -> list[Json]:
        """The likeliest first. `values` names the inputs that a capture has."""

        def among(positions: set[int]) -> list[int]:
            return [value for position, value in values.items() if position in positions]

        trains = gradients or self.has_gradients
        # An update through `.data` leaves no trace.
        trained = self.lasting & self.parameters
        earlier = [
            {
                "call": step.call,
                "times": step.times,
                "sizes": list(self.size_changes(step).items()),
                "runs_backward": step.requires_grad and trains,
                "is_kept": False,
            }
            for step in self.earlier
        ]
        steps = {
            "last_call": self.call,
            "earlier": earlier,
            "lasting": among(self.lasting),
            "changed": among(self.changed | (trained if trains else set())),
            "fed": [
                (values[key], outputs[min(place, len(outputs) - 1)])
                for key, place in self.fed.items()
                if key in values and outputs
            ],
            "made": among(self.made),
            "accumulates": gradients and self.has_gradients,
            "has_marks": self.has_marks,
        }
        if not earlier:
            return [steps] if steps["made"] else []
        kept = {**earlier[-1], "is_kept": True, "runs_backward": False}
        with_kept = {**steps, "earlier": [*earlier[:-1], kept]}
        return [steps, with_kept] if self.holds_result else [steps]


# What any compiled function has returned, for as long as it lives.
ALL_RESULTS: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


class Timeline:
    def __init__(self) -> None:
        self.earlier: list[Earlier] = []
        self.tensors: dict[int, tuple[Callable[[Tensor], bool], int]] = {}  # With versions.
        self.results: list[weakref.ref[Tensor]] = []
        self.made: set[int] = set()

    def upcoming(self, call: int, tensors: Sequence[Tensor], names: Sequence[str]) -> Past:
        results = [reference() for reference in self.results]
        places = {id(result): place for place, result in enumerate(results) if result is not None}
        past = Past(call, tuple(self.earlier), bool(places))
        for position, (tensor, name) in enumerate(zip(tensors, names)):
            is_same, version = self.tensors.get(id(tensor), (None, 0))
            if is_same is not None and is_same(tensor):
                past.lasting.add(position)
                past.changed |= {position} if version != version_of(tensor) else set()
                past.made |= {position} if id(tensor) in self.made else set()
            elif is_dense(tensor):
                past.new[position] = name, tuple(tensor.shape)
                if id(tensor) in places and name in self.earlier[0].shapes:
                    past.fed[position] = places[id(tensor)]
                elif id(tensor) in ALL_RESULTS:
                    past.made.add(position)
            past.parameters |= {position} if isinstance(tensor, nn.Parameter) else set()
            past.has_gradients |= tensor.is_leaf and tensor.grad is not None
            past.has_marks |= not vars(tensor).keys().isdisjoint(MARKS)
        return past

    def add(self, past: Past, tensors: Sequence[Tensor], result: Any) -> None:
        """After the run."""
        results = [x for x in tensors_in(result) if not isinstance(x, nn.Parameter)]
        self.results = list(map(weakref.ref, results))
        ALL_RESULTS.update({id(tensor): tensor for tensor in results})
        self.tensors = {id(x): (recogniser(x), version_of(x)) for x in tensors}
        self.made = {id(tensors[position]) for position in past.made}
        shapes = dict(past.new.values())
        step = Earlier(past.call, shapes, any(tensor.requires_grad for tensor in results))
        last = self.earlier[-1] if self.earlier else None
        if (
            last
            and last.requires_grad == step.requires_grad
            and shapes.items() <= last.shapes.items()
        ):
            self.earlier[-1] = dataclasses.replace(last, times=min(last.times + 1, MOST_TIMES))
        else:
            self.earlier.append(step)
            del self.earlier[FIRST_KINDS:-LATEST_KINDS]
