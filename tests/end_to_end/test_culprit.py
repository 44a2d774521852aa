"""Which part of the compiler is blamed, and which kernel."""

import json
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, around_tanh, result_of, save
from torch._inductor import codecache, config, graph

import torch_reduce
from torch_reduce.culprit.generated import Generated
from torch_reduce.culprit.inspection import Inspector


@pytest.fixture
def inspect(cache, monkeypatch):
    """Checks a function's launches, after `damage` has changed the generated text."""

    def inspected(function, inputs, damage):
        write = codecache.PyCodeCache.write
        monkeypatch.setattr(codecache.PyCodeCache, "write", lambda text: write(damage(text)))
        monkeypatch.setattr(graph.GraphLowering, "save_output_code", None)
        torch.compiler.reset()
        with (
            config.patch(fx_graph_cache=False, compile_threads=1),
            torch._functorch.config.patch(enable_autograd_cache=False),
        ):
            Inspector(Path.cwd(), "cpu", 0).inspect(lambda: torch.compile(function)(*inputs), "")
        return json.loads(Path("inspection.json").read_text())

    return inspected


def hundred_kernels(x, w):
    for layer in range(50):
        x = (x @ w).tanh() if layer == 30 else (x @ w).sin()
    return x


def test_one_wrong_kernel_of_a_hundred_is_named(inspect):
    inputs = torch.randn(8, 8), torch.eye(8)
    found = inspect(hundred_kernels, inputs, lambda text: text.replace(".tanh()", ".sin()"))
    assert len(found["launches"]) == 100
    assert (found["suspects"], found["graph_is_right"]) == ([61], True)
    assert found["launches"][61]["ops"] == ["tanh"] and not found["is_in_place"]
    with pytest.raises(AssertionError, match="not close"):
        exec(found["script"], {})
    exec(found["script"].replace(".sin()", ".tanh()"), {})


def test_a_wrong_kernel_that_writes_its_input_is_known_to_be_in_place(inspect):
    found = inspect(lambda x: x.tanh_(), [torch.ones(64)], lambda x: x.replace(".tanh()", ".sin()"))
    assert (found["suspects"], found["is_in_place"]) == ([0], True)


def test_a_kernel_that_writes_past_its_buffer_is_named(inspect):
    def damage(text):
        # One element, which the allocator's rounding leaves room for.
        write = "in_out_ptr0[static_cast<int64_t>(x0)] = tmp1;"
        assert write in text
        return text.replace(write, write + " in_out_ptr0[3] = 0;")

    with config.patch({"cpp.simdlen": 1}):
        found = inspect(lambda x, w: (x @ w).sin(), [torch.ones(1, 3), torch.eye(3)], damage)
    assert [found["launches"][each]["ops"] for each in found["suspects"]] == [["sin"]]


def test_a_right_program_has_no_culprit(inspect):
    inputs = torch.randn(8, 8), torch.eye(8)
    assert inspect(hundred_kernels, inputs, str)["suspects"] == []


def test_kernels_that_are_right_alone_are_blamed_for_their_order(inspect):
    def late_update(x, w):
        product = x @ w
        x.sin_()
        return product

    def swap(text):
        lines = text.split("\n")
        update = next(
            i for i, x in enumerate(lines) if x.lstrip().startswith("cpp_fused") and "=" not in x
        )
        product = next(i for i, x in enumerate(lines) if "extern_kernels.mm(" in x)
        lines.insert(product, lines.pop(update))
        return "\n".join(lines)

    found = inspect(late_update, (torch.randn(8, 8), torch.randn(8, 8)), swap)
    assert (found["suspects"], found["overwriter"]) == ([1], 0)
    assert found["launches"][1]["kernel"] == "extern_kernels.mm"


def test_the_last_step_of_a_mix_order_reduction_belongs_to_its_kernel():
    launches = Generated(
        "def call(args):\n"
        "    triton_per_fused_0.run(arg0_1, workspace_0, 64, stream=stream0)\n"
        "    buf1 = workspace_0[0 * 4 * 8 : (0 + 1) * 4 * 8].view(4, 8).sum(dim=0)\n"
    ).launches
    assert [each.kernel for each in launches.values()] == ["triton_per_fused_0"] * 2
    assert (launches[3].reads, launches[3].defines) == (("workspace_0",), ("buf1",))


STALE = """import torch
from torch import nn

layer = nn.Sequential(nn.Identity())
fast = torch.compile(lambda x: layer(x) + 1, backend="eager")
fast(torch.ones(2))
layer[0].register_forward_hook(lambda module, inputs, output: output * 2)
print(fast(torch.ones(2)))
"""


@pytest.mark.slow
def test_a_fault_of_dynamos_names_the_missing_guard_and_gets_a_test():
    Path("train.py").write_text(STALE)
    result = result_of("train.py", "--no-workaround")
    assert result["culprit"]["layer"] == "dynamo"
    assert "no guard notices" in result["culprit"]["decision"]
    assert "register_forward_hook" in result["culprit"]["decision"]
    title = Path("reduced/report.md").read_text().splitlines()[0].replace("\\", "")
    assert "[dynamo, cpu]" in title and "register_forward_hook" in title
    with pytest.raises(AssertionError):
        exec(Path("reduced/test_repro.py").read_text(), {"__name__": "__main__"})


def test_a_test_of_the_users_own_stays():
    options = {"backend": f"{FAULTS}/backends.py:wrong_tanh", "workaround": False}
    torch_reduce.reduce(around_tanh, [torch.randn(3)], explain=False, **options)
    Path("reduced/test_repro.py").write_text("mine")
    assert "is yours" in " ".join(torch_reduce.reduce("reduced", explain=True).json["notes"])
    assert Path("reduced/test_repro.py").read_text() == "mine"
    Path("reduced/test_repro.py").unlink()
    for _ in range(2):  # The second replaces what the first has written.
        again = torch_reduce.reduce("reduced", explain=True)
        assert again.json["explained_files"] == ["test_repro.py"]


@pytest.mark.slow
def test_a_fault_of_the_cxx_compiler_is_put_down_to_it(cache):
    model = save(lambda x: x * 1234.5, torch.ones(2))
    setup = ["--setup", FAULTS / "wrong_optimiser.py", "--device", "cpu", "--cache", cache]
    result = result_of(*model, *setup, "--no-workaround")
    assert result["culprit"]["layer"] == "cxx_compiler", result["log"]
    assert "gcc.gnu.org" in Path("reduced/report.md").read_text()
