"""What a call saves for its backward, which is most of the memory of many training runs."""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

import torch

from ..common.memory import RESIDENT, bytes_in_use

LEAST_BYTES_TO_DROP = 1 << 30


def memory_in_use() -> int:
    on_host = bytes_in_use(RESIDENT)
    return on_host + (torch.cuda.memory_allocated() if torch.cuda.is_initialized() else 0)


class Activations:
    """The real call holds its own while its forward is judged, so the reruns keep none."""

    def __init__(self) -> None:
        self.are_large = False
        self.are_needed = False  # The call differentiates something itself.

    def note_growth(self, before: int) -> None:
        self.are_large |= memory_in_use() - before >= LEAST_BYTES_TO_DROP

    @property
    def can_be_dropped(self) -> bool:
        # A rank that had to run a call again would leave the others' collectives behind.
        has_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
        return self.are_large and not self.are_needed and not has_ranks

    def dropped(self) -> Any:
        if not self.can_be_dropped:
            return contextlib.nullcontext()
        return torch.autograd.graph.saved_tensors_hooks(lambda _: None, self.miss)

    def miss(self, _packed: object) -> NoReturn:
        self.are_needed = True
        raise RuntimeError("a saved tensor was dropped")
