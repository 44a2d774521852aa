"""Finds a difference between what two runs have printed, other than in times and the like."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

NUMBER = re.compile(r"-?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]\d+|\d+|\bnan\b|\binf\b)")
# Compiled code has other nodes of autograd, whose names also move a tensor's line breaks.
BY_DESIGN = re.compile(r",\s*grad_fn=<[^>]*>|\b\w+Backward\d*\b|\b0x[0-9a-f]+|\x1b\[[0-9;]*\w")
# As for tensors: this many times what jitter does is rounding, and so is this share in any case.
MARGIN, RELATIVE_TOLERANCE = 4, 1e-5
# The same, once the two runs have rounded something differently.
DRIFT_MARGIN, DRIFT_TOLERANCE = 32, 0.1
MOST_FOR_LAST_DIGIT = 0.02  # Of the number, since `0.` and `1.` differ by one digit too.


class Number(NamedTuple):
    is_nan: bool  # So that numbers can be sorted.
    value: float
    unit: float  # Of its last digit; 0 for an integer.
    line: str


class Difference(NamedTuple):
    """A line of each side; empty where it has none."""

    expected: str
    actual: str


def number_in(text: str, line: str) -> Number:
    value = float(text)
    digits, _, exponent = text.partition("e")
    places = len(digits.partition(".")[2]) - int(exponent or 0)
    unit = 0 if text.lstrip("-").isdigit() else 10.0 ** -min(max(places, -300), 300)
    return Number(math.isnan(value), 0 if math.isnan(value) else value, unit, line)


def lines_by_wording(text: str) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for line in re.sub(r",\n\s+", ", ", BY_DESIGN.sub("", text)).splitlines():
        if wording := "".join(NUMBER.sub("#", line).split()):
            groups[wording].append(line.strip())
    return dict(groups)


def columns_of(lines: list[str]) -> list[list[Number]]:
    """Sorted, since processes and threads print in any order."""
    rows = [[number_in(text, line) for text in NUMBER.findall(line)] for line in lines]
    return [sorted(column) for column in zip(*rows)]


def distance(first: Number, second: Number) -> float:
    if first[:2] == second[:2]:
        return 0
    return math.inf if first.is_nan or second.is_nan else abs(first.value - second.value)


def difference_in_column(
    expected: list[Number],
    actual: list[Number],
    others: list[list[Number]],
    *,
    only_decimals: bool,
    has_drifted: bool,
) -> Difference | None:
    moves = [max(map(distance, expected, other)) for other in others]
    if moves and moves[0]:  # It is a time, or some other thing that a repeat does not repeat.
        return None
    margin, share = (DRIFT_MARGIN, DRIFT_TOLERANCE) if has_drifted else (MARGIN, RELATIVE_TOLERANCE)
    for want, got in zip(expected, actual):
        unit = max(want.unit, got.unit)
        size = abs(want.value) if math.isfinite(want.value) else 0
        last_digit = 1.5 * unit if has_drifted else min(1.5 * unit, MOST_FOR_LAST_DIGIT * size)
        allowed = (
            margin * max(moves, default=0) + last_digit + share * size * bool(unit or has_drifted)
        )
        if distance(want, got) > allowed and (unit or not only_decimals):
            return Difference(want.line, got.line)
    return None


def difference_in_text(
    expected: str,
    actual: str,
    references: Sequence[str],
    *,
    only_decimals: bool,
    has_drifted: bool = False,
) -> Difference | None:
    """The first of the `references` is a repeat, and the rest are jittered.

    With `only_decimals`, neither words nor integers count: libraries warn and count otherwise
    under a compiler.
    """
    wanted, found, *others = map(lines_by_wording, (expected, actual, *references))
    steady = {
        wording: lines
        for wording, lines in wanted.items()
        if all(len(other.get(wording, ())) == len(lines) for other in others)
    }
    for wording, lines in steady.items():
        if len(found.get(wording, ())) == len(lines):
            sides = (lines, found[wording], *(other[wording] for other in others))
            for want, got, *more in zip(*map(columns_of, sides)):
                if pair := difference_in_column(
                    want, got, more, only_decimals=only_decimals, has_drifted=has_drifted
                ):
                    return pair
    if only_decimals:
        return None
    missing = [lines[-1] for each, lines in steady.items() if len(found.get(each, ())) < len(lines)]
    # A line with a random word in it is new in every run.
    is_all_steady = len(steady) == len(wanted) and all(len(x) == len(wanted) for x in others)
    extra = [
        lines[-1]
        for each, lines in found.items()
        if len(lines) > len(wanted.get(each, ())) and (is_all_steady or each in steady)
    ]
    return Difference(*(*missing, "")[:1], *(*extra, "")[:1]) if missing or extra else None
