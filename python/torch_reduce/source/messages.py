"""The answers about source. oracles/source_messages.h is the reducer's side."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from ..judging.fault import Fault
from .compiling import observations
from .imports import libraries_of
from .scopes import Scopes
from .size import Size, size_of


@dataclass
class Source:
    text: str
    size: Size
    libraries: list[str]
    is_marked: bool
    checks_itself: bool = False

    @staticmethod
    def of(text: str) -> Source:
        scopes = Scopes(ast.parse(text))
        size = size_of(text, scopes)
        return Source(text, size, libraries_of(scopes), bool(observations(scopes.tree)))


@dataclass
class Death:
    status: int
    signal: int
    timed_out: bool


@dataclass
class RunResult:
    verdict: Literal["match", "mismatch", "invalid", "tool failure"]
    message: str = ""
    refusals: list[str] = field(default_factory=list)
    fault: Fault | None = None
    death: Death | None = None
    lines: list[int] = field(default_factory=list)
    is_check: bool = False
    plain_seconds: float | None = None
    memory: int = 0


@dataclass
class Variation:
    factor: str
    subject: str
    present: str
    change: str
    source: Source
    size: int | None = None


@dataclass
class Gathered:
    sources: list[Source]
    lines: int


@dataclass
class Exposure:
    private_parts: list[str]
    variables: list[str]
    has_tensor_values: bool
    reads_folder: bool = False


class TestCase(TypedDict):
    change: str
    text: str
