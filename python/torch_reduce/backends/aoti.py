"""AOTInductor. Like each file here, it is copied into the reproducer from its imports on."""

import torch
import torch._inductor


def compile_function(f, inputs, options=None):
    class Model(torch.nn.Module):
        def forward(self, *args):
            return f(*args)

    exported = torch.export.export(Model(), tuple(inputs))
    package = torch._inductor.aoti_compile_and_package(exported, inductor_configs=options)
    return torch._inductor.aoti_load_package(package)
