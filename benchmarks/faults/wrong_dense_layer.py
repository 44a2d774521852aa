"""A setup file: a cat is wrong when it follows a 3-D convolution and feeds a batch norm."""

import torch
import torch._inductor.config

aten = torch.ops.aten


def is_conv3d(node: torch.fx.Node) -> bool:
    return node.target is aten.convolution.default and len(node.args[3]) == 3


def feeds_batch_norm(cat: torch.fx.Node) -> bool:
    return any("batch_norm" in str(user.meta.get("original_aten")) for user in cat.users)


def miscompile(graph: torch.fx.Graph) -> None:
    for cat in graph.find_nodes(op="call_function", target=aten.cat.default):
        if any(map(is_conv3d, cat.args[0])) and feeds_batch_norm(cat):
            with graph.inserting_after(cat):
                wrong = graph.call_function(aten.add.Tensor, (cat, 1))
            cat.replace_all_uses_with(wrong, lambda user, wrong=wrong: user is not wrong)


torch._inductor.config.post_grad_custom_post_pass = miscompile
