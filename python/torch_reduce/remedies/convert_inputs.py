from typing import Any

import torch


def convert_inputs(op: Any, device: str, convert: Any) -> torch.library.Library:
    """Gives that op converted tensors on that device, for as long as the result is kept."""
    kernel = torch.library.get_kernel(op, device)

    def each(function: Any, x: Any) -> Any:
        if isinstance(x, (tuple, list)):
            return type(x)(each(function, item) for item in x)
        return function(x) if isinstance(x, torch.Tensor) else x

    def run(keys: Any, *args: Any, **kwargs: Any) -> Any:
        first, given = args[0], each(convert, args)
        if given[0].device == first.device:
            result = kernel.call_boxed(keys, *given, **kwargs)
        else:
            result = op(*given, **kwargs)
        if op.overloadpacket.__name__.endswith("_"):
            return first.copy_(result)
        dtypes = {given[0].dtype: first.dtype}
        return each(lambda x: x.to(first.device, dtypes.get(x.dtype)), result)

    library = torch.library.Library("aten", "IMPL")
    library.impl(op, run, device, with_keyset=True, allow_override=True)
    return library
