"""Apache TVM, through its Relax importer."""

from typing import Any

import torch
import tvm
from tvm.relax.frontend.torch import from_exported_program


def compile_function(f: Any, inputs: Any, target: Any = None) -> Any:
    class Model(torch.nn.Module):
        def forward(self, *args: Any) -> Any:
            return f(*args)

    place = inputs[0].device
    device = tvm.device(place.type, place.index or 0)
    target = tvm.target.Target(target or ("llvm" if place.type == "cpu" else place.type))
    module = from_exported_program(torch.export.export(Model(), tuple(inputs)))
    pipeline = tvm.relax.get_default_pipeline(target)
    machine = tvm.relax.VirtualMachine(tvm.compile(module, target, relax_pipeline=pipeline), device)

    def run(*args: Any) -> Any:
        copies = [x.detach().clone(memory_format=torch.contiguous_format) for x in args]
        results = machine["main"](*map(tvm.runtime.from_dlpack, copies))
        outputs = tuple(torch.from_dlpack(result).clone() for result in results)
        return outputs[0] if len(outputs) == 1 else outputs

    return run
