"""hypot of a column and a row is wrong when both have one length, above 9."""

import torch

aten = torch.ops.aten
KIND = "value"
FEED = True
SMALLEST = {"ops": 1, "elements": 20}


def kernel(x, y):
    return torch.hypot(x.cos(), y) + 1


def inputs():
    return torch.randn(96, 1), torch.randn(1, 96)


def miscompile(graph):
    for node in list(graph.nodes):
        if node.target is aten.hypot.default and node.meta["val"].dim() == 2:
            first, second = (operand.meta["val"].numel() for operand in node.args)
            if first == second > 9 and node.meta["val"].numel() == first * second:
                with graph.inserting_after(node):
                    wrong = graph.call_function(aten.add.Tensor, (node, 1))
                node.replace_all_uses_with(wrong, lambda user: user is not wrong)
