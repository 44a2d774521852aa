"""The reducer's questions about ways out. One worker takes all but `run`, and remembers."""

from __future__ import annotations

import itertools
import json
import os
from pathlib import Path
from typing import Any

from ..source.oracle import Answer, failure_of, invalid, obstacle
from ..source.running.job import SCRIPT, Job, Mode
from ..source.service import Service, described
from .files import unified_diff
from .ideas import Change, Idea
from .options import remedy_idea
from .order import ideas_for
from .profile import Op, Profile
from .programs import Program, op_name


class WaysOutService(Service):
    user: Program | None = None
    ideas: list[Idea]

    def run(self, text: str, unpatched: str, watch: dict[str, Any], events: str) -> Answer:
        """Watches a program in isolation. What the watch tells goes to `events`, if named."""
        job = Job(Mode.WATCHED, text, watch={**watch, "profiles": True, "times": bool(events)})
        with self.oracle.runner.run(job, self.oracle.libraries(text)) as run:
            if events:
                script = json.dumps(str(run.script))
                told = "".join(json.dumps(event) + "\n" for event in run.events)
                Path(events).write_text(told.replace(script, json.dumps(SCRIPT)))
            is_check = run.first("ended").get("is_check", False)
            answer = obstacle(run) or failure_of(run)
            if answer["verdict"] == "match" and (skipped := run.first("skipped")):
                answer = invalid(f"it is not compared, since {skipped['reason']}")
            # An edit that changes what the program computes shows against the text as it was.
            if answer["verdict"] == "match":
                answer = self.oracle.program_check(text, run, unpatched, None)
            return {**answer, "is_check": is_check}

    def describe(self, text: str) -> Answer:
        return described(text)

    def measures(self, events: str) -> Answer:
        return Profile(Path(events)).measures()

    def adopt_command(self, events: str, place: dict[str, Any], suspects: list[Any]) -> Answer:
        self.user = Program.of_user(Profile(Path(events)), place)
        self.user.suspects = [Op(*each) for each in suspects]
        return {}

    def adopt_model(self, events: str, text: str) -> Answer:
        self.user = Program.of_text(text, Profile(Path(events)))
        self.user.is_generated = True
        return {}

    def list_ideas(
        self, text: str, events: str, stage: str, device: str, remedies: list[Any]
    ) -> Answer:
        """Each as the reproducer with it. A group comes before its members, which name it."""
        reproducer = Program.of_text(text, Profile(Path(events)))
        self.ideas = []
        listed: list[Answer] = []

        def add(idea: Idea, group: int | None) -> None:
            change = next(iter(idea.changes(reproducer)), Change(""))
            edited = change.edited(reproducer, "A way out.") if change.lines else {}
            for content in edited.values():
                self.ideas.append(idea)
                listed.append(
                    {
                        "way": {"change": change.summary, "lines": change.lines, "kind": idea.kind},
                        **{"family": idea.family, "group": group, "is_group": bool(idea.members)},
                        "source": described(content.decode()),
                    }
                )
                number = len(listed) - 1
                for member in idea.members:
                    add(member, number)

        for idea in [*map(remedy_idea, remedies), *ideas_for(reproducer, self.user, stage, device)]:
            add(idea, None)
        return {"ideas": listed}

    def change(self, idea: int, variant: int, reason: str, folder: str, into: str) -> Answer:
        """Applies it to the user's program, and writes the new files and the patch `into` a folder.
        Empty if the idea has no such variant there."""
        assert self.user is not None
        program = self.user
        changes = (
            (each, each.edited(program, reason)) for each in self.ideas[idea].changes(program)
        )
        # Without a file of the user's, lines for the whole process can still be run first.
        usable = (pair for pair in changes if pair[1] or not pair[0].splices)
        change, edited = next(itertools.islice(usable, variant, None), (None, {}))
        if change is None:
            return {}
        answer: Answer = {"change": change.summary, "lines": change.lines, "served": {}}
        if program.is_generated:
            op = op_name(change.spot.node) if change.spot and len(change.splices) == 1 else ""
            return {**answer, "op": op, "source": described(next(iter(edited.values())).decode())}
        for number, (file, content) in enumerate(edited.items()):
            served = answer["served"][file.path] = f"{into}/{number}.py"
            Path(served).write_bytes(content)
        if edited:
            # `patch` refuses a path that leads out of the folder where it runs.
            root = Path(os.path.commonpath([os.path.realpath(folder), *answer["served"]]))
            Path(into, "patch").write_bytes(unified_diff(edited, root))
            file = change.spot.file if change.spot else next(iter(edited))
            line = change.spot.node.lineno if change.spot else line_of(file.at_top(""))
            answer.update(root=str(root), file=file.path, line=line)
        return answer


def line_of(splice: Any) -> int:
    return max(1, int(splice.file.starts.index(splice.start)))
