"""Puts a record that differs before the judge. Its references are further reruns."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Callable

from torch import Tensor

from ..judging.fault import Fault, UsersTolerance
from ..judging.gaps import LOUD, Sides, gaps_between
from ..judging.judge import Judge
from ..judging.references import References, Sample
from ..judging.results import Key, Results, Section, form_of
from .tensors import results_in
from .text import DRIFT_MARGIN
from .trace import Record

# A repeat that is further off owes that to chance, of which one draw says too little.
MOST_REPEATABLE_GAP = 1e-2


def results_of(record: Record | None) -> Results:
    return results_in(record.rows, record.tensors) if record else {}


def unrepeatable(expected: Results, again: Results) -> set[Key]:
    keys = {
        key
        for key in {**expected, **again}
        if form_of(expected.get(key)) != form_of(again.get(key))
    }
    pairs = {
        k: Sides(x, again[k])
        for k, x in expected.items()
        if isinstance(x, Tensor) and k not in keys
    }
    gaps = gaps_between(pairs)
    return keys | {key for key, gap in gaps.items() if not gap.overall <= MOST_REPEATABLE_GAP}


def overall_gaps(expected: Results, other: Results) -> dict[Key, float]:
    """Of the tensors that differ."""
    tensors = {key: x for key, x in expected.items() if isinstance(x, Tensor) and key in other}
    alike = {
        key: Sides(x, other[key]) for key, x in tensors.items() if form_of(x) == form_of(other[key])
    }
    return {key: gap.overall for key, gap in gaps_between(alike).items()}


class RecordJudge(References):
    """`reference(0)` is the same record of a repeat, and the next ones are of jittered runs."""

    def __init__(
        self, reference: Callable[[int], Record | None], most_samples: int, by_chance: set[str]
    ) -> None:
        """`by_chance` names what has varied in that function before, and gets more."""
        self.most_samples, self.by_chance = most_samples, by_chance
        # Some programs do not survive the repeat's clocks.
        self.results = functools.cache(
            lambda number: results_of(
                reference(number) or (None if number else reference(most_samples))
            )
        )
        self.is_void = False  # Its tensors are a matter of chance.
        self.rounds_otherwise = False  # Some tensor differs, which later ones will magnify.
        self.is_chaotic = False  # Jitter has changed its results out of recognition.

    def repeats(self) -> Iterator[Results]:
        yield self.results(0)

    def sample(self, number: int) -> Sample:
        return Sample(self.results(number + 1), is_rough=True)

    def fault(
        self, wanted: Record, found: Record, tolerance: UsersTolerance | None, *, has_drifted: bool
    ) -> Fault | None:
        expected, actual = results_of(wanted), results_of(found)
        before = results_in(list(wanted.before), wanted.tensors)
        kept = {key: x for key, x in before.items() if key in expected and key in actual}
        judge = Judge(expected, [actual], before=kept.get, tolerance=tolerance)
        if not judge.agree:
            again = self.results(0)
            self.by_chance |= (
                {key.name for key in unrepeatable(expected, again)} if again else set()
            )
            left_out = {
                key for key in {**expected, **actual} if not again or key.name in self.by_chance
            }
            tensors = {key for key, value in expected.items() if isinstance(value, Tensor)}
            self.is_void = not again or (bool(tensors) and tensors <= left_out)
            if has_drifted:
                left_out |= self.within_drift(expected, overall_gaps(expected, actual), left_out)
            expected, actual = (
                {key: x for key, x in side.items() if key not in left_out}
                for side in (expected, actual)
            )
            judge = Judge(expected, [actual], before=kept.get, tolerance=tolerance)
        self.rounds_otherwise = any(key.section is not Section.STATE for key in judge.gaps)
        return judge.judge(self).fault

    def within_drift(self, expected: Results, gaps: dict[Key, float], known: set[Key]) -> set[Key]:
        """Two runs say little of how far rounding can lead, so only a gross difference counts."""
        gross = {key for key, gap in gaps.items() if not gap <= LOUD and key not in known}
        samples = [self.results(1 + number) for number in range(self.most_samples if gross else 0)]
        moves = [overall_gaps(expected, sample) for sample in samples if sample]
        self.is_chaotic = bool(moves) and all(
            any(key.section is Section.RESULT and not gap <= LOUD for key, gap in each.items())
            for each in moves
        )
        beyond = {
            key
            for key in gross
            if moves and all(gaps[key] > DRIFT_MARGIN * each.get(key, 0) for each in moves)
        }
        return gaps.keys() - beyond
