"""notebook.py FILE.ipynb runs its cells in order, without IPython. It imports nothing of ours."""

from __future__ import annotations

import ast
import builtins
import json
import linecache
import re
import sys
import types
from pathlib import Path
from typing import NamedTuple

MAGIC = re.compile(r"(\s*)(%%?|!)\s*(\w*)\s*(.*)")
TIMERS = ("time", "timeit", "capture", "prun")
# These change nothing that the cells compute.
IGNORED = {
    *("matplotlib", "load_ext", "reload_ext", "autoreload", "config", "precision", "tensorboard"),
    *("pip", "conda", "ls", "pwd", "who", "whos", "history", "xmode", "markdown", "html", "latex"),
}


class Cell(NamedTuple):
    name: str  # It stands for a file's. report/excerpt.cpp reads it.
    text: str
    tree: ast.Module


def in_python(line: str) -> str | None:
    """What stands for a line of IPython's own. None if nothing does."""
    if re.fullmatch(r"\??\??[\w.]+\??\??", line.strip()) and "?" in line:
        return "pass"
    if not (match := MAGIC.fullmatch(line)):
        return None
    indent, mark, name, rest = match.groups()
    if mark == "!" or name in IGNORED or (mark == "%%" and name in TIMERS):
        return f"{indent}pass"
    if name in TIMERS:
        return indent + re.sub(r"^(-[nrp] ?\d+ +|-[oq] +)*", "", rest)
    if name in ("env", "set_env") and (pair := re.fullmatch(r"(\w+)[= ]+([^${}]*)", rest)):
        return f"{indent}import os; os.environ[{pair[1]!r}] = {pair[2].strip()!r}"
    return None


def parsed(name: str, text: str) -> Cell:
    """Python's parser finds the lines that are not Python, so strings stay as they are."""
    lines = re.split(r"\r\n?|\n", text)
    if re.match(r"\s*%%(markdown|html|latex)\b", text):
        lines = []
    while True:
        try:
            return Cell(name, "\n".join(lines) + "\n", ast.parse("\n".join(lines), name))
        except SyntaxError as error:
            number = min(error.lineno or 1, len(lines))
            line = lines[number - 1]
            python = in_python(line)
            if python is None or python == line:
                raise ValueError(f"{name}:{number} is not plain Python: {line.strip()}") from None
            lines[number - 1] = python


def cells_of(file: Path) -> list[Cell]:
    """Those with code, numbered among all. Raises ValueError."""
    try:
        cells = json.loads(file.read_bytes())["cells"]
        texts = {
            n: "".join(x["source"]) for n, x in enumerate(cells, 1) if x["cell_type"] == "code"
        }
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{file} is not a notebook of format 4: {error!r}") from None
    return [parsed(f"{file}:cell {number}", text) for number, text in texts.items()]


def run(file: Path) -> None:
    try:
        cells = cells_of(file)
    except ValueError as problem:
        sys.exit(str(problem))
    sys.argv, sys.path[0] = [""], str(file.parent)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, display=print)
    for name, text, tree in cells:
        # Triton and `inspect` read a function's text from there.
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(tree, name, "exec", dont_inherit=True), vars(main))


if __name__ == "__main__":
    run(Path(sys.argv[1]))
