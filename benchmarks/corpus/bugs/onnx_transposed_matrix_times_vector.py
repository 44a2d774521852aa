"""A transpose that is fused into a product with a vector is lost. We know of no public report."""

import torch

KIND = "value"
BACKEND = "onnxruntime"
STAGE = "onnxruntime_optimizers"
DEVICE = "cpu"


def kernel(matrix, vector):
    return matrix.transpose(0, 1) @ vector


def inputs():
    torch.manual_seed(0)
    return torch.randn(6, 6), torch.randn(6)
