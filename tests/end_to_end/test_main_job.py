"""The installed wheel, from a model that really fails to its reproducer and reports."""

import json

import pytest
import score
import torch
from helpers import ROOT, command, opened_page, run_python


@pytest.fixture(scope="module")
def reduced(tmp_path_factory, cache, wheel_environment):
    folder = tmp_path_factory.mktemp("a model é")
    assert run_python(ROOT / "samples/models/hashed_embedding.py", folder).returncode == 0
    arguments = ["model.pt", "--inputs", "inputs.pt", "--device", "cpu", "--cache", cache]
    program = wheel_environment / "bin/torch-reduce"
    said = command(*arguments, "--no-workaround", program=program, cwd=folder).stdout
    (folder / "summary.txt").write_text(said)
    return folder / "reduced"


def test_the_reproducer_fails_only_under_the_faulty_compiler(reduced):
    scored = score.score(reduced / "repro.py")
    assert score.is_good(scored)
    assert scored["ops"] <= 3
    assert scored["elements"] <= 6
    assert scored["lines"] <= 20


def test_result_json_has_the_promised_fields(reduced):
    result = json.loads((reduced / "result.json").read_text())
    assert (result["format"], result["verdict"]) == (1, "mismatch")
    assert result["symptom"]["kind"] == "value"
    assert result["before"]["ops"] > result["after"]["ops"]
    assert result["first_failing_stage"] == "inductor"
    assert result["conditions"]
    assert result["verified"]


def test_the_summary_is_short_and_names_the_line_and_the_trigger(reduced):
    lines = (reduced.parent / "summary.txt").read_text().splitlines()
    said = {line[:12].strip(): line[12:] for line in lines}
    assert len(lines) <= 12
    assert "hashed_embedding.py:16" in said["where"]
    assert "torch.arange(" in lines[2]
    assert "exceeds 2**31" in said["trigger"]
    assert "compile options" in said["unrelated"]
    assert said["stage"].startswith("Inductor")
    assert said["wrote"].startswith("reduced/repro.py")


def test_the_culprit_is_named_and_fails_alone(reduced):
    culprit = json.loads((reduced / "result.json").read_text())["culprit"]
    assert (culprit["layer"], culprit["ops"]) == ("codegen", ["arange", "mul"])
    assert culprit["kernel"].startswith("cpp_fused_") and culprit["buffer"] == "buf0"
    assert "constant_and_index_propagation" in culprit["right_with"]
    assert "\n-" in culprit["diff"] and "\n+" in culprit["diff"]
    assert [line["line"] for line in culprit["lines"]] == [16]
    assert "Tensor-likes are not equal" in run_python(reduced / "kernel_repro.py").stderr
    assert culprit["kernel"] in (reduced / "report.md").read_text()


def test_the_regression_test_fails_and_its_neighbours_pass(reduced):
    said = run_python("-m", "pytest", "-p", "no:cacheprovider", reduced / "test_repro.py").stdout
    assert "::test_compiled_matches_eager" in said and "1 failed, 2 passed" in said


def test_the_reduced_model_runs_on_the_reduced_inputs(reduced):
    model = torch.jit._serialization.load(reduced / "model.pt")
    assert model(*torch.load(reduced / "inputs.pt")).dtype == torch.int64


def test_the_report_is_complete_and_private(reduced):
    report = (reduced / "report.md").read_text()
    for part in (
        "arange",
        "torch.compile",
        "PyTorch version",
        "| inductor | fails |\n\n",
        "extern",
        "`emulate_precision_casts`:** makes no difference",
    ):
        assert part in report
    assert "salts" not in report
    assert str(ROOT) not in report
    assert str(reduced) not in report


def test_the_reports_are_written_again_alike(reduced):
    before = {file: file.read_bytes() for file in reduced.glob("report.*")}
    for file in before:
        file.unlink()
    command("report", reduced)
    assert {file: file.read_bytes() for file in reduced.glob("report.*")} == before


def test_the_page_works_offline_in_a_browser(reduced):
    with opened_page(reduced) as page:
        assert "arange" in page.inner_text("h1")
        assert "hashed_embedding.py" in page.inner_text("body")
        assert "torch.arange(" in page.inner_text("mark")
        assert page.locator(".diff .removed").count() > 1
