"""AOTInductor's packages and torch.export's archives. It imports little until one is made."""

from __future__ import annotations

import functools
import hashlib
import importlib
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

from ..internals import patches
from .places import place_of

if TYPE_CHECKING:
    from .watcher import Watcher

Watch = Callable[[], "Watcher"]
LOADED_PROGRAMS: dict[str, None] = {}  # The files that torch.export.load has read, in order.


def is_path(file: object) -> bool:
    return isinstance(file, (str, os.PathLike))


def save_unwatched(program: Any, file: Any) -> None:
    save = sys.modules["torch.export"].save
    getattr(save, "unwatched", save)(program, file)


def watch_archives(watch: Watch) -> None:
    export: Any = importlib.import_module("torch.export")
    save = export.save

    @functools.wraps(save)
    def save_and_tell(program: Any, f: Any, **options: Any) -> None:
        save(program, f, **options)
        events = watch().events
        if is_path(f):  # The program may remove it again.
            copy = shutil.copy(f, Path(tempfile.mkdtemp(dir=events.folder), "model.pt2"))
            events.write_status()
            events.tell("archive", file=str(copy), place=place_of(Path(f).name, 1))

    load = export.load

    @functools.wraps(load)
    def load_and_note(f: Any, *args: Any, **options: Any) -> Any:
        program = load(f, *args, **options)
        if is_path(f):
            LOADED_PROGRAMS[os.path.realpath(f)] = None
        return program

    export.load = load_and_note
    vars(save_and_tell)["unwatched"] = save
    export.save = save_and_tell


def watch_onnx_exports(watch: Watch) -> None:
    onnx: Any = sys.modules["torch.onnx"]
    export = onnx.export

    @functools.wraps(export)
    def tell_and_export(model: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        exporting, events, program = sys.modules["torch.export"], watch().events, model
        if not isinstance(model, exporting.ExportedProgram):
            given = args if isinstance(args, tuple) else (args,)
            program = exporting.export(model, given, options.get("kwargs"), strict=False)
        file = Path(tempfile.mkdtemp(dir=events.folder), "model.pt2")
        save_unwatched(program, file)
        events.write_status()
        events.tell("archive", file=str(file), place=place_of("torch.onnx.export", 1))
        return export(model, args, *rest, **options)

    onnx.export = tell_and_export


def reference_file(watcher: Watcher, package: Any) -> Path:
    """By content, since a package may be moved, and loaded by another process."""
    content = Path(package).read_bytes() if is_path(package) else package.getvalue()
    return watcher.events.folder / f"{hashlib.sha1(content).hexdigest()}.pt2"


def watch_packages(watch: Watch) -> None:
    sites: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def make_and_keep(make: Any, /, program: Any, *args: Any, **options: Any) -> Any:
        from .exported_sites import make_package

        watcher = watch()
        package = make_package(watcher, program, functools.partial(make, program, *args, **options))
        if package is None:
            package = options.get("package_path") or str(
                Path(tempfile.mkdtemp(dir=watcher.events.folder), "model.pt2")
            )
            save_unwatched(program, package)
        elif is_path(package) or hasattr(package, "getvalue"):
            try:
                save_unwatched(program, reference_file(watcher, package))
            except Exception:  # Its calls are then reported as not compared.
                reference_file(watcher, package).unlink(missing_ok=True)
        return package

    @functools.cache
    def watch_calls_of(kind: Any) -> Any:
        call = kind.__call__
        kind.__call__ = lambda self, *a, **k: sites.get(self, call)(self, *a, **k)
        return call

    def load_and_watch(load: Any, /, path: Any, *args: Any, **options: Any) -> Any:
        from .exported_sites import Prebuilt, call_package, call_reference, load_reference

        watcher = watch()
        if not watcher.conditions.runs_own_compilers:
            module = load_reference(path) or load_reference(watcher.request.reference)
            return (
                load(path, *args, **options) if module is None else call_reference(watcher, module)
            )
        model: Any = load(path, *args, **options)
        is_known = is_path(path) or hasattr(path, "getvalue")
        reference = load_reference(reference_file(watcher, path)) if is_known else None
        call = watch_calls_of(model.__class__)
        if reference is None and is_path(path):
            sites[model] = Prebuilt(watcher, os.path.realpath(path), call, LOADED_PROGRAMS)
        else:
            sites[model] = call_package(watcher, reference, call)
        return model

    patches.MAKE_PACKAGE.around(make_and_keep)
    patches.LOAD_PACKAGE.around(load_and_watch)
