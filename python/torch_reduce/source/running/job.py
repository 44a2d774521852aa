"""What the process of a run is asked to do. It answers with events in its notes."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

from ...common.isolation import Policy

SCRIPT = "repro.py"


class Mode(str, enum.Enum):
    PLAIN = "plain"  # With compilation off.
    RECORDED = "recorded"  # The same, with probes.
    WATCHED = "watched"  # With the graph check.
    RERUN = "rerun"  # For the program check, under the job's conditions.
    AS_IT_IS = "as it is"
    GATHER = "gather"  # Makes one file of the user's command.
    INLINE = "inline"  # Copies a library's code into the program.


@dataclass
class Job:
    mode: Mode
    text: str = ""
    # An uncompiled run's observations, to compare with.
    expected: str = ""
    # Whether the run goes on after the first difference.
    goes_on: bool = False
    in_new_interpreter: bool = False
    hides_gpus: bool = False
    command: dict[str, Any] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)
    # Further fields of the watch's request.
    watch: dict[str, Any] = field(default_factory=dict)

    @property
    def compiles(self) -> bool:
        is_compiled = self.mode in (Mode.WATCHED, Mode.RERUN, Mode.AS_IT_IS)
        return bool(self.conditions.get("compiles", is_compiled))


@dataclass
class Setting:
    """The same for all jobs of a reduction."""

    folder: str  # Where the user ran the command.
    cache: str
    shared: str  # A scratch folder of all workers.
    setup: str
    seed: int
    rtol: float | None
    atol: float | None
    seconds: float
    plain_seconds: float
    memory: int
    isolation: Policy | None = None
    variables: dict[str, str] = field(default_factory=dict)  # For the program to read.
    keeps_spares: bool = False  # Processes for the next runs, with a CUDA context each.
