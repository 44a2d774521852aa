"""Reads what watch/profile.py has told of a run."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from ..watch.event_log import PlaceFields


class Op(NamedTuple):
    """A call in one of Dynamo's graphs."""

    name: str
    file: str  # The innermost line of the user's.
    line: int
    library: str = ""  # The module and name of the library's class whose forward makes it.
    kind: str = ""


class Measures(TypedDict):
    place: PlaceFields | None
    ops: int | None
    ops_of_last_graph: int
    stops_compiling: bool
    compiled: float | None
    eager: float | None


class Profile:
    def __init__(self, events: Path) -> None:
        lines = events.read_bytes().split(b"\n")[:-1]  # A run that was ended may leave half a line.
        self.events: list[dict[str, Any]] = [json.loads(line) for line in lines]

    def all(self, event: str) -> list[dict[str, Any]]:
        return [each for each in self.events if each["event"] == event]

    def applied(self, kind: str) -> list[str]:
        """Inductor's passes, decompositions or lowerings."""
        return [each["name"] for each in self.all("applied") if each["kind"] == kind]

    @property
    def ops(self) -> list[Op]:
        return [Op(*op) for graph in self.all("graph") for op in graph["ops"]]

    @property
    def dtypes(self) -> set[str]:
        return {dtype for graph in self.all("graph") for dtype in graph["dtypes"]}

    @property
    def is_dynamic(self) -> bool:
        return any(graph["is_dynamic"] for graph in self.all("graph"))

    @property
    def is_contiguous(self) -> bool:
        """Whether every tensor is known to be."""
        graphs = self.all("graph")
        return bool(graphs) and all(g["is_contiguous"] and not g["is_dynamic"] for g in graphs)

    def measures(self) -> Measures:
        """Of the call that was timed. One that raised or died has the ops of its last graph."""
        reached, timed = self.all("reached"), (self.all("timed") or [{}])[0]
        ops = [each["ops"] for each in reached if each["ops"] is not None]
        last = [graph["count"] for graph in self.all("graph")[-1:]]
        return {
            "place": reached[0]["place"] if reached else None,
            "ops": max(ops) if ops else None,
            "ops_of_last_graph": sum(last),
            "stops_compiling": bool(self.all("no graph")),
            "compiled": timed.get("compiled"),
            "eager": timed.get("eager"),
        }
