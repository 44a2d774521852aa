"""AOTInductor's packages, as they were built."""

import zipfile
from pathlib import Path

import pytest
import torch
from helpers import refusal, result_of, run_python

from torch_reduce.worker.package_sizes import at_other_sizes

# With a large step, its positions overflow 32 bits in Inductor.
BUILD = """import sys
import torch

class Scorer(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.table, self.step = torch.nn.Embedding(1000, 8), step

    def forward(self, tokens, *, scale):
        positions = torch.arange(tokens.size(1)) * self.step
        return {"scores": self.table((tokens + positions) % 1000).mean(1).tanh() * scale}

def exported(name, seed=0):
    torch.manual_seed(seed)
    shapes = {"tokens": {0: torch.export.Dim("batch", max=50)}, "scale": None}
    inputs = (torch.randint(1000, (2, 24)),), {"scale": torch.ones(8)}
    program = torch.export.export(Scorer(int(sys.argv[1])), *inputs, dynamic_shapes=shapes)
    torch.export.save(program, name)
    return program

exported("other.pt2", seed=1)
torch._inductor.aoti_compile_and_package(exported("exported.pt2"), package_path="package.pt2")
"""
SERVE = """import sys
import torch

package = torch._inductor.aoti_load_package(sys.argv[1])
programs = [torch.export.load(name) for name in sys.argv[2:]]
print(package(torch.ones(3, 24, dtype=torch.long), scale=torch.ones(8)))
"""


def built(folder, step, first=""):
    (folder / "build.py").write_text(first + BUILD)
    (folder / "serve.py").write_text(SERVE)
    run = run_python("build.py", step, cwd=folder)
    assert run.returncode == 0, run.stderr
    return folder


@pytest.fixture(scope="module")
def healthy(tmp_path_factory, cache):
    return built(tmp_path_factory.mktemp("package"), 7)


def test_a_package_is_checked_at_several_sizes_from_python_from_cpp_and_in_its_server(healthy):
    package, reference = healthy / "package.pt2", ["--reference", healthy / "exported.pt2"]
    for backend in ("aoti", "libtorch"):
        result = result_of("check", package, *reference, "--backend", backend)
        assert result["verdict"] == "match" and result["compared"]["calls"] == 4
    server = [healthy / "serve.py", "--", package]
    assert result_of("check", *reference, *server)["compared"]["calls"] == 1
    # Only one of the two has its weights.
    programs = healthy / "other.pt2", healthy / "exported.pt2"
    assert result_of("check", *server, *programs)["verdict"] == "match"
    assert "--reference" in refusal("check", *server, programs[0])
    assert (
        result_of("check", package, "--reference", programs[0], status=1)["verdict"] == "mismatch"
    )
    assert "no AOTInductor package" in refusal("check", programs[0], *reference)


@pytest.mark.slow
def test_other_weights_are_not_blamed_on_the_build(healthy):
    result = result_of(healthy / "package.pt2", "--reference", healthy / "other.pt2", status=2)
    assert "another checkpoint" in result["notes"][0]


@pytest.mark.slow
def test_a_fault_that_a_rebuild_keeps_is_reduced(tmp_path, cache):
    built(tmp_path, 1_000_000_007)
    result = result_of("serve.py", "--no-explain", "--", "package.pt2", "exported.pt2")
    assert result["verified"] and result["after"]["ops"] <= 3


WRONG_BUILD = """import torch._inductor.config, torch._inductor.lowering as lowering
lowering.lowerings[torch.ops.aten.tanh.default] = lowering.lowerings[torch.ops.aten.sin.default]
torch._inductor.config.cpp.enable_floating_point_contract_flag = "fast"
"""


@pytest.mark.slow
def test_a_fault_of_one_build_comes_with_its_settings(tmp_path, cache):
    built(tmp_path, 7, WRONG_BUILD)
    for source in (["package.pt2"], ["serve.py", "--", "package.pt2"]):
        result = result_of("--reference", "exported.pt2", *source, status=2)
        assert result["verdict"] == "mismatch" and not Path("reduced/repro.py").exists()
        assert "the fault lies in this build" in result["notes"][0]
        assert "package alone: -ffp-contract=fast" in result["notes"][1]


def test_other_sizes_keep_the_ranges_relations_and_layouts():
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return x.sum() + y.sum()

    size = torch.export.Dim("size", min=3, max=9)
    inputs = torch.randn(5, 4).t(), torch.arange(8)
    program = torch.export.export(Model(), inputs, dynamic_shapes=({0: size}, {0: 2 * size}))
    tried = [args for args, _ in at_other_sizes(program, (inputs, {}))]
    assert [(len(x), len(y)) for x, y in tried] == [(3, 6), (5, 10), (9, 18)]
    assert all(x.stride(0) == 1 and y.max() < 8 for x, y in tried)


def test_a_package_alone_is_named_for_what_it_is():
    with zipfile.ZipFile("package.pt2", "w") as package:
        package.writestr("package/data/aotinductor/model/kernel.so", "")
    said = refusal("package.pt2")
    assert "--reference" in said and "damaged" not in said
