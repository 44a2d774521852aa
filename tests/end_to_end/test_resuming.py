"""A run's folder, taken up again after something has changed."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import HAS_TANH, around_tanh, command, refusal, result_of, save

import torch_reduce

BACKEND = "def compile_function(f, inputs):\n    return lambda *args: {}\n"


def files_of(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    (folder / "mine.py").write_text(BACKEND.format("f(*args) + 1"))
    (folder / "prepare.py").write_text("")
    files = {"backend": str(folder / "mine.py"), "setup": folder / "prepare.py"}
    torch_reduce.reduce(torch.tanh, [torch.ones(2)], output=folder / "run", explain=False, **files)
    return folder / "run"


@pytest.fixture
def run(finished):
    return Path(shutil.copytree(finished, "run"))


def test_a_fault_that_is_gone_is_said_to_be(run):
    (run / "mine.py").write_text(BACKEND.format("f(*args)"))
    before = files_of(run)
    assert "the fault is gone" in command(run, status=3).stdout
    assert files_of(run) == before


def test_another_fault_is_neither_the_same_nor_gone(run):
    (run / "mine.py").write_text(BACKEND.format("1 / 0"))
    with pytest.raises(torch_reduce.Error, match=r"another way \(ZeroDivisionError"):
        torch_reduce.reduce(run)


@pytest.mark.parametrize("name", ["mine.py", "prepare.py"])
def test_a_file_that_does_not_import_is_named_and_the_result_stays(run, name):
    (run / name).write_text("import no_such_module")
    before = files_of(run)
    with pytest.raises(torch_reduce.Error, match=f"{name} fails: ModuleNotFoundError.*no_such"):
        torch_reduce.reduce(run)
    assert files_of(run) == before


@pytest.mark.parametrize("name", ["mine.py", pytest.param("prepare.py", marks=pytest.mark.slow)])
def test_earlier_verdicts_are_used_only_with_the_same_files(run, name):
    def checks():
        return torch_reduce.reduce(run, explain=True, workaround=False, jobs=1).checks

    first, remembered = checks(), checks()
    assert remembered < first - 5
    (run / name).write_text((run / name).read_text() + "# changed\n")
    assert checks() > remembered + 5


@pytest.mark.parametrize(
    "given",
    [
        ["--backend", "inductor"],
        ["--rtol", "0.5"],
        ["--grad"],
        ["--seed", "7"],
        ["--test", "true"],
        ["--input", "f32[3]"],
        ["--compile-option", "dynamic=true"],
    ],
)
def test_an_option_that_would_change_the_fault_is_refused_by_name(run, given):
    assert f"{given[0]} cannot be changed" in refusal(run, *given)


def test_the_other_options_are_obeyed(run):
    Path("mine.py").write_text(BACKEND.format("f(*args) + 2"))
    result = torch_reduce.reduce(run, backend="mine.py", seed=0, explain=True, workaround=False)
    assert result.json["errors"]["difference"] == pytest.approx(2)
    assert result.json["does_not_matter"]
    assert (run / "mine.py").read_text() == Path("mine.py").read_text()


def test_a_second_run_keeps_the_reproducer_until_it_has_its_own():
    model = save(around_tanh, torch.randn(4, 6))
    command(*model, *HAS_TANH, "--no-explain")
    first = Path("reduced/repro.py").read_text()
    sound = torch_reduce.reduce(torch.sin, [torch.ones(2)], backend="eager")
    assert (sound.verdict, sound.reproducer) == ("match", None)
    assert "earlier run" in json.loads(Path("reduced/result.json").read_text())["notes"][0]
    assert Path("reduced/repro.py").read_text() == first
    assert result_of("reduced")["verdict"] == "mismatch"
    command(*model, "--test", "grep -q cos repro.py", "--no-explain")
    assert "tanh" not in Path("reduced/repro.py").read_text()


def test_a_run_that_version_0_1_0_finished_opens_and_resumes():
    run = stored_run("finished_0_1_0")
    command("report", run)
    assert "sin gives wrong values" in (run / "report.md").read_text()
    program = (run / "repro.py").read_text().partition("def run(")[0]
    result = torch_reduce.reduce(run, explain=False)
    assert (result.status, result.kind, result.json["verified"]) == ("finished", "value", True)
    assert result.reproducer.read_text().startswith(program)


def stored_run(name):
    return Path(shutil.copytree(Path(__file__).parent / "saved_runs" / name, "run"))


def test_a_stored_exception_is_the_same_fault_today():
    run = stored_run("format_2_graph")
    command("report", run)
    assert "tanh raises KeyError" in (run / "report.md").read_text()
    result = torch_reduce.reduce(run, explain=False)
    assert (result.json["symptom"]["raised"]["type"], result.json["verified"]) == ("KeyError", True)


def test_a_stored_source_run_is_confirmed_and_saved_anew():
    def stop_once_confirmed(progress):
        if progress.phase == "reducing":
            raise KeyboardInterrupt

    run = stored_run("format_2_source")
    with pytest.raises(KeyboardInterrupt):
        torch_reduce.reduce(run, on_progress=stop_once_confirmed)
    saved = json.loads((run / ".torch-reduce/run.json").read_text())
    assert (saved["format"], saved["symptom"]["kind"]) == (3, "state")
    assert "batch_sizes" in (run / "repro.py").read_text()
