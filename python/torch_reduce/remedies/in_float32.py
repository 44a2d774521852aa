from typing import Any

import torch


def in_float32(model: Any, *names: str) -> Any:
    """Has those modules compute in float32. Their weights keep their dtype."""

    def cast(x: Any, old: Any, new: torch.dtype) -> Any:
        if type(x) in (tuple, list):
            return type(x)([cast(each, old, new) for each in x])
        if isinstance(x, torch.Tensor):
            return x.to(new) if x.dtype in old else x
        return new if isinstance(x, torch.dtype) and x in old else x

    class Widening(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            halves = torch.float16, torch.bfloat16
            kwargs = {k: cast(x, halves, torch.float32) for k, x in (kwargs or {}).items()}
            op = torch.Tensor.float if op in (torch.Tensor.half, torch.Tensor.bfloat16) else op
            with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
                return op(*cast(args, halves, torch.float32), **kwargs)

    def widen(module: torch.nn.Module) -> None:
        narrow, mode = module.forward, Widening()

        def forward(*args: Any, **kwargs: Any) -> Any:
            given = [
                x for x in (*args, *kwargs.values(), *module.parameters()) if torch.is_tensor(x)
            ]
            dtypes = [x.dtype for x in given if x.is_floating_point()]
            with mode:
                result = narrow(*args, **kwargs)
            return cast(result, [torch.float32], dtypes[0]) if dtypes else result

        module.forward = forward

    for name in names:
        widen(getattr(model, "__self__", model).get_submodule(name))
    return model
