"""A difference that nothing explains. It is the reducer's `Symptom`, and needs no PyTorch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from ..common.errors import Raised

Kind = Literal[
    "crash",
    "hang",
    "exception",
    "nondeterministic",
    "metadata",
    "mutation",
    "value",
    "gradient",
    "state",
]

UsersTolerance = tuple[float, float]  # Their own `rtol` and `atol`.


def users_tolerance(rtol: float | None, atol: float | None) -> UsersTolerance | None:
    return None if rtol is None and atol is None else (rtol or 0, atol or 0)


@dataclass
class Fault:
    kind: Kind
    aspect: str  # What is wrong within the kind, such as "strides". Often empty.
    message: str
    subject: str = ""  # What differs, such as `result[0]`.
    difference: dict[str, Any] | None = None
    is_rounding: bool = False
    origin: dict[str, Any] = field(default_factory=dict)  # Fields of Place that it knows better.
    wrong_positions: list[int] = field(default_factory=list)
    runs: int = 1
    failing_runs: int = 1
    raised: Raised | None = None


def in_short(value: object) -> str:
    """With its last character, which may close a quotation."""
    text = str(value)
    return text if len(text) <= 200 else f"{text[:196]}...{text[-1]}"
