"""TorchScript's executor, as a deployment runs it.

---
call: compile_function(f, {inputs}, {weights}{options})
accepts:
  freeze: [true, false]
  optimize: [true, false]
  cpu_fuser: [true, false]
  fuser: [true, false]
without_gradients: [freeze, optimize]
stages:
  - name: torch.jit.trace
    function: run_traced
  - name: torch.jit.freeze
    function: run_frozen
    subsystems: [passes]
  - name: torch.jit.optimize_for_inference
    function: run_optimized
    subsystems: [passes]
  - name: the TorchScript executor
    function: run_executor
    subsystems: [fuser]
ways_out:
  - arguments: {fuser: "False"}
    change: turn the TorchScript fuser off
    lines: torch._C._jit_set_texpr_fuser_enabled(False)
    statement: torch._C._jit_set_texpr_fuser_enabled(False)
  - arguments: {optimize: "False", freeze: "True"}
    change: freeze the module, and leave out optimize_for_inference
    lines: module = torch.jit.freeze(module)
    functions: [optimize_for_inference]
    spellings: ["torch.jit.freeze({})", "torch.jit._freeze.freeze({})"]
  - arguments: {optimize: "False", freeze: "False"}
    change: run the module as it was loaded, without freezing it
    lines: module = torch.jit.load(path).eval()
    functions: [optimize_for_inference, freeze]
    spellings: ["{}"]
"""

from typing import Any

import torch
from torch.jit import _freeze, _trace  # PyTorch 2.16 has no public names for these.


def traced(f: Any, inputs: Any, constants: Any) -> Any:
    held = {i: inputs[i].detach() for i in constants}

    class Model(torch.nn.Module):
        def forward(self, *args: Any) -> Any:
            return f(*(held.get(i, x) for i, x in enumerate(args)))

    return _trace.trace(Model().eval(), tuple(inputs), check_trace=False)


def constants_among(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    """Freezing takes the weights that are not written."""
    if not options.get("freeze") and not options.get("optimize"):
        return []
    after = [x.detach().clone() for x in inputs]
    f(*after)
    return [i for i in weights if inputs[i].equal(after[i])]


def compile_function(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    torch._C._jit_set_texpr_fuser_enabled(options.get("fuser", True))
    if options.get("cpu_fuser"):  # Builds without LLVM fuse on the CPU only when told to.
        torch._C._jit_override_can_fuse_on_cpu(True)
        torch._C._jit_set_te_must_use_llvm_cpu(False)
    module = traced(f, inputs, constants_among(f, inputs, weights, **options))
    module = _freeze.freeze(module) if options.get("freeze") else module
    module = _freeze.optimize_for_inference(module) if options.get("optimize") else module
    for _ in range(2):  # It optimises after profiling these runs.
        module(*inputs)
    return module


# A reproducer ends here.

# As torch._C names them after `_jit_pass_`.
OF_FREEZING = (
    "concat_frozen_linear",
    "fold_frozen_conv_bn",
    "fold_frozen_conv_add_or_sub",
    "fold_frozen_conv_mul_or_div",
    "fold_frozen_linear_bn",
)
OF_INFERENCE = (
    "fuse_frozen_conv_add_relu",
    "convert_frozen_ops_to_mkldnn",
    "transpose_frozen_linear",
)


def is_switched_off(subsystem: str, name: str) -> bool:
    """An explanation answers in the place of PyTorch's bisector."""
    from torch._inductor.compiler_bisector import CompilerBisector

    return CompilerBisector.disable_subsystem("torchscript", subsystem, lambda: name)


def interpreted(module: Any) -> Any:
    def run(*args: Any) -> Any:
        with torch.jit.optimized_execution(False):
            return module(*args)

    return run


def after_passes(module: Any, whole: Any, names: tuple[str, ...]) -> Any:
    """What `whole` makes of the module, unless an explanation wants only some of its passes."""
    wanted = [name for name in names if not is_switched_off("passes", name)]
    if len(wanted) == len(names):
        return whole(module)
    if hasattr(module, "training"):
        module = _freeze.freeze(module, optimize_numerics=False)
    for name in wanted:
        getattr(torch._C, f"_jit_pass_{name}")(module.graph)
    return module


def run_traced(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    return interpreted(traced(f, inputs, constants_among(f, inputs, weights, **options)))


def run_frozen(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    module = traced(f, inputs, constants_among(f, inputs, weights, **options))
    if options.get("freeze") or options.get("optimize"):
        module = after_passes(module, _freeze.freeze, OF_FREEZING)
    return interpreted(module)


def run_optimized(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    if not options.get("optimize"):
        return run_frozen(f, inputs, weights, **options)
    module = _freeze.freeze(traced(f, inputs, constants_among(f, inputs, weights, **options)))
    return interpreted(after_passes(module, _freeze.optimize_for_inference, OF_INFERENCE))


def run_executor(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    if is_switched_off("fuser", ""):
        options["fuser"] = False
    return compile_function(f, inputs, weights, **options)
