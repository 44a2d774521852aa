"""Checks the causes that reductions have printed: causes.py KEPT, after workarounds.py --keep KEPT.

Each condition with a short form must hold in a plain run of the case's own program, for some op
that the reproducer has too. Nothing of the reducer's own bookkeeping is used for that.
"""

import contextlib
import io
import itertools
import json
import multiprocessing
import os
import re
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CORPUS = Path(__file__).parent / "corpus"
sys.path.insert(0, str(CORPUS))

from programs import COMPILATION_OFF  # noqa: E402

SIZE = re.compile(r"(\w+)\.size\((-\d+)\)")
LAYERS_OF_INDUCTOR = {"inductor", "pass", "lowering", "scheduler", "codegen", "decomposition"}


class Calls(TorchDispatchMode):
    """Each op's name, arguments by name and tensors."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.inputs: tuple[torch.Tensor, ...] = ()
        self.seen: list[tuple[str, dict[str, Any], list[torch.Tensor]]] = []

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        if not hasattr(op, "overloadpacket"):
            return result
        named = dict(zip((each.name for each in op._schema.arguments), args)) | (kwargs or {})
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        self.seen.append((op.overloadpacket.__name__.strip("_"), named, tensors))
        return result


def size_rule_holds(rule: str, tensors: list[torch.Tensor]) -> bool:
    """A reduction drops dims, so those of the rule may be any, in their order."""
    terms = sorted(set(SIZE.findall(rule)), key=lambda term: (term[0], int(term[1])))
    names = sorted({name for name, _ in terms})

    def choices(name: str) -> Iterator[tuple[int, ...]]:
        count = sum(each == name for each, _ in terms)
        return (dims for x in tensors for dims in itertools.combinations(x.shape, count))

    for chosen in itertools.product(*(set(choices(name)) for name in names)):
        sizes = dict(zip(terms, itertools.chain(*chosen)))
        if eval(SIZE.sub(lambda match, sizes=sizes: str(sizes[match.groups()]), rule)):
            return True
    return False


def holds(when: str, calls: Calls, ops: set[str]) -> bool | None:
    """None for a condition that this cannot read."""
    own = [call for call in calls.seen if call[0] in ops] or calls.seen
    tensors = [x for _, _, each in own for x in each]
    if SIZE.search(when) and "'s" not in when:
        return size_rule_holds(when, tensors)
    if match := re.search(r"exceeds (2\*\*\d+|65504)", when):
        return any(x.abs().max() > eval(match[1]) for x in tensors if x.dtype != torch.bool)
    if match := re.search(r"values (above|below) (\S+)", when):
        sign = 1 if match[1] == "above" else -1
        return any((x * sign > float(match[2]) * sign).any() for x in tensors)
    if when.endswith("holds NaN"):
        return any(x.isnan().any() for x in tensors)
    if when.endswith("holds an infinity"):
        return any(x.isinf().any() for x in tensors)
    if when.endswith("is not contiguous"):
        return not all(x.is_contiguous() for x in tensors)
    if when.endswith("shares memory with another input") and calls.inputs:
        return len({x.untyped_storage().data_ptr() for x in calls.inputs}) < len(calls.inputs)
    if "storage offset" in when:
        offsets = {int(each) for each in re.findall(r"offset (\d+)", when)}
        return any((x.storage_offset() in offsets) != ("does not" in when) for x in tensors)
    if when.startswith("the dtype is"):
        return any(str(x.dtype).removeprefix("torch.") in re.findall(r"\w+", when) for x in tensors)
    argument = re.escape(when.replace(" is True", "=True")).replace("'", "['\"]")
    if re.search(rf"torch\.compile\(.*\b{argument}", Path("original.py").read_text()):
        return True
    if when.startswith("torch.") and " = " in when:
        return when.rpartition("config.")[2] in Path("original.py").read_text()
    if pairs := re.findall(r"(\w+)=([\w.-]+)", when):
        has = [
            str(named.get(k)) == v or named.get(k) == eval(v)
            for _, named, _ in own
            for k, v in pairs
        ]
        return not all(has) if "does not have" in when else any(has)
    if axes := re.findall(r"axis \[?(-?\d+)", when):
        given = [(named, each) for _, named, each in own if named.get("dim") is not None]
        is_over = [
            int(axis) % each[0].dim() == tree_leaves(named["dim"])[0] % each[0].dim()
            for named, each in given
            for axis in axes
        ]
        return not all(is_over) if "is not over" in when else any(is_over)
    return None


def check(file: Path) -> tuple[str, list[bool | None], list[bool]]:
    """A report, whether each condition holds, and whether a kernel is named where one is due."""
    result, folder = json.loads(file.read_text()), file.parents[1]
    if result["verdict"] != "mismatch" or not (result["stages"] or result["status"] == "finished"):
        return f"{folder.name}: unfinished", [], []
    conditions = [each["when"] for each in result["conditions"] if each["when"]]
    os.chdir(folder)
    exec(COMPILATION_OFF, {})
    sys.argv = ["program.py"]
    # Under a mode, `scan` has no backward. The calls until then are still the program's own.
    unfinished = contextlib.suppress(RuntimeError)
    with unfinished, Calls() as calls, contextlib.redirect_stdout(io.StringIO()):
        if conditions:
            calls.inputs = runpy.run_path("original.py", run_name="__main__").get("args", ())
    ops = {op["op"].strip("_") for op in (result["program"] or {}).get("ops", ())}
    verdicts = [holds(when, calls, ops) for when in conditions]
    culprit = result["culprit"] or {}
    lines = [f"{folder.name}: {[culprit.get(key) for key in ('layer', 'kernel', 'decision')]}"]
    words = {True: "holds", False: "FALSE", None: "not read"}
    lines += [f"    {words[verdict]}: {when}" for verdict, when in zip(verdicts, conditions)]
    is_wrong_number = result["symptom"]["kind"] in ("value", "gradient", "mutation")
    is_due = is_wrong_number and culprit.get("layer") in LAYERS_OF_INDUCTOR
    return "\n".join(lines), verdicts, [bool(culprit.get("kernel"))] * is_due


def main() -> int:
    verdicts: list[bool | None] = []
    named: list[bool] = []
    files = sorted(Path(sys.argv[1]).resolve().glob("*/out/result.json"))
    with multiprocessing.Pool(maxtasksperchild=1) as pool:
        for report, held, has_kernel in pool.imap(check, files):
            print(report, flush=True)
            verdicts += held
            named += has_kernel
    counts = [verdicts.count(each) for each in (True, False, None)]
    print("Conditions: {} hold, {} are false, {} were not read".format(*counts))
    print(f"The kernel is named for {sum(named)} of {len(named)} wrong results of Inductor's")
    return int(False in verdicts)


if __name__ == "__main__":
    sys.exit(main())
