"""Replaces a block by its body, and drops its branches and handlers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..editing import Edit, PassContext
from ..syntax import but


def unwrap_blocks(program: PassContext) -> Iterator[Edit]:
    for node in program.all(ast.stmt):
        if isinstance(node, (ast.With, ast.If, ast.While)):
            yield Edit(program.label("unwrap", node), {node: node.body})
        if isinstance(node, ast.With) and len(node.items) > 1:
            for item in node.items:
                yield Edit(program.label("drop context", item), {item: []})
        if isinstance(node, ast.Try):
            body = [*node.body, *node.orelse, *node.finalbody]
            yield Edit(program.label("unwrap try", node.body[0]), {node: body})
            for handler in node.handlers:
                yield Edit(program.label("keep only", handler), {node: handler.body})
                yield Edit(program.label("drop", handler), {handler: []})
        if isinstance(node, ast.If) and node.orelse:
            yield Edit(program.label("keep else", node), {node: node.orelse})
            yield Edit(program.label("drop else", node), {node: but(node, orelse=[])})
