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


def session(file: Any, settings: Any = None, level: str = "all", **options: Any) -> Any:
    provider = options.get("provider", "CPU").removesuffix("ExecutionProvider")
    # With TF32, which is its default, it would round more coarsely than PyTorch does.
    providers = [(f"{provider}ExecutionProvider", {"use_tf32": "0"} if provider == "CUDA" else {})]
    settings = settings or ort.SessionOptions()
    name = "ORT_DISABLE_ALL" if level == "disable" else f"ORT_ENABLE_{level.upper()}"
    settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, name)
    disabled = options.get("disabled", [])
    started = ort.InferenceSession(file, settings, providers, disabled_optimizers=disabled)
    if providers[0][0] not in started.get_providers():  # It falls back to the CPU by itself.
        raise ModuleNotFoundError(f"this onnxruntime cannot use {providers[0][0]}")
    started.disable_fallback()
    return started


def results(program: Any, outputs: Any, inputs: Any) -> Any:
    """ONNX holds a complex number as a pair."""
    exported = program.exported_program
    values = {node.name: node.meta.get("val") for node in exported.graph.nodes}
    traced = [values[name] for name in exported.graph_signature.user_outputs if name in values]
    pairs = [i for i, y in enumerate(traced) if torch.is_tensor(y) and y.is_complex()]
    outputs = [torch.view_as_complex(y) if i in pairs else y for i, y in enumerate(outputs)]
    outputs = [y.to(inputs[0].device) if inputs else y for y in outputs]
    return outputs[0] if len(outputs) == 1 else outputs


def compile_function(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    model = Model(f, inputs, weights)
    program = export(model, inputs, **options)
    program.initialize_inference_session(lambda file: session(file, **options))
    return lambda *args: results(program, program(*model.feed(args)), inputs)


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


def as_array(x: Any) -> Any:
    """NumPy itself has no bfloat16 or float8."""
    from onnxscript import ir

    return ir.tensor(torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).numpy()


def as_tensor(array: Any) -> Any:
    bits = torch.tensor(array.copy().view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def run_reference(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    from onnx.reference import ReferenceEvaluator

    if options.get("optimize", True) and is_switched_off("onnxscript_optimizer", ""):
        options["optimize"] = False
    model = Model(f, inputs, weights)
    program = export(model, inputs, **options)
    evaluator = ReferenceEvaluator(program.model_proto)

    def run(*args: Any) -> Any:
        arrays = map(as_array, model.feed(args))
        outputs: Any = evaluator.run(None, dict(zip(evaluator.input_names, arrays)))
        return results(program, map(as_tensor, outputs), inputs)

    return run


def run_kernels(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    return compile_function(f, inputs, weights, **{**options, "level": "disable"})


def optimized(file: str, options: Any, without: list[str]) -> bytes:
    from pathlib import Path

    settings = ort.SessionOptions()
    settings.optimized_model_filepath, settings.log_severity_level = f"{file}.optimized.onnx", 3
    settings.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "optimized.data"
    )
    # What TensorRT and its like have compiled cannot be saved, and the rules come before them.
    provider = "CUDA" if options.get("provider", "").startswith("CUDA") else "CPU"
    disabled = [*options.get("disabled", []), *without]
    session(file, settings, **{**options, "provider": provider, "disabled": disabled})
    return Path(settings.optimized_model_filepath).read_bytes()


def optimizers(file: str, options: Any) -> dict[str, bool]:
    """Whether each changes the model. Only ONNX Runtime's log tells, on the process's stderr."""
    import os
    import re
    import tempfile

    verbose = ort.SessionOptions()
    verbose.log_severity_level = 0
    with tempfile.TemporaryFile("w+") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            session(file, verbose, **options)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        found: dict[str, bool] = {}
        for name, changed in re.findall(r"GraphTransformer (\S+) modified: (\d)", log.read()):
            found[name] = found.get(name, False) or changed == "1"
    has_rules = any(changes for name, changes in found.items() if "RuleBased" in name)
    whole = has_rules and optimized(file, options, [])
    rules = {
        rule: has_rules and optimized(file, options, [rule]) != whole for rule in RULES.split()
    }
    if any(rules.values()):
        found = {name: changes for name, changes in found.items() if "RuleBased" not in name}
    return {**rules, **found}


def run_optimizers(f: Any, inputs: Any, weights: Any, **options: Any) -> Any:
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        # A model of over 2 GB cannot hold its own weights.
        file = f"{folder}/model.onnx"
        export(Model(f, inputs, weights), inputs, **options).save(file, external_data=True)
        found = optimizers(file, options)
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
