"""Puts a record that differs before the judge. Its references are further reruns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Callable

from torch import Tensor

from ..judging.fault import Fault, UsersTolerance
from ..judging.gaps import Sides, gaps_between
from ..judging.judge import Judge
from ..judging.references import References, Sample
from ..judging.results import Key, Results, form_of
from .tensors import results_in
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


class RecordJudge(References):
    """`reference(0)` is the same record of a repeat, and the next ones are of jittered runs."""

    def __init__(
        self,
        reference: Callable[[int], Record | None],
        most_samples: int,
        by_chance: set[str],
    ) -> None:
        """`by_chance` names what has varied in that function before, and gets more."""
        self.reference, self.most_samples, self.by_chance = reference, most_samples, by_chance
        self.is_void = False  # Something that differs is a matter of chance.

    def repeats(self) -> Iterator[Results]:
        yield results_of(self.reference(0))

    def sample(self, number: int) -> Sample:
        return Sample(results_of(self.reference(number + 1)), is_rough=True)

    def fault(
        self, wanted: Record, found: Record, tolerance: UsersTolerance | None
    ) -> Fault | None:
        expected, actual = results_of(wanted), results_of(found)
        if Judge(expected, [actual], tolerance=tolerance).agree:
            return None
        again = results_of(self.reference(0))
        self.by_chance |= {key.name for key in unrepeatable(expected, again)} if again else set()
        self.is_void = not again or any(key.name in self.by_chance for key in expected)
        expected, actual = (
            {key: x for key, x in side.items() if again and key.name not in self.by_chance}
            for side in (expected, actual)
        )
        self.is_void &= not any(isinstance(value, Tensor) for value in expected.values())
        return Judge(expected, [actual], tolerance=tolerance).judge(self).fault
