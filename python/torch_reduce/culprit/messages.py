"""What the reducer is told of a generated program. oracles/inspection.h has the meanings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypedDict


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
    code: str = ""
    diff: str = ""
    switches: list[Switch] = field(default_factory=list)
    is_gpu: bool = False


class ScriptRequest(TypedDict):
    task: str
    text: str
    file: str
    flags: str
