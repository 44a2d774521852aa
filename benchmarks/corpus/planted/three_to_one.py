"""atanh is wrong when there are three times as many columns as rows, and more than 3 rows."""

import torch

aten = torch.ops.aten
KIND = "value"
FEED = True
SMALLEST = {"ops": 1, "elements": 48}


def kernel(x):
    return torch.atanh(x.sin() / 2) * 2


def inputs():
    return (torch.randn(40, 120),)


def miscompile(graph):
    for node in list(graph.nodes):
        if node.target is aten.atanh.default and node.meta["val"].dim() > 1:
            rows, columns = node.meta["val"].shape[-2:]
            if columns == 3 * rows and rows > 3:
                with graph.inserting_after(node):
                    wrong = graph.call_function(aten.add.Tensor, (node, 1))
                node.replace_all_uses_with(wrong, lambda user: user is not wrong)
