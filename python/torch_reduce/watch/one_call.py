"""The trial of a call that no program makes, so that both sides run on twins."""

from __future__ import annotations

from typing import Any

import torch
import torch._inductor.config
from torch import Tensor

from .call import Call
from .graphs import Mode
from .journal import Fault, Place
from .rehearsals import Switch
from .sites import Site
from .trial import Trial, exception_fault


@torch._inductor.config.patch(fallback_random=True)  # type: ignore[untyped-decorator]
def fault_in_one_call(site: Site, args: tuple[Any, ...], *, gradients: bool) -> Fault | None:
    """Raises CannotCompare."""
    trial = Trial(Call(site, args, {}), Place(), Switch(), None)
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
        key: torch.randn(value.shape, generator=generator, device="cpu").to(value.detach())
        for key, value in effects.items()
        if isinstance(value, Tensor) and value.grad_fn is not None
    }
    if not rehearsals.cotangents:
        return None
    compiled, found = rehearsals.rehearse(Mode.REAL)
    if compiled.error is not None:
        return exception_fault(compiled.error, "backward")
    return trial.backward(rehearsals.cotangents, found, set(), wants_figures=False).fault
