"""atanh is wrong when the last two sizes are equal and above 5."""

import torch

aten = torch.ops.aten
KIND = "value"
FEED = True
SMALLEST = {"ops": 1, "elements": 36}


def kernel(x):
    return torch.atanh(x.sin() / 2) * 2


def inputs():
    return (torch.randn(3, 48, 48),)


def miscompile(graph):
    for node in list(graph.nodes):
        if node.target is aten.atanh.default and node.meta["val"].dim() > 1:
            rows, columns = node.meta["val"].shape[-2:]
            if rows == columns and rows > 5:
                with graph.inserting_after(node):
                    wrong = graph.call_function(aten.add.Tensor, (node, 1))
                node.replace_all_uses_with(wrong, lambda user: user is not wrong)
