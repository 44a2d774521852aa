"""Reads what the processes of one rerun have left in its folder. watch/tracer.py writes that."""

from __future__ import annotations

import collections
import enum
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Flag(str, enum.Enum):
    ASKED = "asked"  # The program has asked whether it is being compiled.
    STAND_IN = "stand-in"  # Some graph had another backend than its own.
    OWN_ROUNDING = "own rounding"  # Some graph ran other kernels than eager's.


class Stage(str, enum.Enum):
    ENTERING, LEAVING, BACKWARD, OTHER = "entering", "leaving", "backward", "other"


@dataclass
class Record:
    """The values at one point of the program."""

    stage: Stage
    place: dict[str, Any]
    lines: list[int]  # Those of the place's file that were running.
    rows: list[list[Any]]
    tensors: Path
    fault: dict[str, Any] | None = None  # What was raised there.
    is_refusal: bool = False  # That was Dynamo's refusal of some Python.
    streams: str = ""  # A digest of PyTorch's random streams.
    name: str = ""  # Within its process.
    before: Sequence[list[Any]] = ()  # What a call's tensors held, to judge its updates by.

    def is_like(self, other: Record) -> bool:
        def content(record: Record) -> list[Any]:
            return [
                [*row[:3], {**row[3], "offset": 0}] if isinstance(row[3], dict) else row
                for row in record.rows
            ]

        return content(self) == content(other)


def lines_of(file: Path) -> list[dict[str, Any]]:
    # A process that was ended may leave half a line.
    return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]]


def text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""


class Trace:
    def __init__(self, folder: Path, log: Path, *, ends_well: bool) -> None:
        self.ends_well = ends_well
        self.flags = {flag for flag in Flag if (folder / f"{flag.value}.flag").exists()}
        self.log = text_of(log)
        self.printed = "\n".join(map(text_of, sorted(folder.glob("*.printed"))))
        self.files: dict[str, str] = {}  # The texts that it has written.
        processes = [(lines, file) for file in folder.glob("*.trace") if (lines := lines_of(file))]
        # Which process is which, in an order that other reruns have too.
        processes.sort(key=lambda pair: (pair[0][0]["words"], pair[0][0]["time"]))
        labels: collections.Counter[str] = collections.Counter()
        entries = []
        for (opening, *lines), file in processes:
            labels[opening["label"]] += 1
            process = f"{opening['label']} {labels[opening['label']]}"
            self.files.update({each["file"]: each["text"] for each in lines if "text" in each})
            for each in (line for line in lines if "rows" in line):
                name = f"{process if each['is_in_order'] else ''}|{each['name']}"
                fields = {
                    k: each[k]
                    for k in (
                        "place",
                        "lines",
                        "rows",
                        "fault",
                        "is_refusal",
                        "streams",
                        "name",
                        "before",
                    )
                }
                record = Record(
                    Stage(each["stage"]), tensors=file.with_suffix(".tensors"), **fields
                )
                entries.append((each["time"], name, record))
        self.records: dict[str, Record] = {}
        for _, name, record in sorted(entries, key=lambda entry: entry[0]):
            self.records.setdefault(name, record)

    def calls(self) -> collections.Counter[str]:
        """By function."""
        entering = (each for each in self.records.values() if each.stage is Stage.ENTERING)
        return collections.Counter(record.place["function"] for record in entering)

    def draws_otherwise(self, other: Trace) -> bool:
        """Whether a call that began alike has left the random streams in another state."""
        for name, record in self.records.items():
            if record.streams != other.records.get(name, record).streams:
                return record.stage is Stage.LEAVING
        return False

    def refusals(self) -> dict[str, str]:
        refused = (each for each in self.records.values() if each.is_refusal and each.fault)
        return {each.name: each.fault["raised"]["text"] for each in refused if each.fault}
