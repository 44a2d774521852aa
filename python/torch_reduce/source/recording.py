"""What one uncompiled run shows. Nodes are named by their place in `syntax.walk`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Seen(NamedTuple):
    kind: str  # "tensor", "constant", "module", "callable", "container" or "object".
    literal: str  # Makes a value like it; empty if nothing short does.
    identity: int = 0  # The same wherever one tensor is seen.


class Part(NamedTuple):
    """A call of a module or a function that could be compiled by itself."""

    callee: str
    arguments: list[str]
    keywords: dict[str, str]
    imports: list[str]
    has_gradients: bool


@dataclass
class Recording:
    ran: set[int] = field(default_factory=set)
    values: dict[int, list[Seen]] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {"ran": sorted(self.ran), "values": list(self.values.items()), "parts": self.parts}

    @staticmethod
    def from_json(json: dict[str, Any]) -> Recording:
        values = {index: [Seen(*each) for each in seen] for index, seen in json["values"]}
        return Recording(set(json["ran"]), values, [Part(*each) for each in json["parts"]])
