"""ONNX Runtime, through torch.onnx.export.

---
call: compile_function(f, {inputs}, {weights}{options})
only_values: true
warms_up: true
accepts:
  provider: []
  opset: []
  level: [disable, basic, extended, all]
  optimize: [true, false]
  disabled: []
stages:
  - name: torch.export
    function: run_exported
    project: &pytorch {name: PyTorch, issues: "https://github.com/pytorch/pytorch/issues"}
  - name: onnx_exporter
    function: run_reference
    subsystems: [onnxscript_optimizer]
    project: *pytorch
  - name: onnxruntime_kernels
    function: run_kernels
    project: &runtime
      {name: ONNX Runtime, issues: "https://github.com/microsoft/onnxruntime/issues"}
  - name: onnxruntime_optimizers
    function: run_optimizers
    subsystems: [graph_optimizers]
    project: *runtime
files:
  model.onnx: model_bytes
options:
  opset: {subject: the opset, values: ["18", "23"]}
ways_out:
  - subsystem: graph_optimizers
    arguments: {disabled: "[{application}]"}
    change: run without the optimizer {application}
    lines: onnxruntime.InferenceSession(path, disabled_optimizers=[{application}])
  - arguments: {optimize: "False"}
    change: export with optimize=False
    lines: torch.onnx.export(model, args, path, dynamo=True, optimize=False)
  - arguments: {opset: "23"}
    change: export with opset_version=23
    lines: torch.onnx.export(model, args, path, dynamo=True, opset_version=23)
  - arguments: {level: '"basic"'}
    change: run with only the basic graph optimizations
    lines: options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
  - arguments: {level: '"disable"'}
    change: run without graph optimizations
    lines: options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
"""

from typing import Any

import onnxruntime as ort
import torch


class Model(torch.nn.Module):
    def __init__(self, f: Any, inputs: Any, weights: Any) -> None:
        super().__init__()
        # Weights become initializers, which many optimizers need.
        self.f, self.held = f, [x.data if i in weights else None for i, x in enumerate(inputs)]

    def feed(self, inputs: Any) -> Any:
        return tuple(x.data for x, held in zip(inputs, self.held) if held is None)

    def forward(self, *args: Any) -> Any:
        given = iter(args)
        return self.f(*(next(given) if held is None else held for held in self.held))


def export(model: Any, inputs: Any, opset: Any = None, optimize: bool = True, **_: Any) -> Any:
    options: Any = {"opset_version": opset, "optimize": optimize, "verbose": False}
    return torch.onnx.export(model.eval(), model.feed(inputs), dynamo=True, **options)


def session(file: Any, provider: str = "CPU", level: str = "all", **options: Any) -> Any:
    providers = [provider.removesuffix("ExecutionProvider") + "ExecutionProvider"]
    settings = ort.SessionOptions()
    name = "ORT_DISABLE_ALL" if level == "disable" else f"ORT_ENABLE_{level.upper()}"
    settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, name)
    disabled = options.get("disabled", [])
    started = ort.InferenceSession(file, settings, providers, disabled_optimizers=disabled)
    if providers[0] not in started.get_providers():  # It falls back to the CPU by itself.
        raise ModuleNotFoundError(f"this onnxruntime cannot use {providers[0]}")
    return started


def compile_function(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    model = Model(f, inputs, weights)
    program = export(model, inputs, **options)
    program.initialize_inference_session(lambda file: session(file, **options))

    def run(*args: Any) -> Any:
        outputs = [y.to(inputs[0].device) if inputs else y for y in program(*model.feed(args))]
        return outputs[0] if len(outputs) == 1 else outputs

    return run


# A reproducer ends here.

# Those that are part of a RuleBasedTransformer, and so are missing from the log.
RULES = (
    "EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination "
    "CastElimination CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion "
    "FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion "
    "ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion ClipQuantRewrite ReluQuantRewrite "
    "LabelEncoderFusion"
)


def is_switched_off(subsystem: str, name: str) -> bool:
    """An explanation answers in the place of PyTorch's bisector."""
    from torch._inductor.compiler_bisector import CompilerBisector

    return CompilerBisector.disable_subsystem("onnxruntime", subsystem, lambda: name)


def run_exported(f: Any, inputs: Any, weights: Any, **_: Any) -> Any:
    model = Model(f, inputs, weights)
    exported = torch.export.export(model, model.feed(inputs), strict=False).module()
    return lambda *args: exported(*model.feed(args))


def run_reference(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    from onnx.reference import ReferenceEvaluator

    if options.get("optimize", True) and is_switched_off("onnxscript_optimizer", ""):
        options["optimize"] = False
    model = Model(f, inputs, weights)
    evaluator = ReferenceEvaluator(export(model, inputs, **options).model_proto)

    def run(*args: Any) -> Any:
        arrays = [x.numpy(force=True) for x in model.feed(args)]
        outputs: Any = evaluator.run(None, dict(zip(evaluator.input_names, arrays)))
        return [torch.tensor(y.copy()).to(args[0].device if args else "cpu") for y in outputs]

    return run


def run_kernels(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    return compile_function(f, inputs, weights, **{**options, "level": "disable"})


def optimizers(model: bytes) -> dict[str, bool]:
    """Whether each changes the model. Only ONNX Runtime's log tells, on the process's stderr."""
    import os
    import re
    import tempfile

    def optimized(disabled: list[str], severity: int) -> bytes:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            settings = ort.SessionOptions()
            settings.optimized_model_filepath, settings.log_severity_level = file.name, severity
            ort.InferenceSession(model, settings, disabled_optimizers=disabled)
            return file.read()

    with tempfile.TemporaryFile("w+") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            whole = optimized([], 0)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        found: dict[str, bool] = {}
        for name, changed in re.findall(r"GraphTransformer (\S+) modified: (\d)", log.read()):
            found[name] = found.get(name, False) or changed == "1"
    has_rules = any(changes for name, changes in found.items() if "RuleBased" in name)
    rules = {rule: has_rules and optimized([rule], 3) != whole for rule in RULES.split()}
    if any(rules.values()):
        found = {name: changes for name, changes in found.items() if "RuleBased" not in name}
    return {**rules, **found}


def run_optimizers(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    found = optimizers(model_bytes(f, inputs, weights, **options))
    off = [name for name in found if found[name] and is_switched_off("graph_optimizers", name)]
    # Another must not step in for one that is off.
    off += [name for name in found if off and not found[name] and "RuleBased" not in name]
    options["disabled"] = [*options.get("disabled", []), *off]
    return compile_function(f, inputs, weights, **options)


def model_bytes(f: Any, inputs: Any, weights: Any, **options: Any) -> bytes:
    program = export(Model(f, inputs, weights), inputs, **options)
    return bytes(program.model_proto.SerializeToString())


def warm_up() -> None:
    """The first export takes seconds. A session would start threads, which no fork survives."""
    model_bytes(torch.relu, [torch.ones(2)], [])
