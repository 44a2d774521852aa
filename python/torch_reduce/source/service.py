"""The reducer's questions about source, as one worker answers them."""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import hashlib
import importlib.metadata
from pathlib import Path
from typing import Any, TypedDict

from ..common.errors import Raised, Unusable, summary
from ..judging.fault import Kind
from . import marking, privacy
from .compiling import observations
from .constructs import constructs_in
from .editing import Edit, PassContext
from .messages import Exposure, Gathered, RunResult, Source, TestCase, Variation
from .oracle import Oracle
from .passes import PASSES
from .regression_tests import as_tests
from .reproducers.choices import printing, self_checking
from .reproducers.common import Facts
from .running.job import Job, Mode, Setting
from .running.runner import Runner
from .variations import facts_of, stages, variations

NEEDS_NO_MARK = ("exception", "crash", "hang")


class Symptom(TypedDict):
    """What is needed here of the reducer's."""

    kind: Kind
    aspect: str
    message: str
    raised: Raised | None


def version_of(package: str) -> str:
    lister: Any = getattr(importlib.metadata, "packages_distributions", dict)  # From Python 3.10.
    owners = lister().get(package, [package])
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(owners[0])
    return ""


class Service:
    """Each public method but `answer` is a question of oracles/source_messages.h."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.oracle: Oracle
        self.program = PassContext("")
        self.runs_on_cpu = functools.cache(lambda text: self.oracle.runs_on_cpu(text))
        self.listed: list[Edit] = []

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        setting = Setting(**request["setting"])
        if not hasattr(self, "oracle"):
            self.oracle = Oracle(Runner(setting, self.folder))
        self.oracle.runner.setting = setting
        return {"answer": getattr(self, request["method"])(**request["arguments"])}

    def _context(self, text: str, fault: Symptom, lines: list[int]) -> PassContext:
        if text != self.program.text:
            self.program = PassContext(text, lambda: self.oracle.record(text))
        self.program.fault_lines, self.program.is_gradient = lines, fault["kind"] == "gradient"
        return self.program

    def passes(self, text: str) -> list[str]:
        return list(PASSES)

    def describe(self, text: str) -> Source:
        return Source.of(text)

    def gather(
        self,
        words: list[str],
        test: str,
        backend: str,
        calls: int,
        rank: int,
        ranks: int,
    ) -> Gathered:
        command = {
            "words": words,
            "test": test,
            "backend": backend,
            "calls": calls,
            "rank": rank,
            "ranks": ranks,
        }
        ended = self.oracle.ended(Job(Mode.GATHER, command=command))
        if "problem" in ended:
            raise Unusable(ended["problem"])
        return Gathered(list(map(Source.of, ended["texts"])), ended["lines"])

    def inline(self, text: str) -> list[Source]:
        return list(map(Source.of, self.oracle.ended(Job(Mode.INLINE, text)).get("texts", [])))

    def edits(self, text: str, fault: Symptom, lines: list[int], name: str) -> list[str]:
        program = self._context(text, fault, lines)
        # Until something is marked, any variable may be the way to what differs.
        waits = (
            name == "variables"
            and fault["kind"] not in NEEDS_NO_MARK
            and not observations(program.tree)
        )
        self.listed = [] if waits else list(PASSES[name](program))
        counts: collections.Counter[str] = collections.Counter()
        labels = []
        for edit in self.listed:
            counts[edit.label] += 1
            digest = hashlib.sha1(ascii(edit.label).encode()).hexdigest()[:16]
            labels.append(f"{digest} {counts[edit.label]} {edit.label[:100]!a}")
        return labels

    def apply(self, index: int) -> Source | None:
        try:
            text = self.program.apply(self.listed[index])
        except Exception as error:  # Any other kind would end this worker, and the list with it.
            raise Unusable(summary(error), "tool") from error
        return Source.of(text) if text else None

    def check(self, text: str, checks_itself: bool, edited_from: str = "") -> RunResult:
        # On a GPU, even an invalid candidate would cost a CUDA context.
        if edited_from and self.runs_on_cpu(edited_from) and self.runs_on_cpu(text) is False:
            return RunResult("invalid", "it no longer runs on the CPU")
        return self.oracle.check(text, checks_itself=checks_itself)

    def mark(self, text: str, fault: Symptom, lines: list[int]) -> list[Source]:
        program = self._context(text, fault, lines)
        return list(map(Source.of, marking.marked(program, fault["kind"], self.oracle.differences)))

    def reproducers(self, text: str, fault: Symptom, lines: list[int]) -> list[Source]:
        setting = self.oracle.runner.setting
        ended = self.oracle.ended(Job(Mode.PLAIN, text))
        at_compile = fault["raised"] is not None and fault["raised"]["stage"] == "compile"
        seen = ended.get("streams", []), ended.get("marked")
        facts = Facts(
            fault["kind"],
            fault["aspect"],
            fault["message"],
            at_compile,
            setting.seed,
            setting.seconds,
            *seen,
        )
        return list(map(Source.of, dict.fromkeys(self_checking(text, facts))))

    def printing(self, text: str) -> Source:
        return Source.of(printing(text))

    def exposure(self, text: str, fault: Symptom, lines: list[int]) -> Exposure:
        tree = ast.parse(text)
        return Exposure(
            privacy.private_parts(fault["message"], text, is_exception=bool(fault["raised"])),
            privacy.variables_read(tree, self.oracle.runner.setting.variables),
            privacy.spells_tensor_values(tree),
        )

    def stages(self, text: str) -> list[Variation]:
        return list(stages(PassContext(text)))

    def facts(self, text: str) -> list[str]:
        return sorted(facts_of(PassContext(text)))

    def variations(self, text: str, users_facts: list[str]) -> list[Variation]:
        return list(variations(PassContext(text), set(users_facts)))

    def constructs(self, text: str) -> list[str]:
        return constructs_in(ast.parse(text))

    def as_tests(self, cases: list[TestCase], keeps_globals: bool) -> str:
        return as_tests(cases, keeps_globals=keeps_globals)

    def versions(self, text: str) -> dict[str, str]:
        return {library: version_of(library) for library in Source.of(text).libraries}
