"""ONNX Runtime's ReduceMax passes over a NaN. microsoft/onnxruntime#10514"""

import torch

KIND = "value"
BACKEND = "onnxruntime"
STAGE = "onnxruntime_kernels"
DEVICE = "cpu"


def kernel(x):
    return x.amax(dim=1)


def inputs():
    torch.manual_seed(0)
    x = torch.randn(3, 5)
    x[1, 2] = float("nan")
    return (x,)
