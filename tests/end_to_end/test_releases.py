"""--versions, with uv and an index of stand-ins."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, HAS_TANH, command, opened_page, refusal, save
from stand_ins import BROKEN, FAULTY, OTHER_FAULT, SOUND, index_of, write_wheel

from torch_reduce.releases.service import Service

OWN = torch.__version__.partition("+")[0]


@pytest.fixture
def model():
    backend = f"{FAULTS}/backends.py:wrong_tanh"
    return [*save(torch.tanh, torch.ones(1)), "--backend", backend, "--device", "cpu"]


def test_a_run_learns_where_its_fault_came_and_went(model, monkeypatch):
    releases = {"2.0.0": SOUND, "2.1.0": BROKEN, "2.2.0": FAULTY}
    releases |= {"90.0.0": OTHER_FAULT, "90.1.0": SOUND, "90.2.0": None, "91.0.0": FAULTY}
    with index_of(releases, monkeypatch):
        run = command(*model, "--no-explain", "--versions", "2.0..90")
    result = json.loads(Path("reduced/result.json").read_text())
    found = result["releases"]
    sides = [found[name] for name in ("last_good", "first_bad", "last_bad", "first_fixed")]
    assert sides == ["2.0.0", "2.2.0", OWN, "90.1.0"]
    skipped = {
        one["version"]: one["reason"] for one in found["tried"] if one["result"] == "skipped"
    }
    assert list(skipped) == ["2.1.0", "90.0.0", "90.2.0"]
    for reason, words in zip(skipped.values(), ("libcudart", "no lowering", "this Python")):
        assert words in reason
    assert result["ways_out"][-1]["kind"] == "upgrade"

    for text in (run.stdout, Path("reduced/report.md").read_text()):
        assert "came in 2.1.0 or 2.2.0 (2.0.0 is fine)" in text
        assert "skipped 2.1.0 and 90.2.0" in text
    assert "upgrade to PyTorch 90.1.0" in run.stdout
    assert re.search(
        r"(?s)downloads about 2\d kB.*PyTorch 90.1.0: 2\d kB.*trying PyTorch 90.1", run.stderr
    )
    with opened_page("reduced") as page:
        assert "2.1.0 was skipped: ImportError: libcudart" in page.inner_text("body")


def test_an_environment_is_made_once_and_again_if_it_was_cut_short(monkeypatch):
    with index_of({"90.0.0": SOUND}, monkeypatch):
        service = Service(sys.executable)
        size = next(Path("index/torch").iterdir()).stat().st_size
        assert service.plan("90.0.0") == {"is_made": False, "bytes": size}
        folder = Path(service.make("90.0.0")["python"]).parents[1]
        assert folder.parent == Path("xdg/torch-reduce/releases").absolute()
        assert service.plan("90.0.0") == {"is_made": True, "bytes": 0}
        (folder / "mark").touch()
        service.make("90.0.0")
        assert (folder / "mark").exists()
        (folder / "wheels.txt").unlink()
        assert Path(service.make("90.0.0")["packages"], "torch").is_dir()
        assert not (folder / "mark").exists()


def test_an_environment_has_the_setuptools_that_inductor_imports(monkeypatch):
    with index_of({"90.0.0": SOUND}, monkeypatch):
        write_wheel(Path("index"), "setuptools", "1.0")
        assert Path(Service(sys.executable).make("90.0.0")["packages"], "setuptools").is_dir()


def test_listing_follows_pips_index_and_fetches_no_wheel(monkeypatch):
    names = ["90.9.0", "90.9.1+cpu", "90.10.0", "90.11.0rc1", "90.11.0", "90.12.0"]
    with index_of(dict.fromkeys(names, SOUND), monkeypatch) as fetched:
        monkeypatch.setenv("PIP_INDEX_URL", os.environ["UV_DEFAULT_INDEX"])
        monkeypatch.delenv("UV_DEFAULT_INDEX")
        listed = Service(sys.executable).releases("90.9.1..90.11", "90.11.0a0+git1234")
    assert listed["releases"] == ["90.9.1", "90.10.0", "90.11.0a0", "90.11.0"]
    assert listed["newer"] == ["90.11.0"]
    assert set(fetched) == {"/torch/"}


def test_a_range_that_cannot_work_is_refused_before_any_work(model, monkeypatch):
    with index_of({"90.0.0": SOUND}, monkeypatch):
        for text in ("2.8", "a..b", "2.8...2.9", "2.8..2.9;rm", "2..3..4"):
            assert "takes a range such as" in refusal(*model, "--versions", text)
        assert "older release comes first" in refusal(*model, "--versions", "2.9..2.8")
        assert "no release of torch in that range" in refusal(*model, "--versions", "91..")
        assert "your own test" in refusal(*model[:3], *HAS_TANH, "--versions", "90..")
    assert not Path("reduced").exists()
