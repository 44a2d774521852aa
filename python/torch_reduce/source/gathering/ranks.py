"""Makes a script start its own ranks, in the place of a launcher."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from ..syntax import but, statements, text_of

MOST_RANKS = 8
ONE_RANK = """import os
os.environ.update(RANK='0', LOCAL_RANK='0', WORLD_SIZE='1', LOCAL_WORLD_SIZE='1')
os.environ.update(MASTER_ADDR='127.0.0.1', MASTER_PORT='0')"""
# The first process plays the rank that has the fault, so that its ending is the script's.
SEVERAL_RANKS = """import os, socket
os.environ['MASTER_ADDR'] = '127.0.0.1'
os.environ['MASTER_PORT'] = str(socket.create_server(('127.0.0.1', 0)).getsockname()[1])
os.environ['WORLD_SIZE'] = os.environ['LOCAL_WORLD_SIZE'] = '{size}'
os.environ['RANK'] = os.environ['LOCAL_RANK'] = str(next((n for n in {others} if not os.fork()), {own}))"""  # noqa: E501


def with_ranks(tree: ast.Module, command: dict[str, Any]) -> Iterator[ast.Module]:
    """The fewest come first."""
    yield but(tree, body=[*statements(ONE_RANK), *tree.body])
    for size in range(2, min(command["ranks"], MOST_RANKS) + 1):
        own = min(command["rank"], size - 1)
        others = [rank for rank in range(size) if rank != own]
        opening = SEVERAL_RANKS.format(others=others, own=own, size=size)
        yield but(tree, body=[*statements(opening), *tree.body])


def start_of_ranks(tree: ast.Module) -> list[ast.Assign]:
    """It must not be edited: a rank that waits for a missing one takes all of its time limit."""
    found = [each for each in tree.body if isinstance(each, ast.Assign)]
    found = [each for each in found if text_of(each.targets[0]).startswith("os.environ[")]
    last = max((i for i, each in enumerate(found) if "os.fork()" in text_of(each)), default=-1)
    return found[: last + 1]
