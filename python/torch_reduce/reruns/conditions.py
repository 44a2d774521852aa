"""How a rerun differs from the program as it is written."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field


class Backend(str, enum.Enum):
    OWN = "own"
    EXACT = "exact"  # The program's own stages without its kernels: `aot_eager` or `eager`.
    EAGER = "eager"


@dataclass
class Conditions:
    compiles: bool = True  # False runs the plain Python in place of each compiled call.
    backend: Backend = Backend.OWN
    aligns_random: bool = False  # Inductor draws what eager code draws.
    reseeds: bool = False  # PyTorch's random streams start anew after each call.
    # The rest is for uncompiled runs.
    says_compiling: bool = False  # What `is_compiling()` answers where code would be compiled.
    is_disturbed: bool = False  # Clocks and meters read otherwise, as they do with a compiler.
    jitter: int | None = None  # The number of its sample of rounding errors.
    retraces: bool = False  # Calls of a TorchScript trace are compared with its Python code.
    # The calls that Dynamo refuses, by their records, with its messages. They raise here too.
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def runs_own_compilers(self) -> bool:
        """AOTInductor and TorchScript, which no other backend can stand in for."""
        return self.compiles and self.backend == Backend.OWN
