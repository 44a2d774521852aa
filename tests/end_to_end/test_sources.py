"""Models and inputs in the forms that people have them."""

import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import FAULTS, HAS_TANH, around_tanh, result_of, save

import torch_reduce
from torch_reduce.capture.fx_graph import origin_of

WRONG_TANH = f"{FAULTS}/backends.py:wrong_tanh"


class Scripted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(
        self, pair: tuple[torch.Tensor, torch.Tensor], named: dict[str, torch.Tensor], n: int
    ):
        self.calls.add_(1)
        x = pair[0] + pair[1]
        for step in range(n):
            x = x.tanh() if step == 2 else x * named["scale"]
        return {"sorted": [x.sort().values]}


class Pair(torch.nn.Module):
    def forward(self, a, b):
        return (a * b).tanh()


def test_control_flow_and_containers():
    torch.jit._script.script(Scripted()).save("model.pt")
    torch.save(((torch.randn(3), torch.randn(3)), {"scale": torch.randn(3)}, 4), "inputs.pt")
    result = result_of("model.pt", "--inputs", "inputs.pt", *HAS_TANH)
    assert (result["before"]["ops"], result["after"]["ops"]) == (7, 1)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("list.pt", lambda a, b, to: torch.save([a, b], to)),
        ("keywords.pt", lambda a, b, to: torch.save({"b": b, "a": a}, to)),
        ("x.safetensors", lambda a, b, to: safetensors.torch.save_file({"b": b, "a": a}, to)),
        ("x.npz", lambda a, b, to: np.savez(to, a.numpy(), b.numpy())),
    ],
)
def test_saved_inputs(name, write):
    torch.jit._script.script(Pair()).save("model.pt")
    write(torch.randn(2, 3), torch.randn(3), name)
    assert result_of("model.pt", "--inputs", name, *HAS_TANH)["before"]["elements"] == 9


def test_input_specs():
    torch.jit._script.script(Pair()).save("model.pt")
    result = result_of("model.pt", "--input", "f32[2, 3]", "--input", "i64[3]", *HAS_TANH)
    assert result["before"]["elements"] == 9


@pytest.mark.parametrize(
    "x",
    [
        torch.tensor(1.5),
        torch.empty(0, 3),
        torch.randn(3, dtype=torch.complex64),
        torch.tensor([True, False]),
        torch.ones(3).to(torch.float8_e4m3fn),
    ],
    ids=["0-d", "empty", "complex", "bool", "float8"],
)
def test_unusual_tensors(x):
    result = torch_reduce.check(lambda x: x.to(torch.cfloat).tanh(), [x], backend=WRONG_TANH)
    assert result.found_fault == (x.numel() > 0)


def test_an_exported_program_with_its_stored_inputs(cache):
    torch.export.save(torch.export.export(Pair(), (torch.randn(4, 3), torch.randn(3))), "model.pt2")
    result = torch_reduce.check("model.pt2", setup=FAULTS / "wrong_tanh.py", cache=cache)
    assert result.kind == "value"
    assert result.before == torch_reduce.Size(ops=2, elements=15)


SCRIPT = """
import sys, torch

@torch.compile
def step(x, late):
    x = x.sin() + 1
    print("a graph break")
    return x.tanh() * 2 if late else x * 2

for number in range(int(sys.argv[1])):
    step(torch.randn(5), number == 2)
"""


@pytest.mark.slow
def test_a_script_fails_after_a_graph_break_in_a_later_iteration(cache):
    Path("script.py").write_text(SCRIPT)
    options = {"setup": FAULTS / "wrong_tanh.py", "cache": cache}
    assert not torch_reduce.check("script.py", ["2"], **options).found_fault
    result = torch_reduce.reduce("script.py", ["3"], explain=False, **options)
    assert result.after == torch_reduce.Size(ops=1, elements=1)
    assert result.json["verified"]


def test_a_fault_that_needs_dynamic_sizes():
    Path("script.py").write_text(
        "import torch\n"
        "def backend(graph, examples):\n"
        "    is_dynamic = any(isinstance(x, torch.SymInt) for x in examples)\n"
        "    return lambda *args: [y + is_dynamic for y in graph(*args)]\n"
        "f = torch.compile(lambda x: x.sin(), backend=backend)\n"
        "f(torch.ones(3)), f(torch.ones(4))\n"
    )
    result = torch_reduce.check("script.py")
    assert (result.kind, result.json["location"]["call"]) == ("value", 2)


def test_a_live_function_keeps_its_sizes_symbolic():
    def model(x):
        return x.view(x.size(0) * 2, -1).tanh() / round(x.shape[1] ** 0.5) + x.numel()

    options = {"compile_options": {"dynamic": True}, "test": "cp repro.py " + str(Path.cwd())}
    torch_reduce.check(model, [torch.randn(3, 10)], **options)
    text = Path("repro.py").read_text()
    for expression in ("x.size(0) * 2", "round(pow(x.size(1), 0.5))", "x.size(0) * x.size(1)"):
        assert expression in text
    assert "config" not in text


@pytest.mark.slow
def test_the_config_that_a_script_changes_is_kept(cache):
    Path("script.py").write_text((FAULTS / "wrong_tanh.py").read_text() + SCRIPT)
    assert torch_reduce.reduce("script.py", ["3"], cache=cache, explain=False).after.ops == 1


def test_a_fault_that_the_capture_loses_is_no_match(cache):
    patch = "import torch._inductor.lowering as low, torch\n"
    patch += (
        "low.lowerings[torch.ops.aten.tanh.default] = low.lowerings[torch.ops.aten.cos.default]\n"
    )
    Path("script.py").write_text(patch + SCRIPT)
    assert torch_reduce.check("script.py", ["3"], cache=cache).json["location"]["call"] == 3


CUSTOM_OP = """
import torch

@torch.library.custom_op("mine::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2

twice.register_fake(torch.empty_like)
"""


@pytest.fixture
def custom_op():
    Path("ops.py").write_text(CUSTOM_OP)
    if not hasattr(torch.ops.mine, "twice"):
        exec(CUSTOM_OP, {})


def test_an_op_that_only_the_interpreter_under_test_knows(custom_op):
    def model(x):
        return torch.ops.mine.twice(x.sin().t()).tanh().sum(0)

    options = {"python": sys.executable, "backend": WRONG_TANH, "explain": False}
    with pytest.raises(torch_reduce.Error, match=r"twice.*--setup"):
        torch_reduce.check(model, [torch.randn(4, 6)], **options)
    result = torch_reduce.reduce(model, [torch.randn(4, 6)], setup="ops.py", **options)
    assert result.after == torch_reduce.Size(ops=1, elements=1)


def test_a_custom_op_of_the_setup_file(custom_op):
    model, _, inputs = save(lambda x: around_tanh(torch.ops.mine.twice(x)), torch.randn(4, 6))
    with pytest.raises(torch_reduce.Error, match=r"--setup.*mine::twice"):
        torch_reduce.check(model, inputs=inputs, backend=WRONG_TANH)
    result = torch_reduce.reduce(
        model, inputs=inputs, setup="ops.py", test="grep -q twice repro.py"
    )
    assert result.after == torch_reduce.Size(ops=1, elements=1)


@pytest.mark.parametrize(
    ("path", "module"),
    [
        ("L['args'][0].layers[8].mlp", "layers.8.mlp"),
        ("L['self']._modules['a']._modules['0']", "a.0"),
        ("L['self'][0].b", "0.b"),
    ],
)
def test_a_module_goes_by_its_name_in_the_model(path, module):
    node = torch.fx.Graph().placeholder("x")
    node.meta["nn_module_stack"] = {"key": (path, torch.nn.Module)}
    assert origin_of(node)[0] == module
