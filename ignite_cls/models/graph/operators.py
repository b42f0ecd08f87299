"""ONNX's operators in torch. Each takes its inputs by position and its attributes by their ONNX names.

Sizes and indices are NumPy arrays of objects, not tensors. They stay on the host, and an exporter can follow a
symbolic batch size or width through them. Where a later opset turned an attribute into an input, both forms work.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..fast_linear import linear

Value = Any
"""A tensor, or an array of whole numbers."""

_INTEGER_TYPES, _BOOLEAN_TYPE = (2, 3, 4, 5, 6, 7, 12, 13), 9  # as TensorProto numbers them


def whole_numbers(values: Sequence[Any]) -> np.ndarray:
    array = np.empty(len(values), object)
    for index, value in enumerate(values):  # one at a time, or NumPy would read a traced size as a plain number
        array[index] = value
    return array


def _listed(values: Any) -> list[Any]:
    return list(values.flat) if isinstance(values, np.ndarray) else list(values)


def _are_whole(*values: Value) -> bool:
    return all(isinstance(value, np.ndarray) for value in values)


def _like(value: Value, others: Sequence[Value]) -> Tensor:
    if isinstance(value, Tensor):
        return value
    device = next((other.device for other in others if isinstance(other, Tensor)), None)
    return torch.tensor(value.tolist(), device=device)


def _elementwise(on_tensors: Callable[..., Any], on_integers: Callable[..., Any] | None = None) -> Callable[..., Value]:
    def apply(*values: Value) -> Value:
        if not _are_whole(*values):
            return on_tensors(*(_like(value, values) for value in values))
        spread = np.broadcast_arrays(*values)
        results = [(on_integers or on_tensors)(*each) for each in zip(*(array.flat for array in spread), strict=True)]
        return whole_numbers(results).reshape(spread[0].shape)

    return apply


def _padded(x: Tensor, window: Sequence[int], strides: Sequence[int], pads: Any, auto_pad: str, fill: float) -> Any:
    """The input, and the padding that is left to torch, which takes only the same on both sides."""
    count = len(window)
    before, after = (list(pads[:count]), list(pads[count:])) if pads else ([0] * count, [0] * count)
    if auto_pad.startswith("SAME"):
        sides = zip(x.shape[2:], window, strides, strict=True)
        totals = [k - 1 if stride == 1 else max(0, k - 1 - (size - 1) % stride) for size, k, stride in sides]
        before = [total // 2 if auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
        after = [total - first for total, first in zip(totals, before, strict=True)]
    if before == after:
        return x, before
    return F.pad(x, [side for pair in zip(before[::-1], after[::-1], strict=True) for side in pair], value=fill), 0


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Any = None,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    strides, dilations = strides or [1] * (x.ndim - 2), dilations or [1] * (x.ndim - 2)
    window = [(int(k) - 1) * step + 1 for k, step in zip(weight.shape[2:], dilations, strict=True)]
    x, padding = _padded(x, window, strides, pads, auto_pad, 0)
    return (F.conv1d if x.ndim == 3 else F.conv2d)(x, weight, bias, strides, padding, dilations, group)


def _max_pool(
    x: Tensor,
    *,
    kernel_shape: Any,
    strides: Any = (1, 1),
    dilations: Any = 1,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Tensor:
    x, padding = _padded(x, kernel_shape, strides, pads, auto_pad, -math.inf)
    return F.max_pool2d(x, kernel_shape, strides, padding, dilations, ceil_mode=bool(ceil_mode))


def _average_pool(
    x: Tensor,
    *,
    kernel_shape: Any,
    strides: Any = (1, 1),
    pads: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    x, padding = _padded(x, kernel_shape, strides, pads, auto_pad, 0)
    return F.avg_pool2d(x, kernel_shape, strides, padding, bool(ceil_mode), bool(count_include_pad))


def _batch_norm(
    x: Tensor, *parts: Tensor, epsilon: float = 1e-5, momentum: float = 0, training_mode: int = 0
) -> Tensor:
    weight, bias, mean, variance = parts
    return F.batch_norm(x, mean, variance, weight, bias, eps=epsilon)


def _layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return F.layer_norm(x, [int(size) for size in weight.shape], weight, bias, eps=epsilon)


def _gemm(
    a: Tensor, b: Tensor, c: Any = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Tensor:
    product = F.linear(a.T if transA else a, b if transB else b.T) * alpha
    return product if c is None else product + beta * c


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        return reduce(x, _listed(range(x.ndim) if axes is None else axes), keepdim=bool(keepdims))

    return apply


def _reshape(x: Value, shape: np.ndarray, *, allowzero: int = 0) -> Value:
    sizes = [x.shape[axis] if type(size) is int and size == 0 else size for axis, size in enumerate(shape)]
    return x.reshape(sizes)


def _slice(x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    starts, ends = _listed(starts), _listed(ends)
    axes = range(len(starts)) if axes is None else _listed(axes)
    steps = [1] * len(starts) if steps is None else _listed(steps)
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def _squeeze(x: Value, axes: Any = None) -> Value:
    if axes is None:
        return x.squeeze()
    for axis in sorted((axis % x.ndim for axis in _listed(axes)), reverse=True):
        x = x.squeeze(axis) if _are_whole(x) else x.select(axis, 0)  # an exported squeeze would test the size
    return x


def _unsqueeze(x: Value, axes: Any) -> Value:
    rank = x.ndim + len(_listed(axes))
    for axis in sorted(axis % rank for axis in _listed(axes)):
        x = np.expand_dims(x, axis) if _are_whole(x) else x.unsqueeze(axis)
    return x


def _concat(*values: Value, axis: int) -> Value:
    return np.concatenate(values, axis) if _are_whole(*values) else torch.cat([_like(v, values) for v in values], axis)


def _split(x: Tensor, split: Any = None, *, axis: int = 0, num_outputs: int = 1) -> tuple[Tensor, ...]:
    return x.chunk(num_outputs, axis) if split is None else torch.split(x, _listed(split), axis)


def _gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    if _are_whole(x):
        taken = np.take(x, indices.astype(int).ravel(), axis)
        return taken if indices.ndim else taken.squeeze(axis)
    index = indices.item() if _are_whole(indices) and not indices.ndim else _like(indices, [x])
    return x[(*[slice(None)] * (axis % x.ndim), index)]


def _cast(x: Value, *, to: int, saturate: int = 1) -> Value:
    if to in (*_INTEGER_TYPES, _BOOLEAN_TYPE):
        return x if _are_whole(x) else x.to(torch.bool if to == _BOOLEAN_TYPE else torch.int64)
    return _like(x, []).float()


def _constant_of_shape(shape: np.ndarray, *, value: Sequence[float] = (0.0,)) -> Value:
    if isinstance(value[0], int):
        return np.full([int(size) for size in shape], value[0], object)
    return torch.full(_listed(shape), value[0])


def _expand(x: Value, shape: np.ndarray) -> Tensor:
    x, sizes = _like(x, []), _listed(shape)
    return x * torch.ones(sizes, dtype=x.dtype, device=x.device)


def _pad(x: Tensor, pads: Any, value: Any = None, *, mode: str = "constant") -> Tensor:
    pads = _listed(pads)
    sides = [side for axis in reversed(range(x.ndim)) for side in (pads[axis], pads[axis + x.ndim])]
    if mode == "constant":
        return F.pad(x, sides, value=float(0 if value is None else value))
    return F.pad(x, sides[: 2 * (x.ndim - 2)], {"edge": "replicate", "wrap": "circular"}.get(mode, mode))


def _transpose(x: Value, *, perm: Any = None) -> Value:
    order = perm or range(x.ndim)[::-1]
    return x.transpose(*order) if _are_whole(x) else x.permute(*order)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": lambda x, w, b, epsilon=1e-5: F.instance_norm(x, weight=w, bias=b, eps=epsilon),
    "LayerNormalization": _layer_norm,
    "MatMul": torch.matmul,
    "Gemm": _gemm,
    "Linear": linear,  # not one of ONNX's: see fusion.py
    "Add": _elementwise(operator.add),
    "Sub": _elementwise(operator.sub),
    "Mul": _elementwise(operator.mul),
    "Div": _elementwise(operator.truediv, operator.floordiv),
    "Mod": lambda a, b, fmod=0: _elementwise(operator.mod)(a, b),
    "Pow": _elementwise(operator.pow),
    "Neg": _elementwise(operator.neg),
    "Equal": _elementwise(operator.eq),
    "Where": _elementwise(torch.where, lambda condition, a, b: a if condition else b),
    "Max": lambda *values: functools.reduce(_elementwise(torch.maximum, max), values),
    "Min": lambda *values: functools.reduce(_elementwise(torch.minimum, min), values),
    **{name: getattr(torch, name.lower()) for name in ("Abs", "Erf", "Exp", "Log", "Sqrt", "Sigmoid", "Tanh", "Relu")},
    "Clip": lambda x, min=None, max=None: x.clamp(min, max),
    "Elu": lambda x, alpha=1.0: F.elu(x, alpha),
    "Gelu": lambda x, approximate="none": F.gelu(x, approximate=approximate),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: torch.where(x < 0, x * slope, x),
    "Softplus": F.softplus,
    "Swish": lambda x, alpha=1.0: F.silu(x) if alpha == 1 else x * torch.sigmoid(alpha * x),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "ReduceMax": _reduction(torch.amax),
    "Shape": lambda x, start=0, end=None: whole_numbers(x.shape[start:end]),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.flatten(axis).flatten(0, axis - 1),
    "Transpose": _transpose,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Concat": _concat,
    "Split": _split,
    "Gather": _gather,
    "Cast": _cast,
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "Pad": _pad,
}
