"""What sets a function's earlier calls apart, without their data: the steps of a capture."""

from __future__ import annotations

import dataclasses
import weakref
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from ..capture.recorder import tensors_in
from .state import State, spelled
from .tensors import is_dense

# Of the calls that differ from their neighbours, the first and the latest few are kept.
FIRST_KINDS, LATEST_KINDS = 4, 8
MOST_TIMES = 1000
MARKS = ("_dynamo_dynamic_indices", "_dynamo_weak_dynamic_indices")
Json = dict[str, Any]


@dataclass(frozen=True)
class Earlier:
    call: int
    shapes: dict[str, tuple[int, ...]]  # Of the tensors that were new in it, by their paths.
    requires_grad: bool = False
    times: int = 1


@dataclass
class Past:
    """As a call begins. Tensors go by their ids."""

    call: int
    earlier: tuple[Earlier, ...]
    new: dict[int, str]  # With their paths.
    changed: set[int]
    fed: dict[int, int]  # With their places in the last result.
    made: set[int]
    holds_result: bool

    def size_changes(self, state: State, step: Earlier) -> dict[int, int]:
        pairs = [
            (state.tensors[key].tensor, step.shapes.get(path)) for key, path in self.new.items()
        ]
        return {
            last: earlier
            for tensor, shape in pairs
            if shape is not None and len(shape) == tensor.dim()
            for last, earlier in zip(tensor.shape, shape)
            if last != earlier and min(last, earlier) > 0
        }

    def varying_sizes(self, state: State) -> set[int]:
        return {size for step in self.earlier for size in self.size_changes(state, step)}

    def as_steps(
        self, state: State, values: dict[int, int], outputs: list[int], *, gradients: bool
    ) -> list[Json]:
        """The likeliest first. `values` names the real tensors that a capture has as inputs."""

        def among(keys: Any) -> list[int]:
            return [value for key, value in values.items() if key in keys]

        lasting = state.tensors.keys() - self.new.keys()
        has_gradients = any(kept.grad is not None for kept in state.tensors.values())
        trains = gradients or has_gradients
        # An update through `.data` leaves no trace.
        trained = {key for key in lasting if isinstance(state.tensors[key].tensor, nn.Parameter)}
        earlier = [
            {
                "call": step.call,
                "times": step.times,
                "sizes": list(self.size_changes(state, step).items()),
                "runs_backward": step.requires_grad and trains,
                "is_kept": False,
            }
            for step in self.earlier
        ]
        steps = {
            "last_call": self.call,
            "earlier": earlier,
            "lasting": among(lasting),
            "changed": among(self.changed | (trained if trains else set())),
            "fed": [
                (values[key], outputs[min(place, len(outputs) - 1)])
                for key, place in self.fed.items()
                if key in values and outputs
            ],
            "made": among(self.made),
            "accumulates": gradients and has_gradients,
            "has_marks": any(hasattr(k.tensor, m) for k in state.tensors.values() for m in MARKS),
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
        self.tensors: dict[int, tuple[weakref.ref[Tensor], int]] = {}  # With their versions.
        self.results: list[weakref.ref[Tensor]] = []
        self.made: set[int] = set()

    def held_results(self) -> list[Tensor]:
        return [result for reference in self.results if (result := reference()) is not None]

    def begin(self, call: int, state: State) -> Past:
        past = Past(call, tuple(self.earlier), {}, set(), {}, set(), bool(self.held_results()))
        places = {id(reference()): place for place, reference in enumerate(self.results)}
        for key, kept in state.tensors.items():
            reference, version = self.tensors.get(key, (None, 0))
            if reference is not None and reference() is kept.tensor:
                past.changed |= {key} if version != kept.version else set()
                past.made |= {key} & self.made
            elif is_dense(kept.tensor):
                past.new[key] = path = spelled(kept.path)
                if key in places and path in self.earlier[0].shapes:
                    past.fed[key] = places[key]
                elif key in ALL_RESULTS:
                    past.made.add(key)
        self.made = past.made
        return past

    def end(self, past: Past, state: State, result: Any) -> None:
        results = tensors_in(result)
        self.results = list(map(weakref.ref, results))
        ALL_RESULTS.update({id(tensor): tensor for tensor in results})
        self.tensors = {
            key: (weakref.ref(kept.tensor), kept.present_version())
            for key, kept in state.tensors.items()
        }
        shapes = {path: tuple(state.tensors[key].tensor.shape) for key, path in past.new.items()}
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
