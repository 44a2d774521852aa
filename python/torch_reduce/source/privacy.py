"""What a reproducer takes from its surroundings, and what of that its fault's message may quote."""

from __future__ import annotations

import ast
import os
import re

from ..common.vocabulary import QUOTED, Vocabulary
from .imports import PYTORCH, module_of
from .scopes import Scopes
from .size import READS_OUTSIDE
from .syntax import dotted, find, last_name, words_in

HIDDEN = "<hidden>"
# With only these, a program can hold no string that its own text lacks.
SELF_CONTAINED = {
    *PYTORCH,
    *("__future__", "abc", "collections", "contextlib", "copy", "dataclasses", "enum"),
    *("functools", "itertools", "math", "operator", "random", "threading", "types", "typing"),
}
READERS = {*READS_OUTSIDE, "genfromtxt", "fromfile", "input", "environ", "__import__", "hub"}
PART_OF_NUMBER = re.compile(r"\d+[ej]?")
LONGEST_PLAIN_NUMBER = 8


def is_self_contained(scopes: Scopes) -> bool:
    modules = (module_of(alias, scopes.parent[alias]) for alias in find(scopes.tree, ast.alias))
    packages = {module.partition(".")[0] for module in modules}
    return packages <= SELF_CONTAINED and READERS.isdisjoint(words_in(scopes.tree))


def words_own_errors(tree: ast.Module) -> bool:
    checks = (last_name(call.func) for call in find(tree, ast.Call))
    return (
        any(each.msg for each in find(tree, ast.Assert))
        or bool(find(tree, ast.Raise))
        or any(name.startswith(("_assert", "_check")) for name in checks)
    )


def private_parts(message: str, text: str, *, is_exception: bool) -> list[str]:
    """The parts of a message about that program that its surroundings may have supplied."""
    scopes, vocabulary = Scopes(ast.parse(text)), Vocabulary(text)
    if is_self_contained(scopes):
        return []
    # A program can put anything into its own errors, ordinary words included, without quotes.
    is_strict = is_exception and words_own_errors(scopes.tree)
    opening, _, rest = message.partition(":") if is_exception else ("", "", message)

    def is_known(word: str) -> bool:
        if PART_OF_NUMBER.fullmatch(word) and not is_exception:
            return True
        if word.isdigit():
            return len(word) <= LONGEST_PLAIN_NUMBER
        return word in text if is_strict else vocabulary.has_word(word)

    quoted = [match[2] for match in QUOTED.finditer(rest) if not vocabulary.has(match[2])]
    tokens = re.findall(r"""[^\s'"`,;()\[\]{}]+""", QUOTED.sub(" ", rest))
    bare = [token for token in tokens if not all(map(is_known, re.findall(r"\w+", token)))]
    return sorted({*quoted, *bare} - {opening}, key=lambda part: (-len(part), part))


def without_private_parts(message: str, text: str) -> str:
    for part in private_parts(message, text, is_exception=True):
        message = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", HIDDEN, message)
    return message


def variables_read(tree: ast.Module, added: dict[str, str]) -> list[str]:
    """Those of the environment that are set, and that the program names."""
    keys: list[ast.AST] = [
        node.slice
        for node in find(tree, ast.Subscript)
        if last_name(node.value) == "environ" and isinstance(node.ctx, ast.Load)
    ]
    for call in find(tree, ast.Call):
        keys += call.args[:1] * dotted(call.func).endswith(("getenv", "environ.get"))
    names = {str(key.value) for key in keys if isinstance(key, ast.Constant)}
    return sorted(names & {*os.environ, *added})


def spells_tensor_values(tree: ast.Module) -> bool:
    calls = (call for call in find(tree, ast.Call) if dotted(call.func) == "torch.tensor")
    return any(find(call.args[:1], ast.Constant) for call in calls)
