"""What the reducer is told of a generated program. oracles/inspection.h has the meanings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypedDict


@dataclass
class Launch:
    kernel: str
    code: str
    ops: list[str]
    lines: list[str]


@dataclass
class Switch:
    decision: str
    entry: str
    statement: str
    is_arithmetic: bool


@dataclass
class OtherConfig:
    config: str
    script: str


@dataclass
class Inspection:
    launches: list[Launch] = field(default_factory=list)
    suspects: list[int] = field(default_factory=list)
    buffer: str = ""
    op: str = ""
    graph_is_right: bool | None = None
    wrong_pass: str = ""
    overwritten: str = ""
    overwriter: int | None = None
    script: str = ""
    config: str = ""
    other_configs: list[OtherConfig] = field(default_factory=list)
    is_in_place: bool = False
    code: str = ""
    diff: str = ""
    switches: list[Switch] = field(default_factory=list)
    is_gpu: bool = False


class ScriptRequest(TypedDict):
    task: str
    text: str
    file: str
    flags: str
    triton: Literal[
        "usual", "ptx", "ptxas_O0", "no_llvm_optimiser", "interpreter", "memcheck", "racecheck"
    ]
