"""The verdict on one call: on its forward at once, and on its backward when that has run."""

from __future__ import annotations

import math
import threading
import weakref
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.exc import TorchDynamoException, Unsupported

from ..common.errors import describe, first_line
from ..judging.comparison import NO_ERRORS
from ..judging.tolerance import wide
from .ambient import same_streams
from .call import Call, Run
from .differences import HALF_PRECISION, Differences, Judgement, KnownNoise, Variant
from .effects import Changes, Effects, Key
from .graphs import Graph, Mode
from .journal import Fault, Place
from .overwrites import HeldResults, Overwritten
from .places import origin_of_error
from .rehearsals import Rehearsals, Switch
from .slopes import contradiction
from .state import CannotCompare
from .tensors import parts_of

OTHER_STREAM = "compiled code draws from another random stream, by design; "


class PlainRaises(CannotCompare):
    """Either the plain code does, or only a run on twins."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"run again, it raises {type(error).__name__}: {first_line(error)}")
        self.type = type(error).__name__


def exception_fault(error: BaseException, stage: str) -> Fault:
    parts = describe(error, stage)
    message = f"{parts['type']}: {parts['message']}"
    signature = " ".join(parts[name] for name in ("stage", "type", "place"))
    return Fault("exception", signature, message, origin=origin_of_error(error))


def is_finite(value: object) -> bool:
    parts = parts_of(value).values() if isinstance(value, Tensor) else ()
    return all(math.isfinite(wide(part).abs().sum()) for part in parts)


class Trial:
    def __init__(
        self, call: Call, place: Place, switch: Switch, tolerance: tuple[float, float] | None
    ) -> None:
        self.call, self.place, self.tolerance = call, place, tolerance
        self.rehearsals = Rehearsals(call, switch)
        self.graphs: list[Graph] = []
        self.is_aligned = False  # A run that draws as plain code does stands for the real one.
        self.sampled = Variant.JITTERED
        with torch._C.DisableTorchFunction():
            self.held = HeldResults(call.site.history.timeline.held_results(), call.state)
        self.overwritten: Overwritten | None = None

    def differences(self, expected: Effects, actual: Effects) -> Differences:
        known = KnownNoise(self.call.site.history.noise, frozenset(map(weakref.ref, self.graphs)))
        with torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
            return Differences(expected, actual, known, self.tolerance)

    def judge(self, differences: Differences, *, wants_figures: bool) -> Judgement:
        judgement = differences.judge(
            self.rehearsals, wants_figures=wants_figures, sampled=self.sampled
        )
        if judgement.noise and self.call.ambient.autocast:
            judgement.noise["message"] = HALF_PRECISION
        return judgement

    def forward(self, real: Run, *, wants_figures: bool) -> tuple[Judgement, Effects]:
        """With the real run's effects. Raises CannotCompare."""
        rehearsals, site = self.rehearsals, self.call.site
        plain = rehearsals.first()
        self.look_for_overwriting(real, plain)
        if real.error is not None and plain.error is None:
            return Judgement(exception_fault(real.error, "run")), {}
        if plain.error is not None:
            if not isinstance(real.error, (type(plain.error), Unsupported)):
                raise PlainRaises(plain.error)
            if isinstance(real.error, TorchDynamoException):  # It came before anything had run.
                return Judgement(), {}
        with torch._C.DisableTorchFunction():
            rehearsals.changes = Changes(self.call.state, real, plain)
        if self.call.state.parallel and rehearsals.changes.regraded:
            raise CannotCompare("it averages gradients over ranks")
        expected, actual = rehearsals.effects_of(plain), rehearsals.effects_of(real)
        differences = self.differences(expected, actual)
        assert real.streams is not None and plain.streams is not None
        draws = rehearsals.draws or not same_streams(
            self.call.ambient.streams.torch, real.streams.torch
        )
        if draws and not site.history.draws_alike:
            # Results can agree where the draws do not, as behind a gate that is nearly shut.
            may_differ = any(graph.is_inductors and graph.draws for graph in self.graphs)
            may_differ |= not same_streams(real.streams.torch, plain.streams.torch)
            site.history.draws_alike = not rehearsals.together(
                may_differ or not differences.are_plainly_noise
            )
            if not site.history.draws_alike:
                return self.with_streams_aligned(expected, actual, real, plain), actual
        judgement = self.judge(differences, wants_figures=wants_figures)
        if judgement.fault is not None and self.is_other_threads_doing(judgement.fault, expected):
            raise CannotCompare("another thread changed its state meanwhile")
        return judgement, actual

    def look_for_overwriting(self, real: Run, plain: Run) -> None:
        """CUDA graphs do that by design, and raise if the program then reads the old result."""
        held, self.held = self.held, HeldResults([], self.call.state)
        if plain.error is None and not any(graph.uses_cuda_graphs for graph in self.graphs):
            with torch._C.DisableTorchFunction():
                result = held.overwritten(real.result, plain.result)
            self.overwritten = None if result is None else Overwritten(result)

    def is_other_threads_doing(self, fault: Fault, expected: Effects) -> bool:
        """On twins, which no other thread can reach, the compiled code is then right."""
        has_company = len(self.call.site.history.threads) > 1 or (
            threading.active_count() > 1 and fault.kind in ("mutation", "state")
        )
        if not has_company or self.rehearsals.groups or not self.graphs:
            return False
        again = self.rehearsals.effects(Mode.AGAIN)
        if not again or self.rehearsals.graphs != self.graphs:
            return False
        return self.judge(self.differences(expected, again), wants_figures=False).fault is None

    def with_streams_aligned(
        self, expected: Effects, actual: Effects, real: Run, plain: Run
    ) -> Judgement:
        rehearsals = self.rehearsals
        assert real.streams is not None and plain.streams is not None
        aligned = {}
        # Dynamo turns NumPy's draws into PyTorch's, which nothing aligns.
        if self.graphs and real.streams.numpy == plain.streams.numpy:
            aligned = rehearsals.effects(Mode.ALIGNED)
        self.is_aligned = not rehearsals.together(not aligned or rehearsals.graphs != self.graphs)
        if not self.is_aligned:
            self.sampled = Variant.OTHER_DRAWS
        differences = self.differences(expected, aligned if self.is_aligned else actual)
        judgement = self.judge(differences, wants_figures=False)
        for key in expected if judgement.fault is None and self.is_aligned else ():
            if (
                not is_finite(actual.get(key))
                and is_finite(expected[key])
                and is_finite(aligned.get(key))
            ):
                return Judgement(Fault("value", "", f"{key.name} is not finite", key.name))
        how = "with the streams aligned, the results agree"
        how = how if self.is_aligned else "the results differ no more than eager's do between seeds"
        errors = judgement.noise.get("errors", NO_ERRORS)
        judgement.noise = {"message": OTHER_STREAM + how, "errors": errors}
        judgement.is_loud &= self.is_aligned
        return judgement

    def backward(
        self,
        cotangents: dict[Key, Tensor],
        gradients: Effects,
        ignored: set[Key],
        *,
        wants_figures: bool,
    ) -> Judgement:
        """Raises CannotCompare."""
        rehearsals = self.rehearsals
        # A loss scaler lets gradients overflow, and then drops the step.
        if rehearsals.together(not cotangents or not all(map(is_finite, cotangents.values()))):
            raise CannotCompare("")
        rehearsals.cotangents = cotangents
        plain, expected = rehearsals.rehearse(Mode.PLAIN)
        if plain.error is not None:
            raise CannotCompare(f"its plain backward raises: {first_line(plain.error)}")
        expected = {key: value for key, value in expected.items() if key not in ignored}
        real = {key: gradients.get(key, torch.zeros_like(value)) for key, value in expected.items()}
        actual = real
        if self.is_aligned:
            aligned = rehearsals.effects(Mode.ALIGNED)
            actual = {key: aligned.get(key, real[key]) for key in real}
        judgement = self.judge(self.differences(expected, actual), wants_figures=wants_figures)
        reruns_safely = not any(graph.uses_cuda_graphs for graph in self.graphs)
        graphs: Any = f"slope {list(map(id, self.graphs))}"
        if (
            self.is_aligned
            and reruns_safely
            and rehearsals.together(self.call.site.history.is_news(graphs))
        ):
            judgement.fault = judgement.fault or contradiction(rehearsals, real, expected)
        return judgement
