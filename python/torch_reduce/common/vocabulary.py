"""Tells the strings that code spells from those that a program was given, which may be secrets.

Nothing follows a string from the environment, the command line or a file to where it is used. So
the rule runs the other way: a string may be written down only if some code already holds it.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

SECRET_NAME = re.compile(r"(?i)token|secret|pass|key|credential|auth")
KEYWORD = re.compile(r"[\w.:-]{1,40}")
NUMBER = re.compile(r"[-+]?(?P<digits>\d[\d.]*)(e[-+]?\d+)?")
MOST_DIGITS = 5
QUOTED = re.compile(r"""(?<!\w)[bf]?(['"])((?:\\.|(?!\1).)*)\1""")


@functools.cache
def content_of(file: str) -> bytes:
    with contextlib.suppress(OSError):
        return Path(file).read_bytes()
    return b""


def loaded_files() -> list[str]:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    return [file for file in files if isinstance(file, str) and file.endswith(".py")]


def library_texts() -> Iterator[bytes]:
    """Of the installed code that is loaded, this package's included."""
    torch = getattr(sys.modules.get("torch"), "__path__", ())
    folders = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), *torch)
    for file in loaded_files():
        if "-packages/" in file or file.startswith(folders):
            yield content_of(file)


def is_in_a_library(*spellings: str) -> bool:
    wanted = [spelling.encode(errors="replace") for spelling in spellings]
    return any(spelling in text for text in library_texts() for spelling in wanted)


def is_short_number(text: str) -> bool:
    number = NUMBER.fullmatch(text)
    return number is not None and len(number["digits"].replace(".", "").strip("0")) <= MOST_DIGITS


class Vocabulary:
    """What a program's own text and the loaded libraries hold."""

    def __init__(self, program: str) -> None:
        self.program = program
        # A weak password may well be a word of some library.
        self.secrets = {value for name, value in os.environ.items() if SECRET_NAME.search(name)}
        self.replacements: dict[str, str] = {}

    def has(self, text: str) -> bool:
        if text in self.program or not any(map(str.isalnum, text)):
            return True
        if text in self.secrets:
            return False
        return all(map(self.is_keyword, text.split(",")))

    def is_keyword(self, text: str) -> bool:
        """Such as "silu" or "max-autotune", which mean something to a library."""
        if is_short_number(text):
            return True
        return bool(KEYWORD.fullmatch(text)) and is_in_a_library(f'"{text}"', f"'{text}'")

    def has_word(self, word: str) -> bool:
        return word in self.program or (word not in self.secrets and is_in_a_library(word))

    def neutral(self, text: str) -> str:
        """The text itself if it may be written. Different ones stay different."""
        if text not in self.replacements:
            names = (f"text{number}" for number in range(1, sys.maxsize))
            taken = self.replacements.values()
            unused = (name for name in names if name not in self.program and name not in taken)
            self.replacements[text] = text if self.has(text) else next(unused)
        return self.replacements[text]

    def neutral_in(self, expression: str) -> str:
        """The same for each string in a Python expression."""
        if not QUOTED.search(expression):
            return expression
        tree = ast.parse(expression, mode="eval")
        before = ast.dump(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                node.value = self.neutral(node.value)
            elif isinstance(node, ast.Constant) and isinstance(node.value, bytes):
                node.value = self.neutral(node.value.decode("latin-1")).encode("latin-1")
        return expression if ast.dump(tree) == before else ast.unparse(tree)
