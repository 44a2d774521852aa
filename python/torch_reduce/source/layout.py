"""Prints a program as a person would."""

from __future__ import annotations

import ast
import io
import re
import tokenize

from .syntax import DEFINITIONS, IMPORTS, blocks_of, find, text_of

WIDTH = 100
INDENT = "    "
SIMPLE_STRING = re.compile(r"""([a-z]*)'([^'"\n]*)'""")


def lay_out(tree: ast.Module) -> str:
    plain = text_of(tree)
    tree = ast.parse(plain)
    lines = without_spare_brackets(plain.split("\n"), tree)
    starts = {node.lineno for node in find(tree, ast.stmt)}
    apart = lines_after_a_gap(tree)
    first_inside = {
        min(part.lineno for part in (first, *getattr(first, "decorator_list", [])))
        for node in ast.walk(tree)
        if isinstance(node, DEFINITIONS)
        for first in node.body[:1]
    }
    result: list[str] = []
    for number, line in enumerate(lines, 1):
        if number in apart and result and result[-1]:
            result.append("")
        if not line and number + 1 in first_inside:
            continue
        result += wrapped(with_double_quotes(line)) if number in starts else [line]
    text = "\n".join(result).strip("\n") + "\n"
    return text if ast.dump(ast.parse(text)) == ast.dump(tree) else plain + "\n"


def without_spare_brackets(lines: list[str], tree: ast.Module) -> list[str]:
    for node in find(tree, ast.Tuple):
        # Before Python 3.11 a tuple is always printed in brackets.
        line = lines[node.lineno - 1]
        if node.elts and isinstance(node.ctx, ast.Store) and len(line) == len(line.encode()):
            start, end = node.col_offset, node.end_col_offset or 0
            if (
                not line[:start].strip()
                and line[start] == "("
                and line[end - 1 :].startswith(") =")
            ):
                lines[node.lineno - 1] = line[:start] + line[start + 1 : end - 1] + line[end:]
    for statement in find(tree, ast.Assign) + find(tree, ast.Return):
        line, value = lines[statement.lineno - 1], statement.value
        if isinstance(value, ast.Tuple) and len(value.elts) > 1 and len(line) <= WIDTH:
            whole = text_of(value)
            if line.endswith(whole):
                lines[statement.lineno - 1] = line[: -len(whole)] + whole[1:-1]
    for call in find(tree, ast.Call):
        if [type(each) for each in (*call.args, *call.keywords)] == [ast.GeneratorExp]:
            whole = text_of(call.args[0])
            lines[call.lineno - 1] = lines[call.lineno - 1].replace(f"({whole})", whole)
    return lines


def lines_after_a_gap(tree: ast.Module) -> set[int]:
    gaps = set()
    blocks = [block for node in ast.walk(tree) for block in blocks_of(node)]
    for before, after in (pair for block in blocks for pair in zip(block, block[1:])):
        ends_imports = isinstance(before, IMPORTS) and not isinstance(after, IMPORTS)
        if (ends_imports or isinstance(before, DEFINITIONS)) and not isinstance(after, DEFINITIONS):
            gaps.add(after.lineno)
    return gaps


def tokens_of(line: str) -> list[tokenize.TokenInfo]:
    """Empty for the start of a string that goes on in the next line."""
    try:
        return list(tokenize.generate_tokens(io.StringIO(line).readline))
    except (tokenize.TokenError, SyntaxError):
        return []


def with_double_quotes(line: str) -> str:
    if "'" not in line or '"' in line or re.search(r"\bf'", line):
        return line
    for token in tokens_of(line):
        if token.type == tokenize.STRING and (simple := SIMPLE_STRING.fullmatch(token.string)):
            line = f'{line[: token.start[1]]}{simple[1]}"{simple[2]}"{line[token.end[1] :]}'
    return line


def wrapped(line: str) -> list[str]:
    """Opens the widest pair of brackets, and fills lines with its items."""
    if len(line) <= WIDTH or re.search(r"""\bf['"]""", line):
        return [line]
    opened: list[list[int]] = []
    pairs: list[list[int]] = []
    for token in tokens_of(line):
        if token.type != tokenize.OP:
            continue
        if token.string in "([{":
            opened.append([token.end[1]])
        elif token.string == "," and opened:
            opened[-1].append(token.end[1])
        elif token.string in ")]}" and opened:
            pairs.append([*opened.pop(), token.start[1]])
    cuts = max(pairs, key=lambda pair: pair[-1] - pair[0], default=[0, 0])
    if cuts[-1] - cuts[0] < WIDTH // 4:
        return [line]
    indent = line[: len(line) - len(line.lstrip())]
    rows: list[str] = []
    for start, end in zip(cuts, cuts[1:]):
        if rows and len(rows[-1]) + end - start <= WIDTH:
            rows[-1] += line[start:end]
        else:
            rows.append(indent + INDENT + line[start:end].strip())
    inner = [part for row in rows for part in wrapped(row)]
    return [line[: cuts[0]], *inner, indent + line[cuts[-1] :]]
