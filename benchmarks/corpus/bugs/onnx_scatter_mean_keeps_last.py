"""scatter_reduce's mean, which ONNX lacks, is exported as something else. It was refused when
pytorch/pytorch#101535 reported it."""

import torch

KIND = "value"
BACKEND = "onnxruntime"
STAGE = "onnx_exporter"
DEVICE = "cpu"


def kernel(x, index, source):
    return x.scatter_reduce(0, index, source, "mean")


def inputs():
    torch.manual_seed(0)
    return torch.randn(4), torch.tensor([0, 0, 2, 3, 2]), torch.randn(5)
