"""The TorchScript fuser.

---
has_compiled: '"TensorExprGroup" in str(torch._C._last_executed_optimized_graph())'
otherwise: the TorchScript fuser fused nothing, so there is nothing to compare
"""

from typing import Any

import torch


def compile_function(f: Any, inputs: Any) -> Any:
    # Builds without LLVM fuse on the CPU only when told to.
    torch._C._jit_override_can_fuse_on_cpu(True)
    torch._C._jit_set_te_must_use_llvm_cpu(False)
    # PyTorch 2.16 has no public name for it.
    traced = torch.jit._trace.trace(f, tuple(inputs), check_trace=False)
    for _ in range(2):  # It fuses after profiling these runs.
        traced(*inputs)
    return traced
