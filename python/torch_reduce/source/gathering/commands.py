"""Reads a command, and gives the single files that may stand for it."""

from __future__ import annotations

import ast
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from ..layout import lay_out
from ..syntax import but, statements, words_in
from .merging import Merger
from .starts import starts_of
from .tests import mains_of_tests

INTERPRETER = re.compile(r"python[\d.]*")
TAKE_A_VALUE = ("-W", "-X")
LAUNCHERS = ("torchrun", "accelerate", "torch.distributed.run", "accelerate.commands.launch")
ONE_RANK = "import os\nos.environ.update(RANK='0', LOCAL_RANK='0', WORLD_SIZE='1')"


class NotPython(Exception):
    """There is no source to begin with."""


def gather(command: dict[str, Any], users_folder: Path) -> dict[str, Any]:
    """It runs in the scratch copy of the user's folder."""
    merger = Merger([Path.cwd(), users_folder])
    try:
        trees = programs_of(command["words"], command["test"], merger)
    except (NotPython, OSError, SyntaxError, UnicodeError) as problem:
        return {"problem": str(problem)}
    starts = (start for tree in trees for start in starts_of(tree, command))
    return {"texts": list(dict.fromkeys(map(lay_out, starts))), "lines": merger.lines}


def programs_of(words: list[str], test: str, merger: Merger) -> list[ast.Module]:
    name, rest = Path(words[0]).name, words[1:]
    if name in ("pytest", "py.test"):
        return mains_of_tests(rest, test, merger)
    if name in LAUNCHERS:
        starts = (i for i, word in enumerate(rest) if word.endswith(".py") or word == "-m")
        trees = programs_of(["python", *rest[next(starts, len(rest)) :]], test, merger)
        return [but(tree, body=[*statements(ONE_RANK), *tree.body]) for tree in trees]
    if not INTERPRETER.fullmatch(name):
        file = Path(words[0] if Path(words[0]).is_file() else shutil.which(words[0]) or words[0])
        if file.suffix != ".py" and b"python" not in file.read_bytes().partition(b"\n")[0][:200]:
            raise NotPython(f"{name} is not a Python program")
        return [with_arguments(merger.of_script(file), words)]
    while rest and rest[0].startswith("-") and rest[0] not in ("-m", "-c"):
        rest = rest[2 if rest[0] in TAKE_A_VALUE else 1 :]
    if len(rest) < (2 if rest[:1] in (["-m"], ["-c"]) else 1):
        raise NotPython("the command names no script")
    if rest[0] == "-c":
        merger.lines += len(rest[1].strip().splitlines())
        return [with_arguments(merger.of_main(ast.parse(rest[1])), ["-c", *rest[2:]])]
    if rest[0] != "-m":
        return [with_arguments(merger.of_script(Path(rest[0])), rest)]
    if rest[1] in ("pytest", *LAUNCHERS):
        return programs_of(rest[1:], test, merger)
    sys.path.insert(0, str(Path.cwd()))
    tree = merger.of_module(rest[1])
    if tree is None:
        raise NotPython(f"the module {rest[1]} is not among the files of this folder")
    return [with_arguments(tree, rest[1:])]


def with_arguments(tree: ast.Module, words: list[str]) -> ast.Module:
    if len(words) == 1 and "argv" not in words_in(tree):
        return tree
    opening = statements(f"import sys\nsys.argv = {[Path(words[0]).name, *words[1:]]!r}")
    return but(tree, body=[*opening, *tree.body])
