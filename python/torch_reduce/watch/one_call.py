"""The trial of a call that no program makes, so that both sides run on twins."""

from __future__ import annotations

import torch
import torch._inductor.config
from torch import Tensor

from ..judging.floats import floats_of
from .call import Call
from .graphs import Mode
from .journal import Fault, Place
from .rehearsals import Switch
from .tensors import is_dense
from .trial import Trial, exception_fault


def random_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """A subclass that wraps floats takes a gradient of its own type."""
    if is_dense(tensor) or not floats_of(tensor):
        return torch.randn(tensor.shape, generator=generator, device="cpu").to(tensor)
    copy = tensor.clone()
    for floats in floats_of(copy):
        floats.copy_(random_like(floats, generator))
    return copy


@torch._inductor.config.patch(fallback_random=True)  # type: ignore[untyped-decorator]
def fault_in_one_call(
    call: Call, tolerance: tuple[float, float] | None, *, gradients: bool
) -> Fault | None:
    """Raises CannotCompare."""
    call.site.history.noise.clear()  # Nothing tells whether an earlier check ran the same graphs.
    trial = Trial(call, Place(), Switch(), tolerance)
    rehearsals = trial.rehearsals
    for memory in trial.call.state.memories.values():
        memory.unpark()
        memory.is_written = True
    compiled, _ = rehearsals.rehearse(Mode.REAL)
    judgement, effects = trial.forward(compiled, wants_figures=False)
    if judgement.fault is not None or not gradients:
        return judgement.fault
    generator = torch.Generator().manual_seed(0)
    rehearsals.cotangents = {
        key: random_like(value.detach(), generator)
        for key, value in effects.items()
        if isinstance(value, Tensor) and value.grad_fn is not None
    }
    if not rehearsals.cotangents:
        return None
    compiled, found = rehearsals.rehearse(Mode.REAL)
    if compiled.error is not None:
        return exception_fault(compiled.error, "backward")
    return trial.backward(rehearsals.cotangents, found, set(), wants_figures=False).fault
