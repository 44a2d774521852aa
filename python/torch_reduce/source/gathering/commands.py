"""Reads a command, and gives the single files that may stand for it."""

from __future__ import annotations

import ast
import itertools
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from ...common import notebook
from ...common.vocabulary import SECRET_NAME, Vocabulary
from ..layout import lay_out
from ..running.job import SCRIPT
from ..syntax import but, statements, text_of, words_in
from .merging import Merger, argument_at
from .ranks import with_ranks
from .starts import starts_of
from .tests import mains_of_tests

INTERPRETER = re.compile(r"python[\d.]*")
TAKE_A_VALUE = ("-W", "-X")
LAUNCHERS = ("torchrun", "accelerate", "torch.distributed.run", "accelerate.commands.launch")


class NotPython(Exception):
    """There is no source to begin with."""


def gather(command: dict[str, Any]) -> dict[str, Any]:
    """It runs in the user's folder."""
    merger = Merger()
    try:
        trees = programs_of(command["words"], len(command["words"]), command["test"], merger)
    except (NotPython, OSError, SyntaxError, ValueError) as problem:
        return {"problem": str(problem)}
    before_script = itertools.takewhile(lambda word: not word.endswith(".py"), command["words"])
    if any(Path(word).name in LAUNCHERS for word in before_script):
        trees = [each for tree in trees for each in with_ranks(tree, command)]
    starts = (start for tree in trees for start in starts_of(tree, command))
    return {"texts": list(dict.fromkeys(map(lay_out, starts))), "lines": merger.lines}


def programs_of(words: list[str], count: int, test: str, merger: Merger) -> list[ast.Module]:
    """The words are the last ones of a command of `count`."""
    name, rest = Path(words[0]).name, words[1:]
    if name in ("pytest", "py.test"):
        return mains_of_tests(rest, test, merger)
    if name in LAUNCHERS:
        starts = (i for i, word in enumerate(rest) if word.endswith(".py") or word == "-m")
        return programs_of(["python", *rest[next(starts, len(rest)) :]], count, test, merger)
    if not INTERPRETER.fullmatch(name):
        file = Path(words[0] if Path(words[0]).is_file() else shutil.which(words[0]) or words[0])
        if file.suffix != ".py" and b"python" not in file.read_bytes().partition(b"\n")[0][:200]:
            raise NotPython(f"{name} is not a Python program")
        return [with_arguments(merger.of_script(file, count - len(words)), rest, count)]
    while rest and rest[0].startswith("-") and rest[0] not in ("-m", "-c"):
        rest = rest[2 if rest[0] in TAKE_A_VALUE else 1 :]
    if len(rest) < (2 if rest[:1] in (["-m"], ["-c"]) else 1):
        raise NotPython("the command names no script")
    if rest[0] == "-c":
        merger.lines += len(rest[1].strip().splitlines())
        return [with_arguments(merger.of_main(ast.parse(rest[1])), rest[2:], count)]
    if Path(rest[0]).resolve() == Path(notebook.__file__).resolve():
        return [merger.of_notebook(Path(rest[1]))]
    if rest[0] != "-m":
        return [with_arguments(merger.of_script(Path(rest[0]), count - len(rest)), rest[1:], count)]
    if rest[1] in ("pytest", *LAUNCHERS):
        return programs_of(rest[1:], count, test, merger)
    sys.path.insert(0, str(Path.cwd()))
    tree = merger.of_module(rest[1])
    if tree is None:
        raise NotPython(f"the module {rest[1]} is not among the files of this folder")
    return [with_arguments(tree, rest[2:], count)]


def with_arguments(tree: ast.Module, words: list[str], count: int) -> ast.Module:
    """The words are the last ones of a command of `count`."""
    if not words and "argv" not in words_in(tree):
        return tree
    vocabulary = Vocabulary(text_of(tree))
    spelled = [
        spelled_argument(word, before, place, vocabulary)
        for place, (before, word) in enumerate(zip(["", *words], words), count - len(words))
    ]
    opening = statements(f"import os, sys\nsys.argv = [{', '.join([repr(SCRIPT), *spelled])}]")
    return but(tree, body=[*opening, *tree.body])


def spelled_argument(word: str, before: str, place: int, vocabulary: Vocabulary) -> str:
    """What may be a secret is read from a variable, until a pass finds that a neutral one does."""
    flag, equals, value = word.partition("=") if word[:1] == "-" and "=" in word else ("", "", word)
    name = value.lstrip("-")
    is_flag = value[:2] == "--" and vocabulary.has_word(name.replace("-", "_"))
    is_secret = (flag or before)[:1] == "-" and SECRET_NAME.search(flag or before)
    if is_flag or value in vocabulary.program or (vocabulary.has(value) and not is_secret):
        return repr(word)
    return f"{flag + equals!r} + " * bool(flag) + argument_at(place)
