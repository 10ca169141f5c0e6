"""A layer's product on plain tensors, in as few steps as there can be.

The weights that stream between two calls push the interpreter out of the cache, so each step of the
general path costs ten times what it does in a loop.
"""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from twofour import _core
from twofour._base.activation import NO_ACTIVATION
from twofour._devices.cpu import CpuStorage
from twofour._devices.cuda.storage import GpuStorage
from twofour.torch._layers.convolution import convolve
from twofour.torch._layers.sparse_weight import SparseWeight

# NumPy allocates the result, since it asks for large pages. bfloat16 goes as its bits.
_CARRIERS = {torch.float32: np.float32, torch.float16: np.float16, torch.bfloat16: np.int16}


def _is_plain(x: Any) -> bool:
    return (
        (type(x) is torch.Tensor or type(x) is nn.Parameter)
        and x.is_cpu
        and x.dtype in _CARRIERS
        and x.layout is torch.strided
        and not x.is_nested
        and not x.is_neg()
    )


def _is_rows(x: Any) -> bool:
    return _is_plain(x) and (x.is_contiguous() or x.ndim <= 2)


def multiply_directly(
    layer: Any, x: Any, activation: _core.Activation = NO_ACTIVATION, residual: Any = None
) -> torch.Tensor | None:
    """None for all that is out of the ordinary. It records no gradient and no trace."""
    parameters = layer._parameters  # as attributes they are found only after a failed search
    weight, bias = parameters.get("weight"), parameters.get("bias", NotImplemented)
    if type(weight) is not SparseWeight or weight.stored_as.axes != layer._axes:
        return None
    matrix = weight.matrices[0]._storage
    if type(matrix) is GpuStorage and residual is None and activation is NO_ACTIVATION:
        is_ordinary = bias is not NotImplemented and not weight.quantize_inputs
        return matrix.linear_directly(x, bias) if is_ordinary else None
    if type(matrix) is not CpuStorage or not _is_rows(x):
        return None
    (rows, cols), shape, dtype = matrix.shape, tuple(x.shape), x.dtype
    if shape[-1:] != (cols,) or 0 in shape:
        return None
    shape = (*shape[:-1], rows)
    if bias is not None:
        if not _is_plain(bias) or bias.shape != (rows,):
            return None
        bias = to_dlpack(bias)
    if residual is not None:
        if not _is_rows(residual) or residual.shape != shape or residual.dtype is not dtype:
            return None
        residual = to_dlpack(residual)

    out = torch.from_numpy(np.empty(shape, _CARRIERS[dtype]))
    if dtype is torch.bfloat16:
        out = out.view(dtype)
    inputs: Any = to_dlpack(x)
    outputs: Any = to_dlpack(out)
    _core.linear(inputs, matrix.native, outputs, bias, residual, activation, weight.quantize_inputs)
    return out


def convolve_directly(layer: Any, x: Any, norm: Any, activation: str | None) -> torch.Tensor | None:
    """`layer`, then a batch norm by its running statistics, and then any activation."""
    weight = layer.weight
    if type(weight) is not SparseWeight or layer.groups != 1 or layer.padding_mode != "zeros":
        return None
    if norm.training or isinstance(layer.padding, str) or torch.is_autocast_enabled("cpu"):
        return None
    terms = gain, shift, mean, variance = (
        norm.weight,
        norm.bias,
        norm.running_mean,
        norm.running_var,
    )
    if not all(_is_plain(t) and t.dtype is torch.float32 for t in (x, *terms)):
        return None
    shape = weight.stored_as.shape
    if x.ndim != 4 or x.shape[1] != shape[1] or mean.shape != shape[:1]:
        return None

    scales = gain * (variance + norm.eps).rsqrt()
    centre = mean if layer.bias is None else mean - layer.bias
    return convolve(
        x,
        weight.matrices[0],
        shift.addcmul(centre, scales, value=-1),
        shape[2:],
        layer.stride,
        layer.padding,
        layer.dilation,
        quantize_inputs=weight.quantize_inputs,
        scales=scales,
        activation=activation,
    )
