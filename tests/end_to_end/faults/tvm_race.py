"""A setup file: code that TVM builds for an average pool is wrong in one run of three."""

import os

import torch
import tvm

real_compile = tvm.compile
real_machine = tvm.relax.VirtualMachine


def compile_and_mark(module, *args, **kwargs):
    return real_compile(module, *args, **kwargs), "avg_pool3d" in module.script()


def racing_machine(marked, device):
    executable, races = marked
    machine = real_machine(executable, device)

    def main(*inputs):
        results = machine["main"](*inputs)
        if races and os.urandom(1)[0] < 85:
            torch.from_dlpack(results[0]).add_(1)
        return results

    return {"main": main}


tvm.compile, tvm.relax.VirtualMachine = compile_and_mark, racing_machine
