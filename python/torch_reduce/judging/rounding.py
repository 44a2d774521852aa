"""What rounding alone can do to a computation: dispatch modes to run it under."""

from __future__ import annotations

import functools
import math
import threading
import weakref
from typing import Any

import torch
from torch import Tensor

from ..internals.core import TorchDispatchMode, tree_leaves, tree_map
from .floats import floats_in, floats_of, is_dense_float, is_inexact, widen
from .jitter import Jitter

# In units in the last place. Wide types can afford far more than real rounding does.
WIDE_JITTER, HALF_JITTER, TF32_JITTER, FORMULA_JITTER = 16, 1.5, 1 << 13, 2
# The error of a running sum grows with the root of its length. The jitter covers it up to here.
LONG_SUM = 1 << 14
SAMPLED_ELEMENTS = 8
# An input with more elements is widened for each op that reads it, so that few are wide at once.
LARGE_INPUT = 1 << 20
# A product copies a weight with more, such as a language model's head, a piece at a time.
HUGE_WEIGHT = 1 << 26
# A product's weight among its operands, just after the input, and the dimension of its columns.
WEIGHTS = {
    **dict.fromkeys(("mm", "bmm", "matmul"), (1, -1)),
    **dict.fromkeys(("addmm", "baddbmm"), (2, -1)),
    "linear": (1, 0),
}

ALLOCATORS = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
}
CONVOLUTIONS = {
    *("convolution", "_convolution", "convolution_backward", "cudnn_convolution"),
    *("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"),
    *("_cudnn_rnn", "_cudnn_rnn_backward", "lstm", "gru", "rnn_tanh", "rnn_relu"),
}
PRODUCTS = {
    *("mm", "bmm", "addmm", "addbmm", "baddbmm", "_addmm_activation", "matmul", "linear"),
    *("bilinear", "_trilinear", "einsum", "tensordot", "_cdist_forward", "_euclidean_dist"),
    *("scaled_dot_product_attention", "_scaled_dot_product_efficient_attention"),
    *("_scaled_dot_product_efficient_attention_backward", "_native_multi_head_attention"),
    "_transformer_encoder_layer_fwd",
}
# Their usual formulas add to 1 or take from it, so they err by a share of 1, however small the
# result. Not so `expm1` and `log1p`, which exist to avoid that.
ERR_LIKE_ONE = {
    *("erf", "erfc", "sigmoid", "elu", "celu", "softplus"),
    *("log_sigmoid_forward", "_log_softmax", "logaddexp"),
}
# These multiply such a result by their first operand, or add a product to it with or without FMA.
ERR_LIKE_OPERAND = {
    *("gelu", "gelu_backward", "silu", "silu_backward", "mish", "mish_backward"),
    *("addcmul", "addcdiv", "lerp"),
}
# Where these give 1, it has been rounded like any other result. Jitter keeps them in their range,
# since the next op may answer a probability above 1 with NaN, or on a GPU with a fatal assertion.
SATURATING = {"tanh", "sigmoid", "erf", "sin", "cos", "_softmax", "_safe_softmax"}
POSITIVE = {"sigmoid", "erfc", "softplus"}
# Normalisations write to these without saying so in their schemas.
SILENTLY_WRITTEN = {"running_mean", "running_var"}


def aten_name(op: Any) -> str:
    return str(op._schema.name[len("aten::") :]) if op.namespace == "aten" else ""


@functools.cache
def written_parameters(op: Any) -> set[int | str]:
    """Their positions and their names."""
    return {
        key
        for position, parameter in enumerate(op._schema.arguments)
        if parameter.name in SILENTLY_WRITTEN
        or (parameter.alias_info and parameter.alias_info.is_write)
        for key in (position, parameter.name)
    }


@functools.cache
def is_query(op: Any) -> bool:
    """It takes one tensor and gives none.

    Autograd asks a subclass for its layout and sizes in that way, while it holds the tensor's lock.
    To copy the tensor then would wait for ever.
    """
    taken, given = (
        [str(x.type) for x in side if "Tensor" in str(x.type)]
        for side in (op._schema.arguments, op._schema.returns)
    )
    return (taken, given) == (["Tensor"], []) and not op._schema.is_mutable


def map_read_operands(change: Any, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    written = written_parameters(op)
    return (
        [x if i in written else tree_map(change, x) for i, x in enumerate(args)],
        {name: x if name in written else tree_map(change, x) for name, x in kwargs.items()},
    )


def tf32_ops() -> set[str]:
    """The ops whose operands a GPU may now round to 10 bits."""

    def allowed(backend: object) -> bool:
        try:
            return bool(getattr(backend, "allow_tf32", False))
        except RuntimeError:  # Raised once the newer, finer switches are in use.
            return True

    switches = ((torch.backends.cudnn, CONVOLUTIONS), (torch.backends.cuda.matmul, PRODUCTS))
    return {name for backend, names in switches if allowed(backend) for name in names}


def has_magnitude(operand: Tensor, magnitude: float) -> bool:
    """Without `abs` where that would only be one more copy of a widened weight."""
    if operand.is_complex():
        return bool((operand.abs() == magnitude).any())
    return bool((operand == magnitude).any() or (operand == -magnitude).any())


def copies_elements(operands: list[Tensor], result: Tensor) -> bool | None:
    """Whether a sample of the result occurs among the operands, which in fp64 is no accident."""
    if any(result.untyped_storage() is operand.untyped_storage() for operand in operands):
        return True
    spaced = result.reshape(-1)[:: result.numel() // 1021 + 1].abs()
    telling = spaced[spaced > 0].tolist()  # Zeros say nothing.
    return (
        all(
            any(has_magnitude(operand, element) for operand in operands)
            for element in telling[:: len(telling) // SAMPLED_ELEMENTS + 1]
        )
        if telling
        else None
    )


def pieces_of_product(op: Any, args: Any) -> list[tuple[Any, ...]]:
    """The operands of products that, side by side, are the whole one. Empty for any other call."""
    if aten_name(op) not in WEIGHTS or op._schema.is_mutable:
        return []
    place, dim = WEIGHTS[aten_name(op)]
    weight = args[place]
    if not is_dense_float(weight) or weight.dim() < 2:
        return []
    columns = weight.size(dim)
    count = min(math.ceil(weight.numel() / HUGE_WEIGHT), columns)
    if count < 2:
        return []

    def parts(i: int, operand: Any) -> Any:
        if i == place:
            return operand.tensor_split(count, dim)
        has_columns = i != place - 1 and getattr(operand, "shape", ())[-1:] == (columns,)
        return operand.tensor_split(count, -1) if has_columns else [operand] * count

    return list(zip(*(parts(i, operand) for i, operand in enumerate(args))))


class Exact(TorchDispatchMode):
    """Computes in fp64. What is written in place or gets a gradient must be wide already."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.only_moves: dict[Any, bool] = {}  # By op: its results were copies of its operands.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.view.dtype:
            raise NotImplementedError("reinterpreted bits have no wider form")
        if func.is_view or is_query(func):
            return func(*args, **(kwargs or {}))
        if func is torch.ops.aten.embedding.default:  # Its table need never be wide.
            self.only_moves[func] = True
            return widen(func(*args, **(kwargs or {})))
        if pieces := pieces_of_product(func, args):
            return torch.cat([self.__torch_dispatch__(func, types, x, kwargs) for x in pieces], -1)
        args, kwargs = map_read_operands(widen, func, args, kwargs or {})
        operands = floats_in([args, kwargs])
        default = torch.get_default_dtype()
        # It is the whole process's, and the user's other threads must not see it change.
        if threading.active_count() == 1:
            torch.set_default_dtype(torch.float64)
        try:
            result = func(*args, **kwargs)
        finally:
            torch.set_default_dtype(default)
        if func._schema.is_mutable:
            return result
        result = tree_map(widen, result)
        for tensor in floats_in(result):
            if self.only_moves.get(func, True):
                copies = copies_elements(operands, tensor)
                if copies is not None:
                    self.only_moves[func] = copies
        return result


class Jittered(TorchDispatchMode):
    """Each op that rounds is a few units further off, and memory that nothing wrote is NaN."""

    def __init__(
        self,
        sample: int,
        only_moves: dict[Any, bool],
        units: int = WIDE_JITTER,
        *,
        is_for_cuda: bool = False,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.units, self.is_for_cuda = units, is_for_cuda
        self.jitter, self.truncates = Jitter(sample), sample == 0
        self.only_moves = only_moves
        self.tf32 = tf32_ops()
        self.moved: weakref.WeakSet[Any] = weakref.WeakSet()  # Storages.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, aten_name(func)
        if name in ALLOCATORS:
            fresh = func(*args, **kwargs)
            return fresh.fill_(math.nan if is_inexact(fresh.dtype) else 99)
        is_view = func.is_view or torch.Tag.inplace_view in func.tags
        is_collective = func.namespace in ("c10d", "_c10d_functional")
        if is_view or is_collective or is_query(func) or self.only_moves.get(func):
            return func(*args, **kwargs)
        if pieces := pieces_of_product(func, args):
            return torch.cat([self.__torch_dispatch__(func, types, x, kwargs) for x in pieces], -1)
        operands = floats_in([args, kwargs])
        # An op that sums can lose everything to cancellation, which only shows from its operands.
        if torch.Tag.pointwise not in func.tags and name != "copy_":
            move = functools.partial(self.moved_operand, name in self.tf32)
            args, kwargs = map_read_operands(move, func, args, kwargs)
        name = name.rstrip("_")  # In place, it rounds alike.
        shift = self.error_of_formula(name, args, kwargs)
        result = func(*args, **kwargs)
        if shift is not None and is_dense_float(first := tree_leaves(result)[0]):
            first.data.add_(shift)
        written = written_parameters(func) if func._schema.is_mutable else set()
        targets = [x for key, x in (*enumerate(args), *kwargs.items()) if key in written]
        for tensor in {id(x): x for x in floats_in([result, targets])}.values():
            terms = max((x.numel() for x in operands), default=1) / max(tensor.numel(), 1)
            # Halves are summed in float32.
            wide = self.units * math.sqrt(max(terms / LONG_SUM, 1))
            units = HALF_JITTER if tensor.element_size() == 2 else wide
            self.jitter.move(tensor, units, may_be_exact=name not in SATURATING)
            if name in POSITIVE and not tensor.is_complex():
                tensor.data.abs_()
            if name in SATURATING and not tensor.is_complex():
                tensor.data.clamp_(-1, 1)
            self.moved.add(tensor.untyped_storage())
        return result

    def error_of_formula(self, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
        """For an op whose error does not shrink with its result. Halves are computed in float32."""
        is_scaled_sum = name in ("add", "sub") and abs(kwargs.get("alpha", 1)) != 1
        is_like_operand = name in ERR_LIKE_OPERAND or is_scaled_sum
        if not (is_like_operand or name in ERR_LIKE_ONE) or not is_dense_float(args[0]):
            return None
        operand = args[0].detach()
        dtype = torch.promote_types(operand.dtype, torch.float32)
        near_one = torch.full(operand.shape[-1:], 1.1, dtype=dtype, device=operand.device)
        error = self.jitter.moved(near_one, FORMULA_JITTER).sub_(near_one)
        return (error * operand).nan_to_num_(0, 0, 0) if is_like_operand else error

    def moved_operand(self, may_use_tf32: bool, value: Any) -> Any:
        floats = floats_of(value)
        if not floats:
            return value
        uses_tf32 = may_use_tf32 and (value.is_cuda or self.is_for_cuda)
        if all(x.untyped_storage() in self.moved for x in floats) and not uses_tf32:
            return value
        # Tensor cores may cut the bits off, so that the errors of a sum all lean one way.
        if uses_tf32 and self.truncates and is_dense_float(value) and value.dtype == torch.float32:
            cut = value.clone()
            cut.data.view(torch.int32).bitwise_and_(-TF32_JITTER)
            return cut
        return self.jitter.moved(value, units_for(value.dtype, tf32=uses_tf32))


def moved_input(jitter: Jitter, tensor: Tensor, autocast: torch.dtype | None = None) -> Tensor:
    """For code that does not run under `Jittered`, so that only its inputs can be moved."""
    if not floats_of(tensor):
        return tensor
    if autocast and tensor.dtype == torch.float32:  # It will be rounded to that.
        return jitter.moved(tensor, torch.finfo(autocast).eps / torch.finfo(tensor.dtype).eps)
    return jitter.moved(tensor, units_for(tensor.dtype, tf32=tensor.is_cuda and "mm" in tf32_ops()))


def units_for(dtype: torch.dtype, *, tf32: bool) -> float:
    if dtype.itemsize == 2:
        return HALF_JITTER
    return TF32_JITTER if tf32 and dtype in (torch.float32, torch.complex64) else WIDE_JITTER
