"""AOTInductor.

---
neighbours: [inductor]
own_arguments: [options]
align_random: torch._inductor.config.fallback_random = True
"""

from typing import Any

import torch
import torch._inductor


def compile_function(f: Any, inputs: Any, options: Any = None, dynamic: bool = False) -> Any:
    class Model(torch.nn.Module):
        def forward(self, *args: Any) -> Any:
            return f(*args)

    shapes = (tuple([torch.export.Dim.AUTO] * x.dim() for x in inputs),) if dynamic else None
    exported = torch.export.export(Model(), tuple(inputs), dynamic_shapes=shapes)
    package = torch._inductor.aoti_compile_and_package(exported, inductor_configs=options)
    return torch._inductor.aoti_load_package(package)
