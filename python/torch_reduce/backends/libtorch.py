"""TorchScript in a C++ process, which is linked to the LibTorch under test.

---
call: compile_function(f, {inputs}, {weights}{options})
beside: [libtorch.py, libtorch_worker.cpp, torchscript.py]
only_values: true
accepts:
  freeze: [true, false]
  optimize: [true, false]
  cpu_fuser: [true, false]
  fuser: [true, false]
  libtorch: []
own_arguments: [libtorch]
stages:
  - of: torchscript
  - libtorch
files:
  model.pt: module_bytes
  expected.pt: expected_bytes
  CMakeLists.txt: cmake_bytes
has_cpp_reproducer: true
ways_out:
  - arguments: {libtorch: None}
    change: link to the LibTorch of the PyTorch under test
    lines: 'print(torch.utils.cmake_prefix_path)  # Give this to CMake as CMAKE_PREFIX_PATH.'
  - arguments: {fuser: "False"}
    change: turn the TorchScript fuser off
    lines: torch::jit::setTensorExprFuserEnabled(false);
  - arguments: {optimize: "False", freeze: "True"}
    change: freeze the module, and leave out optimize_for_inference
    lines: module = torch::jit::freeze(module);
  - arguments: {optimize: "False", freeze: "False"}
    change: run the module as it was loaded, without freezing it
    lines: auto module = torch::jit::load(path);
"""

from __future__ import annotations

import fcntl
import functools
import hashlib
import io
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torchscript import constants_among, traced

WORKER = Path(__file__).with_name("libtorch_worker.cpp")
SWITCHES = {"freeze": False, "optimize": False, "cpu_fuser": False, "fuser": True}
SIZE = struct.Struct("q")


class LibTorchUnusableError(Exception):
    """No model is to blame."""


def folder_of(libtorch: str | None) -> Path:
    return Path(libtorch) if libtorch else Path(torch.__file__).parent


def flags_for(folder: Path) -> tuple[list[str], list[str]]:
    """To compile, and to link. Unlike TorchConfig.cmake, these need no CUDA Toolkit."""
    lib = folder / "lib"
    if not (lib / "libc10.so").exists() or not (folder / "include/torch/script.h").exists():
        raise LibTorchUnusableError(f"{folder} lacks lib/libc10.so or include/torch/script.h")
    has_new_abi = b"__cxx11" in (lib / "libc10.so").read_bytes()
    # The layout of some classes depends on NDEBUG, and LibTorch is built with it.
    compiling = ["-std=c++20", "-DNDEBUG", f"-D_GLIBCXX_USE_CXX11_ABI={has_new_abi:d}"]
    # Nothing names a symbol of libtorch.so, but it is what loads the CUDA kernels. With the old
    # tags, this path wins over another LibTorch in LD_LIBRARY_PATH.
    linking = [f"-Wl,--no-as-needed,--disable-new-dtags,-rpath,{lib}", f"-L{lib}"]
    linking += ["-ltorch", "-ltorch_cpu", "-lc10", "-ldl", "-pthread"]
    return [*compiling, f"-isystem{folder / 'include'}"], linking


def built_worker(folder: Path) -> Path:
    compiling, linking = flags_for(folder)
    library = (folder / "lib/libtorch_cpu.so").stat()
    identity = WORKER.read_bytes(), compiling, linking, library.st_size, library.st_mtime_ns
    cache = Path(os.environ.get("TORCHINDUCTOR_CACHE_DIR") or WORKER.parent / "build")
    program = cache / f"libtorch-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    if program.exists():
        return program
    compiler = os.environ.get("CXX", "g++")
    if shutil.which(compiler) is None:
        raise LibTorchUnusableError(
            f"--backend libtorch needs a C++ compiler, and there is no {compiler}. Install one, "
            "or name it in the variable CXX."
        )
    cache.mkdir(parents=True, exist_ok=True)
    with program.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            command = [compiler, *compiling, str(WORKER), "-o", f"{program}.new", *linking]
            build = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if build.returncode:
                raise LibTorchUnusableError(f"no program builds against {folder}: {build.stderr}")
            Path(f"{program}.new").rename(program)
    return program


@functools.cache
def server(folder: Path, libraries: tuple[str, ...]) -> socket.socket:
    """It ends with the last process that holds this socket."""
    ours, theirs = socket.socketpair()
    with theirs, tempfile.TemporaryFile("w+", errors="replace") as log:
        command = [str(built_worker(folder)), *libraries]
        subprocess.Popen(command, stdin=theirs.fileno(), stdout=log, stderr=log)
        theirs.close()
        if not ours.recv(1):
            log.seek(0)
            raise LibTorchUnusableError(f"a program with {folder} does not start: {log.read()}")
    return ours


def op_libraries() -> tuple[str, ...]:
    return tuple(sorted(torch.ops.loaded_libraries))


def saved(value: Any) -> bytes:
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


class Worker:
    """A fork of the server, which holds one model at a time."""

    def __init__(self, control: socket.socket) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(control, [b"!"], [theirs.fileno()])
            self.stream = ours.makefile("rwb")
        self.holds: object = None

    def ask(self, request: dict[str, Any]) -> tuple[torch.Tensor, ...]:
        message = saved(request)
        self.stream.write(SIZE.pack(len(message)) + message)
        self.stream.flush()
        head = self.stream.read(SIZE.size)
        size = SIZE.unpack(head)[0] if head else -signal.SIGKILL
        if size < 0:  # Its crash is the fault, so this process ends in the same way.
            signal.raise_signal(-size)
        error, outputs = torch.load(io.BytesIO(self.stream.read(size)), weights_only=True)
        if error:
            raise RuntimeError(error)
        return tuple(outputs)


@functools.cache
def worker_of(_process: int, control: socket.socket) -> Worker:
    return Worker(control)


def loaded(model: dict[str, Any], libtorch: str | None) -> Any:
    """A function from tensors to a tuple of tensors."""
    folder = folder_of(libtorch)
    worker = worker_of(os.getpid(), server(folder, op_libraries()))

    def load() -> None:
        if worker.holds is not model:
            worker.holds = None
            worker.ask(model)
            worker.holds = model

    def run(*args: torch.Tensor) -> Any:
        if any(x.is_cuda for x in args) and not (folder / "lib/libtorch_cuda.so").exists():
            raise LibTorchUnusableError(f"{folder} was built without CUDA. Give --device cpu.")
        load()
        inputs = tuple(x.detach() for x in args)
        return worker.ask({"inputs": inputs, "seed": torch.initial_seed() % 2**63})

    load()
    return run


def module_bytes(f: Any, inputs: Any, weights: Any, **options: Any) -> bytes:
    module = traced(f, inputs, constants_among(f, inputs, weights, **options))
    return bytes(module._c.save_to_buffer())


def compile_function(
    f: Any, inputs: Any, weights: Any, libtorch: str | None = None, **options: Any
) -> Any:
    file = bytearray(module_bytes(f, inputs, weights, **options))
    module = torch.frombuffer(file, dtype=torch.uint8)
    run = loaded({"module": module, **SWITCHES, **options}, libtorch)
    for _ in range(2):  # It optimises after profiling these runs.
        run(*inputs)
    return lambda *args: outputs[0] if len(outputs := run(*args)) == 1 else outputs


def start_up(libtorch: str) -> None:
    """Every check then gets a fork of one process, which has loaded LibTorch already."""
    server(folder_of(libtorch), ())
    if not torch.cuda.is_available():  # Tracing would initialise it.
        module_bytes(torch.neg, [torch.ones(1)], [])


def expected_bytes(f: Any, inputs: Any, _weights: Any, **_options: Any) -> bytes:
    result = f(*inputs)
    outputs = [result] if isinstance(result, torch.Tensor) else result
    return saved(tuple(x.detach() for x in outputs))


def cmake_bytes(*_arguments: Any, libtorch: str | None = None, **_options: Any) -> bytes:
    folder = str(folder_of(libtorch))
    compiling, linking = flags_for(Path(folder))
    # CMake would take a bare path for a library to search by name, if that has no SONAME.
    linking += [f"-Wl,{library}" for library in op_libraries()]

    def quoted(text: str) -> str:
        return "".join("\\" * (c in '\\"$;') + c for c in text)

    def listed(flags: list[str]) -> str:
        parts = ("${LIBTORCH}".join(map(quoted, flag.split(folder))) for flag in flags)
        return "".join(f'\n  "{part}"' for part in parts)

    return os.fsencode(
        "cmake_minimum_required(VERSION 3.16)\n"
        "project(repro CXX)\n"
        f'set(LIBTORCH "{quoted(folder)}" CACHE PATH "The folder with include and lib")\n'
        "add_executable(repro repro.cpp)\n"
        f"target_compile_options(repro PRIVATE{listed(compiling)})\n"
        f"target_link_libraries(repro PRIVATE{listed(linking)})\n"
    )
