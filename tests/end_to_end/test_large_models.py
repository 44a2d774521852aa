import models
import pytest
import torch
from helpers import ROOT, result_of, save

pytestmark = pytest.mark.slow
PLANTED = ROOT / "benchmarks/faults"


def reduced(sample, fault, cache):
    result = result_of(*save(*sample), "--setup", PLANTED / fault, "--no-explain", "--cache", cache)
    assert result["verified"]
    return result


def test_resnet_ends_in_one_relu(cache):
    result = reduced(models.resnet50(), "wrong_relu.py", cache)
    assert result["after"].items() >= {"ops": 1, "elements": 1}.items()
    assert "relu" in result["reproducer"]


def test_gpt2_ends_in_the_op_of_its_middle_layer(cache):
    result = reduced(models.gpt2_with_one_erf(), "wrong_erf.py", cache)
    assert result["after"]["ops"] == 1
    assert "gelu" in result["reproducer"]


def test_the_volumes_of_a_densenet_shrink(cache):
    result = reduced(models.densenet_3d(), "wrong_dense_layer.py", cache)
    assert result["after"]["ops"] == 3
    assert result["after"]["elements"] < 200


def test_a_training_script(cache):
    script, setup = ROOT / "samples/train_gpt2.py", PLANTED / "wrong_erf.py"
    result = result_of(script, "--setup", setup, "--no-explain", "--cache", cache)
    assert result["after"]["ops"] == 1
    assert result["verified"]


@pytest.mark.parametrize(
    ("make", "dtype", "grad"),
    [
        (models.resnet50, torch.bfloat16, []),
        (models.vit, torch.float32, []),
        (models.gpt2, torch.bfloat16, ["--grad"]),
    ],
    ids=["resnet50-bf16", "vit-fp32", "gpt2-bf16-backward"],
)
def test_a_healthy_model_raises_no_alarm(make, dtype, grad, cache):
    try:
        model, x = make(pretrained=True)
    except OSError:  # No network.
        model, x = make()
    sample = save(model.to(dtype), x.to(dtype) if x.is_floating_point() else x)
    assert result_of("check", *sample, *grad, "--cache", cache)["verdict"] in ("match", "noise")
