"""Leaves one process of a program that starts several ranks."""

from __future__ import annotations

from collections.abc import Iterator

from ..editing import Edit, PassContext
from ..gathering.ranks import start_of_ranks


def drop_other_ranks(program: PassContext) -> Iterator[Edit]:
    if start := start_of_ranks(program.tree):
        yield Edit("start no ranks", dict.fromkeys(start, ()), may_change_frozen=True)
