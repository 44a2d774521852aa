"""The first difference between a compiled and an uncompiled rerun, by docs/programs.md."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

from ..judging.fault import Fault, UsersTolerance, in_short
from .conditions import Backend, Conditions
from .text import difference_in_text
from .trace import Flag, Record, Stage, Trace

JITTERED_RUNS = 2
# It makes each rerun once, however often it is asked.
Rerun = Callable[[Conditions], Trace]
# It may start that rerun beside the next one.
Ahead = Callable[[Conditions], None]


@dataclass
class Finding:
    fault: Fault | None = None
    place: dict[str, Any] = field(default_factory=dict)
    lines: list[int] = field(default_factory=list)
    compared: dict[str, int] = field(default_factory=dict)  # Calls, by function.
    by_chance: int = 0  # Calls that two uncompiled runs do not repeat either.
    failed: Conditions | None = None  # A rerun that has ended badly.
    is_undecided: bool = False  # Only that one could have explained a difference.


@dataclass
class Question:
    """One thing that a compiled rerun may have wrong."""

    fault_in: Callable[[Trace], Fault | None]
    record: Record | None  # Where it shows, or the last call before that.


def summary_of_calls(trace: Trace) -> str:
    return "\n".join(f"{name} is called {count} times" for name, count in trace.calls().items())


class Comparison:
    def __init__(
        self,
        rerun: Rerun,
        conditions: Conditions,
        tolerance: UsersTolerance | None,
        ahead: Ahead | None,
    ) -> None:
        self.rerun, self.conditions, self.tolerance = rerun, conditions, tolerance
        self.ahead, self.has_looked_ahead = ahead, False
        self.own = Conditions(aligns_random=True, reseeds=conditions.reseeds)
        self.expected = rerun(conditions)
        self.by_chance: dict[str, set[str]] = collections.defaultdict(set)
        self.void: set[str] = set()  # Records that are no evidence.
        self.repeat = dataclasses.replace(conditions, is_disturbed=True)
        self.is_undecided = False  # A text differs, and the repeat has failed.
        self.has_drifted = False  # The two runs have rounded something differently.
        self.chaotic: set[str] = set()  # Functions of which that has left nothing to compare.

    def jittered(self, number: int) -> Conditions:
        # Code that asks whether it is compiled may differ by design.
        says_compiling = self.conditions.says_compiling != (number == 0)
        return dataclasses.replace(self.conditions, jitter=number, says_compiling=says_compiling)

    def reference(self, number: int) -> Trace:
        if number > 0:
            return self.rerun(self.jittered(number - 1))
        if self.ahead and not self.has_looked_ahead:  # A fault needs all of these.
            self.has_looked_ahead = True
            for conditions in (self.own, *map(self.jittered, range(JITTERED_RUNS))):
                self.ahead(conditions)
        return self.rerun(self.repeat)

    def fault_in_record(self, name: str, trace: Trace) -> Fault | None:
        wanted, found = self.expected.records[name], trace.records.get(name)
        if found is None or found.is_refusal or wanted.is_like(found):
            return None

        function = wanted.place["function"]
        if function in self.chaotic:
            self.void.add(name)
            return None

        def reference(number: int) -> Record | None:
            return self.reference(number).records.get(name)

        if (wanted.fault is None) != (found.fault is None):
            others = (reference(number) for number in range(1 + JITTERED_RUNS))
            if not all(
                x is not None and (x.fault is None) == (wanted.fault is None) for x in others
            ):
                self.void.add(name)
                return None
            if found.fault is not None:
                return Fault(**found.fault)
            raised = (wanted.fault or {})["raised"]["type"]
            return Fault(
                "state", raised, f"uncompiled it raises {raised}, and compiled it does not"
            )
        from .records import RecordJudge  # Most programs need no PyTorch here.

        judge = RecordJudge(reference, JITTERED_RUNS, self.by_chance[function])
        fault = judge.fault(wanted, found, self.tolerance, has_drifted=self.has_drifted)
        self.has_drifted |= fault is None and judge.rounds_otherwise
        self.chaotic |= {function} if fault is None and judge.is_chaotic else set()
        self.void |= {name} if judge.is_void else set()
        return fault

    def fault_in_text(
        self,
        text_of: Callable[[Trace], str],
        verb: str,
        trace: Trace,
        *,
        only_decimals: bool = False,
    ) -> Fault | None:
        if not trace.ends_well or not self.expected.ends_well or self.chaotic:
            return None
        references: list[str] = []
        while pair := difference_in_text(
            text_of(self.expected),
            text_of(trace),
            references,
            only_decimals=only_decimals,
            has_drifted=self.has_drifted,
        ):
            if len(references) > JITTERED_RUNS:
                want, got = (in_short(repr(line)) if line else "nothing" for line in pair)
                return Fault("state", "", f"{verb} {got} instead of {want}")
            reference = self.reference(len(references))
            if not reference.ends_well and not references:
                self.is_undecided |= not only_decimals
                return None
            # A program may well not survive jitter, or the other answer to its question.
            references.append(text_of(reference if reference.ends_well else self.expected))
        return None

    def questions(self, trace: Trace) -> Iterator[Question]:
        """In the order of the program."""
        last = None
        for name, record in self.expected.records.items():
            last = record if record.stage is Stage.LEAVING else last
            yield Question(functools.partial(self.fault_in_record, name), record)
            if name in trace.records and trace.records[name].is_refusal != record.is_refusal:
                return  # The two have gone different ways, and not by a fault.
        last = last and dataclasses.replace(last, lines=[])
        texts: dict[str, Callable[[Trace], str]] = {
            "the program prints": lambda each: each.printed,
            "its calls are": summary_of_calls,
        }
        for file in self.expected.files:
            texts[f"in {file!r} the program writes"] = lambda each, f=file: each.files.get(f, "")  # type: ignore[misc]
        for verb, text_of in texts.items():
            yield Question(functools.partial(self.fault_in_text, text_of, verb), last)
        in_log = functools.partial(self.fault_in_text, lambda each: each.log, "the program prints")
        yield Question(functools.partial(in_log, only_decimals=True), last)

    def finding(self, conditions: Conditions) -> Finding | None:
        """None if that rerun has a fault which the program's own backend lacks."""
        trace = self.rerun(conditions)
        self.void, self.has_drifted, self.chaotic = set(), False, set()
        for question in self.questions(trace):
            if (fault := question.fault_in(trace)) is None:
                continue
            # A rerun that went on beside the uncompiled one may have read an earlier time of day.
            needs_own = Flag.STAND_IN in trace.flags or self.ahead is not None
            if needs_own and question.fault_in(self.rerun(self.own)) is None:
                return None
            record = question.record
            return Finding(fault, record.place if record else {}, record.lines if record else [])
        calls = {
            name: record.place["function"]
            for name, record in self.expected.records.items()
            if record.stage is Stage.LEAVING and name in trace.records
        }
        compared = collections.Counter(calls[name] for name in calls.keys() - self.void)
        sides = ((self.expected, self.conditions), (trace, conditions))
        failed = next((each for side, each in sides if not side.ends_well), None)
        failed = self.repeat if self.is_undecided else failed
        return Finding(
            compared=dict(compared),
            by_chance=len(self.void & calls.keys()),
            failed=failed,
            is_undecided=self.is_undecided,
        )


def check_program(
    rerun: Rerun,
    tolerance: UsersTolerance | None,
    ahead: Ahead | None = None,
    *,
    says_compiling: bool,
    reuses_outputs: bool,
) -> Finding:
    """With `says_compiling`, libraries take the paths that they take under a compiler.

    Where the backend `reuses_outputs`, no other backend can stand in for it.
    """
    uncompiled = Conditions(compiles=False, says_compiling=says_compiling)
    if ahead:
        ahead(Conditions(backend=Backend.EXACT))
    if says_compiling and not rerun(uncompiled).ends_well and Flag.ASKED in rerun(uncompiled).flags:
        uncompiled.says_compiling = False
    rerun(uncompiled)  # First, so that whatever it shares with its repeat is no time of day.
    finding = None
    for backend in (Backend.EXACT, Backend.EAGER):
        compiled = Conditions(backend=backend)
        # That is no fault, as when Dynamo takes back the draws that initialise a lazy module.
        if rerun(uncompiled).draws_otherwise(rerun(compiled)) or uncompiled.reseeds:
            uncompiled.reseeds = compiled.reseeds = True
            rerun(uncompiled)
        uncompiled.refused = rerun(compiled).refusals()
        comparison = Comparison(rerun, uncompiled, tolerance, ahead)
        finding = comparison.finding(compiled)
        # Where only `aot_eager` rounds otherwise, `eager` sees further.
        is_whole = finding and finding.failed != compiled and not comparison.has_drifted
        is_whole = (
            is_whole and finding and finding.compared.keys() >= comparison.expected.calls().keys()
        )
        if is_whole or (finding and finding.fault) or Flag.STAND_IN not in rerun(compiled).flags:
            break
    # If both stand-ins differ, only the program's own backend can tell.
    if finding is None or (reuses_outputs and finding.fault is None):
        finding = comparison.finding(comparison.own)
    return finding or Finding()
