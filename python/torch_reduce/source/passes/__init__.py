"""The passes, in the order in which they run."""

from __future__ import annotations

from ..editing import Pass
from . import (
    arguments,
    backends,
    blocks,
    classes,
    coverage,
    expressions,
    functions,
    loops,
    parameters,
    parts,
    ranks,
    remarks,
    sizes,
    statements,
    values,
    variables,
)

PASSES: dict[str, Pass] = {
    "backend": backends.use_earlier_stage,
    "device": backends.move_to_cpu,
    "coverage": coverage.drop_what_did_not_run,
    "remarks": remarks.drop_remarks,
    "constants": values.fold_constants,
    "parts": parts.compile_a_part,
    "loops": loops.shorten_loops,
    "statements": statements.drop_statements,
    "ranks": ranks.drop_other_ranks,
    "blocks": blocks.unwrap_blocks,
    "inputs": values.cut_inputs,
    "expressions": expressions.hoist_operands,
    "values": values.replace_by_values,
    "parameters": parameters.drop_parameters,
    "classes": classes.simplify_classes,
    "functions": functions.inline_functions,
    "arguments": arguments.drop_arguments,
    "sizes": sizes.shrink_sizes,
    "variables": variables.inline_variables,
}
