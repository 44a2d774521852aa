"""The reducer's questions about workarounds. One worker takes all but `run`, and remembers."""

from __future__ import annotations

import itertools
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from ..source.messages import RunResult, Source
from ..source.oracle import failure_of, obstacle
from ..source.running.job import SCRIPT, Job, Mode
from ..source.service import Service
from ..watch.event_log import PlaceFields
from .candidates import Candidate, CandidateKind, Change
from .files import unified_diff
from .options import Offer, backend_candidate
from .order import candidates_for
from .profile import Measures, Op, Profile
from .programs import Program, op_name
from .remedies import Remedy, remedy_candidate


class Workaround(TypedDict):
    change: str
    lines: str
    kind: CandidateKind


@dataclass
class Listed:
    workaround: Workaround
    source: Source
    family: str
    is_group: bool
    group: int | None


@dataclass
class Applied:
    change: str
    lines: str
    served: dict[str, str] = field(default_factory=dict)
    root: str = ""
    file: str | None = None
    line: int | None = None
    op: str = ""
    source: Source | None = None


class WorkaroundService(Service):
    """It adds the questions of followups/workarounds/messages.h."""

    user: Program | None = None
    candidates: list[Candidate]

    def run(
        self,
        text: str,
        unpatched: str,
        events: str,
        timed: PlaceFields | None,
        tells_passes: bool,
        heeds_assertion: bool,
    ) -> RunResult:
        watch = {
            "timed": timed,
            "tells_passes": tells_passes,
            "profiles": True,
            "times": bool(events),
        }
        with self.oracle.runner.run(
            Job(Mode.WATCHED, text, watch=watch), self.oracle.libraries(text)
        ) as run:
            if events:
                script = json.dumps(str(run.script))
                told = "".join(json.dumps(event) + "\n" for event in run.events)
                Path(events).write_text(told.replace(script, json.dumps(SCRIPT)))
            is_check = run.first("ended").get("is_check", False)
            ignored = failure_of(run) if is_check and not heeds_assertion else None
            answer = obstacle(run) or failure_of(run)
            passes = answer.verdict == "match" or answer == ignored
            if passes and (skipped := run.first("skipped")):
                return RunResult("invalid", f"it is not compared, since {skipped['reason']}")
            # An edit that changes what the program computes shows against the text as it was.
            if passes and unpatched:
                answer = self.oracle.program_check(text, run, unpatched, None)
            if answer == ignored:
                return RunResult("match")
            answer.is_check = is_check
            return answer

    def measures(self, events: str) -> Measures:
        return Profile(Path(events)).measures()

    def adopt_command(
        self,
        events: str,
        place: PlaceFields,
        homes: list[str],
        suspects: list[tuple[str, str, int]],
    ) -> None:
        self.user = Program.of_user(Profile(Path(events)), place, homes)
        self.user.suspects = [Op(*each) for each in suspects]

    def adopt_model(self, events: str, text: str) -> None:
        self.user = Program.of_text(text, Profile(Path(events)))
        self.user.is_generated = True

    def list_candidates(
        self, text: str, events: str, stage: str, device: str, right_with: str, offers: list[Offer]
    ) -> list[Listed]:
        """A group comes before its members, which name it."""
        reproducer = Program.of_text(text, Profile(Path(events)))
        self.candidates = []
        listed: list[Listed] = []

        def add(candidate: Candidate, group: int | None) -> None:
            change = next(iter(candidate.changes(reproducer)), Change(""))
            edited = change.edited(reproducer, "A workaround.") if change.lines else {}
            for content in edited.values():
                self.candidates.append(candidate)
                workaround = Workaround(
                    change=change.summary, lines=change.lines, kind=candidate.kind
                )
                source = Source.of(content.decode())
                listed.append(
                    Listed(workaround, source, candidate.family, bool(candidate.members), group)
                )
                number = len(listed) - 1
                for member in candidate.members:
                    add(member, number)

        for candidate in [
            *map(backend_candidate, offers),
            *candidates_for(reproducer, self.user, stage, device, right_with),
        ]:
            add(candidate, None)
        return listed

    def adopt_remedies(self, remedies: list[Remedy]) -> None:
        self.candidates = list(map(remedy_candidate, remedies))

    def change(
        self, candidate: int, variant: int, reason: str, folder: str, into: str
    ) -> Applied | None:
        """None if the candidate has no such variant in the user's program."""
        assert self.user is not None
        program = self.user
        changes = (
            (each, each.edited(program, reason))
            for each in self.candidates[candidate].changes(program)
        )
        # Without a file of the user's, lines for the whole process can still be run first.
        usable = (pair for pair in changes if pair[1] or not pair[0].splices)
        change, edited = next(itertools.islice(usable, variant, None), (None, {}))
        if change is None:
            return None
        applied = Applied(change.summary, change.lines)
        if program.is_generated:
            applied.op = (
                op_name(change.spot.node) if change.spot and len(change.splices) == 1 else ""
            )
            applied.source = Source.of(next(iter(edited.values())).decode())
            return applied
        for number, (file, content) in enumerate(edited.items()):
            served = applied.served[file.path] = f"{into}/{number}.py"
            Path(served).write_bytes(content)
        if edited:
            # `patch` refuses a path that leads out of the folder where it runs.
            applied.root = os.path.commonpath([os.path.realpath(folder), *applied.served])
            Path(into, "patch").write_bytes(unified_diff(edited, Path(applied.root)))
            file = change.spot.file if change.spot else next(iter(edited))
            applied.file = file.path
            applied.line = change.spot.node.lineno if change.spot else line_of(file.at_top(""))
        return applied


def line_of(splice: Any) -> int:
    return max(1, int(splice.file.starts.index(splice.start)))
