"""Chooses the calls to check, within a share of the job's time.

A synchronous job waits for its slowest rank, so all ranks should check the same calls. Each call's
number therefore fixes a point between 0 and 1, and a rank checks those below its own rate. The
ranks together then check only what the one with the highest rate does, without a message.
"""

from __future__ import annotations

import math

# Its multiples spread evenly, and fall into step with no loop over a model's blocks.
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# The rest of the budget is for the count of calls, a GPU's empty queue and the ranks' differences.
MARGIN = 0.6


class Sampler:
    def __init__(self, share: float) -> None:
        self.share = share
        self.credit = 0.0  # The seconds that were not spent, up to `since`.
        self.since: float | None = None  # The end of the latest check.
        self.demand = 0.0  # What it would have cost to check each call since then.

    def is_due(self, call: int, cost: float, now: float) -> bool:
        if self.share >= 1 or self.since is None:
            return self.share > 0
        self.demand += cost
        earned = self.share * (now - self.since)
        is_chosen = call * GOLDEN_RATIO % 1 * self.demand < MARGIN * earned
        return is_chosen and cost <= self.credit + earned

    def note_check(self, start: float, end: float, *, is_sample: bool) -> None:
        """The first check of a graph is outside the budget."""
        if is_sample and self.since is not None:
            self.credit += self.share * (start - self.since) - (end - start)
        self.since, self.demand = end, 0.0
