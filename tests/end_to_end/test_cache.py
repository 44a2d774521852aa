"""The cache that runs share."""

import errno
import fcntl
import os
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, around_tanh, command, result_of, run_python, save

from torch_reduce.worker import lasting_cache

BUILD_CUT_SHORT = """
import sys
from torch._inductor import cpp_builder
from torch_reduce.internals import caches

caches.build_atomically()
cpp_builder.run_compile_cmd(f"sh -c 'echo half > $2; exit {sys.argv[2]}' sh -o {sys.argv[1]}", ".")
"""

PROBES = """
from torch._inductor import cpu_vec_isa
from torch_reduce.internals import caches

cpu_vec_isa.VecISA.check_build = lambda _, code: print(code, end=" ") or code == "good"
caches.remember_probes("any")
print(*(cpu_vec_isa.VecAVX2().check_build(code) for code in ["good", "bad"] * 2))
"""


def test_a_probe_that_has_worked_is_not_repeated():
    said = run_python("-c", PROBES, env=os.environ | {"TMPDIR": str(Path.cwd())}).stdout
    assert said == "good bad bad True False True False\n"


def test_only_a_run_without_the_flag_keeps_anything(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("xdg").absolute()))
    check = ["check", *save(around_tanh, torch.ones(2, 2)), "--backend"]
    command(*check, f"{FAULTS}/backends.py:wrong_tanh", "--no-cache", status=1)
    assert not Path("xdg").exists()
    command(*check, "eager")
    assert Path("xdg/torch-reduce/kernels", lasting_cache.toolchain()).is_dir()


def test_another_compiler_gets_another_folder(monkeypatch):
    before = lasting_cache.toolchain()
    monkeypatch.setenv("CXX", "true")
    assert lasting_cache.toolchain() != before


def test_the_longest_unused_go_first_and_none_that_is_in_use():
    for age, name in enumerate(["new", "old", "held"]):
        Path(name).mkdir()
        Path(name, "kernel").write_bytes(bytes(600))
        Path(f"{name}.lock").touch()
        os.utime(f"{name}.lock", (0, 1000 - age))
    with Path("held.lock").open() as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        lasting_cache.trim(Path(), most_bytes=1000)
    assert sorted(folder.name for folder in Path().glob("*/") if folder.is_dir()) == ["held", "new"]


def test_half_a_binary_never_gets_its_name():
    binary = Path("kernel.so").absolute()
    assert run_python("-c", BUILD_CUT_SHORT, binary, 1).returncode != 0
    assert not binary.exists()


@pytest.mark.parametrize("fails_when_fresh", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_early_run_of_the_reproducer_is_a_fresh_process_and_is_not_repeated(fails_when_fresh):
    Path("cache/inductor").mkdir(parents=True)  # An isolated run writes there for real.
    log = Path("cache/inductor/fresh runs").absolute()
    Path("backend.py").write_text(
        "import sys\n"
        "def compile_function(f, inputs):\n"
        "    is_fresh = 'torch_reduce' not in sys.modules\n"
        f"    open({str(log)!r}, 'a').write('.' * is_fresh)\n"
        f"    return f if is_fresh and {not fails_when_fresh} else lambda x: f(x) + 1\n"
    )
    model = save(torch.sin, torch.ones(1))
    result = result_of(
        *model, "--backend", "backend.py", "--jobs", 4, "--no-explain", "--cache=cache"
    )
    assert result["verified"] == fails_when_fresh
    assert (log.read_text() == ".") == fails_when_fresh


def test_the_cache_is_locked_as_nfs_allows(monkeypatch):
    def flock(file, operation):
        if not (file.readable() if operation & fcntl.LOCK_SH else file.writable()):
            raise OSError(errno.EBADF, "Bad file descriptor")

    monkeypatch.setattr(fcntl, "flock", flock)
    assert lasting_cache.claim(Path("kernels")).is_dir()
