"""A setup file: the part of Triton's toolchain that PLANTED_IN names misreads one constant."""

import os

from torch._inductor import config
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from triton.backends.nvidia.compiler import CUDABackend

PART = os.environ["PLANTED_IN"]
make_ptx, make_cubin = CUDABackend.make_ptx, CUDABackend.make_cubin
config.compile_threads = 1


def misread(ptx):
    return ptx.replace("0f449A5000", "0f45870C00")  # 1234.5 and 4321.5


def make_wrong_ptx(backend, source, metadata, options, *rest):
    ptx = make_ptx(backend, source, metadata, options, *rest)
    is_wrong = {
        "llvm": "DISABLE_LLVM_OPT" not in os.environ,
        "triton": True,
        "config": options.num_warps == 8,
    }
    return misread(ptx) if is_wrong.get(PART) else ptx


def make_wrong_cubin(backend, ptx, *rest):
    is_wrong = PART == "ptxas" and "DISABLE_PTXAS_OPT" not in os.environ
    return make_cubin(backend, misread(ptx) if is_wrong else ptx, *rest)


CUDABackend.make_ptx, CUDABackend.make_cubin = make_wrong_ptx, make_wrong_cubin
CachingAutotuner.bench = lambda _, launcher, *args, **kwargs: 1 / launcher.config.num_warps
