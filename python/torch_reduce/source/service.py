"""The reducer's questions about source, as one worker answers them."""

from __future__ import annotations

import ast
import collections
import contextlib
import hashlib
import importlib.metadata
from pathlib import Path
from typing import Any

from ..common.errors import Unusable, summary
from . import marking, privacy, variations
from .compiling import STAGES, at_stage, backend_of, observations
from .editing import Edit, Situation
from .imports import libraries_of
from .layout import lay_out
from .oracle import Answer, Oracle
from .passes import PASSES
from .reproducers.choices import printing, self_checking
from .reproducers.common import Facts
from .running.job import Job, Mode, Setting
from .running.runner import Runner
from .scopes import Scopes
from .size import size_of

NEEDS_NO_MARK = ("exception", "crash", "hang")


def described(text: str) -> Answer:
    scopes = Scopes(ast.parse(text))
    return {
        "text": text,
        "size": size_of(text, scopes)._asdict(),
        "libraries": libraries_of(scopes),
        "is_marked": bool(observations(scopes.tree)),
        "checks_itself": False,
    }


def version_of(package: str) -> str:
    lister: Any = getattr(importlib.metadata, "packages_distributions", dict)  # From Python 3.10.
    owners = lister().get(package, [package])
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(owners[0])
    return ""


class Service:
    """Each public method is a question, which takes the rest of the request."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.oracle: Oracle
        self.program = Situation("")
        self.listed: list[Edit] = []

    def answer(self, request: Answer) -> Answer:
        setting = Setting(**request["setting"])
        if not hasattr(self, "oracle"):
            self.oracle = Oracle(Runner(setting, self.folder))
        self.oracle.runner.setting = setting
        reply: Answer = getattr(self, request["question"])(**request["arguments"])
        return reply

    def _situation(self, text: str, lines: list[int], kind: str) -> Situation:
        if text != self.program.text:
            self.program = Situation(text, lambda: self.oracle.record(text))
        self.program.fault_lines, self.program.is_gradient = lines, kind == "gradient"
        return self.program

    def _texts_from(self, job: Job) -> Answer:
        ended = self.oracle.ended(job)
        return {**ended, "sources": [described(text) for text in ended.get("texts", [])]}

    def passes(self) -> Answer:
        return {"names": list(PASSES)}

    def gather(self, **command: Any) -> Answer:
        answer = self._texts_from(Job(Mode.GATHER, command=command))
        if "problem" in answer:
            raise Unusable(answer["problem"])
        return answer

    def inline(self, text: str) -> Answer:
        return self._texts_from(Job(Mode.INLINE, text))

    def edits(self, text: str, lines: list[int], kind: str, name: str) -> Answer:
        program = self._situation(text, lines, kind)
        # Until something is marked, any variable may be the way to what differs.
        waits = name == "variables" and kind not in NEEDS_NO_MARK and not observations(program.tree)
        self.listed = [] if waits else list(PASSES[name](program))
        counts: collections.Counter[str] = collections.Counter()
        labels = []
        for edit in self.listed:
            counts[edit.label] += 1
            digest = hashlib.sha1(ascii(edit.label).encode()).hexdigest()[:16]
            labels.append(f"{digest} {counts[edit.label]} {edit.label[:100]!a}")
        return {"labels": labels}

    def apply(self, index: int) -> Answer:
        """One of the edits that were listed last."""
        try:
            text = self.program.apply(self.listed[index])
        except Exception as error:  # Any other kind would end this worker, and the list with it.
            raise Unusable(summary(error)) from error
        return {"sources": [described(text)] if text else []}

    def check(self, text: str, checks_itself: bool) -> Answer:
        return self.oracle.check(text, checks_itself=checks_itself)

    def verify(self, text: str, has_users_files: bool) -> Answer:
        return self.oracle.verify(text, has_users_files=has_users_files)

    def mark(self, text: str, lines: list[int], kind: str) -> Answer:
        texts = marking.marked(self._situation(text, lines, kind), kind, self.oracle.differences)
        return {"sources": [described(each) for each in texts]}

    def reproducers(self, text: str, kind: str, signature: str, message: str) -> Answer:
        setting = self.oracle.runner.setting
        ended = self.oracle.ended(Job(Mode.PLAIN, text))
        seen = ended.get("streams", []), ended.get("marked")
        facts = Facts(kind, signature, message, setting.seed, setting.seconds, *seen)
        texts = dict.fromkeys(self_checking(text, facts))
        return {"sources": [described(each) for each in texts]}

    def printing(self, text: str) -> Answer:
        return described(printing(text))

    def exposure(self, text: str, kind: str, message: str) -> Answer:
        tree = ast.parse(text)
        return {
            "private_parts": privacy.private_parts(message, text, is_exception=kind == "exception"),
            "variables": privacy.variables_read(tree, self.oracle.runner.setting.variables),
            "has_tensor_values": privacy.spells_tensor_values(tree),
        }

    def stages(self, text: str) -> Answer:
        tree = ast.parse(text)
        ladder = STAGES if backend_of(tree) in STAGES else ()
        sources = [described(lay_out(at_stage(tree, stage))) for stage in ladder]
        return {"names": ladder, "sources": sources}

    def variations(self, text: str) -> Answer:
        found = list(variations.variations(Situation(text)))
        return {
            "names": [v._asdict() for v in found],
            "sources": [described(v.text) for v in found],
        }

    def versions(self, packages: list[str]) -> Answer:
        return {"versions": [version_of(package) for package in packages]}
