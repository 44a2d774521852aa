"""Runs a candidate once under Inductor, and says which launch is to blame."""

from __future__ import annotations

import dataclasses
import difflib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import torch

from ..internals.config_entries import ARITHMETIC, DECISIONS, config_of, entries_for, is_news
from ..internals.lowered import Lowered, seeing_programs
from .blame import Blame
from .messages import Inspection, Launch, OtherConfig, Switch
from .recording import Launched, Recording
from .reference import Reference
from .script import DATA, kernel_script, overruns

FILE = "inspection.json"
# Each launch may be the one that crashes, so its script is written before it.
MOST_BYTES_BEFORE_EACH = 16 << 20
MOST_OTHER_CONFIGS = 2


def switches_for(device: str) -> Iterator[Switch]:
    values = entries_for(device.partition(":")[0])
    for entry, decision in DECISIONS.items():
        if entry in values and is_news(entry, values[entry]):
            config, name = config_of(entry)
            line = f"{config.__name__}.{name}"
            yield Switch(decision, line, f"{line} = {values[entry]!r}", entry in ARITHMETIC)


def described(recording: Recording, number: int) -> Launch:
    launch: Launched = recording.launches[number]
    written = [
        name
        for name, view in launch.holders.items()
        if any(version.writer == number for version in recording.versions[view.storage])
    ]
    names = [*(written or launch.holders), *launch.statement.defines]
    ops, lines = recording.lowered.origins_of(names)
    code = recording.generated.definition_of(launch.statement.kernel) + launch.statement.text
    return Launch(launch.statement.kernel, code + "\n", ops, lines)


class Inspector:
    def __init__(self, folder: Path, device: str, seed: int) -> None:
        self.folder, self.device, self.seed = folder, device, seed
        self.recordings: list[Recording] = []
        self.overrun: int | None = None  # The first launch that writes past a buffer, among all.

    def inspect(self, run: Callable[[], Any], other_code: str) -> None:
        """Leaves the answer in a file, since a launch may end the process."""
        with seeing_programs(self.record):
            run()
        found = self.overview()
        first = 0
        for recording in self.recordings:
            if self.blame(recording, found, first):
                break
            first += len(recording.launches)
        if not found.suspects and self.overrun is not None:
            found.suspects = [self.overrun]
        sides = other_code.splitlines(keepends=True), found.code.splitlines(keepends=True)
        found.diff = "".join(difflib.unified_diff(*sides, "wrong", "right")) if other_code else ""
        self.write(found)

    def record(self, lowered: Lowered, call: Any, args: list[Any]) -> Any:
        self.recordings.append(Recording(lowered, self.on_launch))
        return self.recordings[-1].run(call, args)

    def overview(self) -> Inspection:
        launches = [described(x, i) for x in self.recordings for i in range(len(x.launches))]
        return Inspection(
            launches,
            code="".join(dict.fromkeys(launch.code for launch in launches)),
            switches=list(switches_for(self.device)),
            is_gpu=self.device != "cpu",
        )

    def on_launch(self, recording: Recording, begins: bool) -> None:
        if self.overrun is not None:  # The file keeps its name, wherever the damage shows.
            return
        if not begins:
            if self.device != "cpu":  # Only then does an illegal access show.
                torch.cuda.synchronize(self.device)
            for name in (FILE, DATA):
                (self.folder / name).unlink(missing_ok=True)
            return
        last = len(recording.launches) - 1
        found = Inspection([described(recording, last)], [0], is_gpu=self.device != "cpu")
        found.switches, found.code = list(switches_for(self.device)), found.launches[0].code
        inputs = recording.launches[last].before.values()
        is_small = sum(each[-1].memory.numel() for each in inputs) <= MOST_BYTES_BEFORE_EACH
        if is_small:
            found.script = kernel_script(recording, [last], self.folder)
        self.write(found)
        # A damaged heap ends the process in some later `free`, which names no kernel.
        if is_small and "cpp_pybinding" in found.code and overruns(recording, last):
            self.overrun = sum(len(each.launches) for each in self.recordings) - 1

    def write(self, found: Inspection) -> None:
        (self.folder / FILE).write_text(json.dumps(dataclasses.asdict(found)))

    def blame(self, recording: Recording, found: Inspection, first: int) -> bool:
        """`first` is the number of the recording's first launch among all."""
        reference = Reference(recording, self.seed)
        blame = Blame(recording, reference)
        wrong = blame.first_wrong()
        if wrong is None or (last := wrong.version.writer) is None:
            return False
        suspects = blame.suspects(last)
        found.buffer, found.op = wrong.name, recording.lowered.op_of(wrong.source)
        found.graph_is_right = reference.is_right_after_passes(wrong)
        found.wrong_pass = reference.wrong_pass() if found.graph_is_right is False else ""
        if found.graph_is_right is not False and (earlier := blame.overwritten(wrong, last)):
            suspects = [last]
            found.overwritten, found.overwriter = earlier[0], first + (earlier[1].writer or 0)
        else:
            fault = reference.fault_in([wrong], [wrong.value])
            expected = reference.expected[reference.source_of(wrong)]
            check = wrong, expected, (fault and fault.difference) or {}
            found.script = kernel_script(recording, suspects, self.folder, check)
            found.is_in_place = any(map(recording.is_in_place, suspects))
            launch = recording.launches[last]
            found.config = launch.config
            others = [x for x in recording.configs[launch.statement.kernel] if x != launch.config]
            found.other_configs = [
                OtherConfig(x, kernel_script(recording, suspects, self.folder, check, x))
                for x in others[:MOST_OTHER_CONFIGS]
                if launch.config
            ]
        found.suspects = [first + number for number in suspects]
        return True
