"""The Python library. It imports PyTorch late, so that the command starts quickly."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Literal, TypedDict, Union

from .engine import engine
from .results import Error, Progress, Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

PathLike = Union[str, "os.PathLike[str]"]
# Given a candidate and its arguments: whether it still fails. The candidate is a TorchScript
# module, or with candidate_format="pt2" an ExportedProgram.
Predicate = Callable[[Any, "tuple[Any, ...]"], bool]


class Options(TypedDict, total=False):
    """The command's options; docs/commands.md describes them."""

    inputs: PathLike
    input: Sequence[str]
    backend: str
    libtorch: PathLike
    reference: PathLike
    compile_options: Mapping[str, Any]
    device: str
    reference_device: str
    reference_dtype: Literal["float64"]
    reference_python: PathLike
    grad: bool
    setup: PathLike
    python: PathLike | Sequence[PathLike]
    versions: str
    rtol: float
    atol: float
    test: str
    candidate_format: Literal["pt", "pt2"]
    sanitize: str
    jobs: int
    timeout: float
    time_limit: float
    max_calls: int
    seed: int
    explain: bool
    workaround: bool
    unconfined: bool
    cache: PathLike | Literal[False]
    on_progress: Callable[[Progress], None]


def run(command: str, model: Any, args: Any, predicate: Predicate | None, options: Any) -> Result:
    from .live_model import LiveModel, load_candidate

    config = {name: value for name, value in options.items() if value is not None}
    on_progress = config.pop("on_progress", None)
    for step in {"explain", "workaround"} & config.keys():
        config[f"no_{step}"] = not config.pop(step)
    if config.get("cache") is False:
        config["no_cache"] = not config.pop("cache")
    config["compile_option"] = dict(config.pop("compile_options", {}))
    if "device" in config:
        config["device"] = str(config["device"])
    still_fails = (lambda folder: predicate(*load_candidate(folder))) if predicate else None
    if isinstance(model, (str, os.PathLike)):
        if isinstance(args, Mapping):
            raise Error("with a path, `args` is a command line; give a model's inputs as `inputs`")
        config.update(source=model, args=list(args))
        return engine().run(command, config, still_fails, on_progress)
    live = LiveModel(model, args, config)
    with tempfile.TemporaryDirectory(prefix="torch-reduce-") as folder:
        result = engine().run(command, live.write(Path(folder)), still_fails, on_progress)
    if result.verdict in ("match", "noise") and not predicate:
        return live.confirmed(result, needs_graph=command != "check")
    return result


def check(model: Any, args: Any = (), **options: Unpack[Options]) -> Result:
    """The verdict alone. `model` is a module, a function, an exported program or a path.

    `args` is a list of its positional arguments, or a dict of its keyword arguments.
    """
    return run("check", model, args, None, options)


def explain(model: Any, args: Any = (), **options: Unpack[Options]) -> Result:
    """The verdict and what triggers the fault, without reducing."""
    return run("explain", model, args, None, options)


def reduce(
    model: Any,
    args: Any = (),
    *,
    output: PathLike | None = None,
    predicate: Predicate | None = None,
    **options: Unpack[Options],
) -> Result:
    """Checks, reduces, explains and reports into the folder `output`, by default "reduced"."""
    # The caller's code need not expect several threads.
    defaults = {"jobs": 1, "candidate_format": "pt"} if predicate else {}
    return run("reduce", model, args, predicate, {**defaults, **options, "output": output})


def assert_compiled_close(
    model: Any, args: Any = (), *, output: PathLike | None = None, **options: Unpack[Options]
) -> None:
    """Fails if the compiled model differs by more than rounding, and leaves a reproducer."""
    __tracebackhide__ = True
    with contextlib.ExitStack() as unless_it_fails:
        if output is None:
            output = tempfile.mkdtemp(prefix="reduced-")
            unless_it_fails.callback(remove_without_reproducer, Path(output))
        result = reduce(model, args, output=output, **options)
    if result.verdict is None:
        raise Error("the time limit passed before there was a verdict")
    if result.found_fault:
        lines = [f"{result.kind}: {result.message}", *(entry.text for entry in result.conditions)]
        lines += [f"Workaround: {way.change}" for way in result.ways_out[:1]]
        raise AssertionError("\n".join([*lines, f"Reproducer: {result.reproducer}"]))


def remove_without_reproducer(folder: Path) -> None:
    if not (folder / "repro.py").exists():
        shutil.rmtree(folder)
