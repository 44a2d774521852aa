"""A setup file: Inductor computes erf as cos."""

import torch
import torch._inductor.config


def miscompile(graph: torch.fx.Graph) -> None:
    for node in graph.nodes:
        if node.target is torch.ops.aten.erf.default:
            node.target = torch.ops.aten.cos.default


torch._inductor.config.post_grad_custom_post_pass = miscompile
