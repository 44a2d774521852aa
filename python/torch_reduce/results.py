"""What the library's functions give back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class Error(RuntimeError):
    """The input is bad, or nothing could be checked."""


class CompilerFault(RuntimeError):
    """The guard has found a fault, and was told to raise."""


@dataclass(frozen=True)
class Size:
    ops: int
    elements: int
    lines: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Progress:
    phase: str
    size: Size
    checks: int
    seconds: float
    calls: int = 0  # Of compiled code, compared so far while the user's program runs.


@dataclass(frozen=True)
class Condition:
    factor: str
    text: str


@dataclass(frozen=True)
class Cure:
    change: str
    lines: str  # Python to paste.
    proven_on: str  # "command", "model" or "reproducer".


@dataclass(frozen=True)
class Result:
    """The main fields of result.json, which `json` holds whole."""

    status: str
    verdict: str | None
    kind: str | None
    message: str
    before: Size
    after: Size
    checks: int
    seconds: float
    first_failing_stage: str | None
    conditions: list[Condition]
    reproducer: Path | None
    json: dict[str, Any] = field(repr=False)

    @property
    def found_fault(self) -> bool:
        return self.verdict == "mismatch"

    @property
    def ways_out(self) -> list[Cure]:
        """The best first."""
        ways = self.json.get("ways_out", [])
        return [Cure(way["change"], way["lines"], way["proven_on"]) for way in ways]

    @property
    def patch(self) -> Path | None:
        is_written = any(way["in_patch"] for way in self.json.get("ways_out", []))
        return (
            self.reproducer.with_name("workaround.patch")
            if self.reproducer and is_written
            else None
        )


def result_from(json: dict[str, Any], reproducer: str) -> Result:
    plain = ("status", "verdict", "message", "checks", "seconds", "first_failing_stage")
    return Result(
        **{name: json[name] for name in plain},
        kind=json["symptom"] and json["symptom"]["kind"],
        before=Size(**json["before"]),
        after=Size(**json["after"]),
        conditions=[Condition(entry["factor"], entry["text"]) for entry in json["conditions"]],
        reproducer=Path(reproducer) if reproducer else None,
        json=json,
    )
