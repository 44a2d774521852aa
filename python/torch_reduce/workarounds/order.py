"""All the candidates for a reproducer, from the smallest change to the bluntest."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from ..internals import config_entries as entries
from . import settings
from .candidates import Candidate
from .edits import edit_candidates
from .options import option_candidates
from .programs import Program, Spot, op_name, plain_name
from .tracing import tracing_candidates
from .uncompiled import uncompiled_candidates

MOST_SPOTS = 6
MOST_SPOTS_TO_EDIT = 2
ENDS_BEFORE_INDUCTOR = ("eager", "aot_eager")


def likeliest_spots(reproducer: Program, user: Program | None) -> list[Spot]:
    """One for each op. The less the user's program has of one, the less is changed with it."""
    counts = collections.Counter(plain_name(op.name) for op in (user or reproducer).profile.ops)
    by_name = {op_name(spot.node): spot for spot in reproducer.spots}
    later_first = sorted(by_name.values(), key=lambda spot: -spot.file.span(spot.node)[1])
    return sorted(later_first, key=lambda spot: max(1, counts[op_name(spot.node)]))[:MOST_SPOTS]


def candidates_for(
    reproducer: Program, user: Program | None, stage: str, device: str, right_with: str
) -> Iterator[Candidate]:
    """`stage` is the first at which the fault shows, and `right_with` a statement that the culprit
    has seen to help. Either may be empty.
    """
    profile = reproducer.profile
    spots = likeliest_spots(reproducer, user)
    uses_dynamo = bool(profile.all("traced"))
    uses_inductor = bool(profile.all("applied")) and stage not in ENDS_BEFORE_INDUCTOR
    may_be_autograds = uses_dynamo and stage in ("", "aot_eager", "aot_eager_decomp_partition")
    yield from option_candidates(reproducer)
    yield from settings.default_candidates(reproducer)
    if uses_inductor:
        kernels = {**entries.KERNELS_FOR.get(device, {}), **entries.KERNELS}
        tables = [dict(entries.INDUCTORS_GRAPH), dict(entries.SCHEDULER), kernels]
        known = settings.entry_set_by(right_with)
        for table in [table for table in tables if known in table]:
            yield from settings.each_of({known: table.pop(known)})
        yield from settings.pass_candidates(reproducer)
        yield from map(settings.group, tables)
    if uses_dynamo:
        yield settings.group(entries.DYNAMO)
    if may_be_autograds or uses_inductor:
        yield settings.group(entries.AUTOGRAD)
    if uses_dynamo:
        yield from tracing_candidates(reproducer)
    for spot in spots[:MOST_SPOTS_TO_EDIT]:
        yield from edit_candidates(spot, profile, only_of_graph=uses_inductor)
    if uses_dynamo:
        yield from uncompiled_candidates(reproducer, spots)
    if uses_inductor:
        yield from settings.each_of({**entries.BLUNT_FOR.get(device, {}), **entries.BLUNT})
        # Last, since it changes Inductor's private tables, for each use of an op in the process.
        yield from settings.kernel_candidates(reproducer)
