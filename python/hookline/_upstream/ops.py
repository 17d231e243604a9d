"""The functions of `mmcv._ext` that torchvision and PyTorch can supply. As there, most fill the tensors they get."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

SUPPLIED: dict[str, Callable[..., Any]] = {}


def supplied(function: Callable[..., Any]) -> Callable[..., Any]:
    def without_autocast(first: Tensor, *arguments: Any, **keywords: Any) -> Any:
        with torch.autocast(first.device.type, enabled=False):
            return function(first, *arguments, **keywords)

    SUPPLIED[function.__name__] = without_autocast
    return function


def _kernels() -> Any:
    import torchvision  # noqa: F401

    return torch.ops.torchvision


def _wide(tensor: Tensor) -> Tensor:
    """Half precision lacks kernels, and the digits for a coordinate."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@supplied
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Any:
    boxes = _wide(boxes)
    grown = boxes + boxes.new_tensor([0, 0, offset, offset]) if offset else boxes
    return _kernels().nms(grown, scores.to(boxes.dtype), iou_threshold)


# RoIAlign.


def _require_average(pool_mode: int) -> None:
    if pool_mode != 1:
        raise NotImplementedError('RoIAlign with pool_mode "max" needs the compiled mmcv; install it, or use "avg"')


@supplied
def roi_align_forward(features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any) -> None:
    _require_average(options["pool_mode"])
    grid = (options[key] for key in ("spatial_scale", "aligned_height", "aligned_width", "sampling_ratio", "aligned"))
    features = _wide(features)
    output.copy_(_kernels().roi_align(features, rois.to(features.dtype), *grid))


@supplied
def roi_align_backward(grad: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad_input: Tensor, **options: Any) -> None:
    grid = (options[key] for key in ("spatial_scale", "aligned_height", "aligned_width"))
    sampling = options["sampling_ratio"], options["aligned"]
    grad = _wide(grad)
    grad_input.copy_(_kernels()._roi_align_backward(grad, rois.to(grad.dtype), *grid, *grad_input.shape, *sampling))


# Deformable convolution. The two versions spell the same geometry differently.

FAR = 3e4
GEOMETRY_V1 = ("dH", "dW", "padH", "padW", "dilationH", "dilationW", "group", "deformable_group")
GEOMETRY_V2 = ("stride_h", "stride_w", "pad_h", "pad_w", "dilation_h", "dilation_w", "group", "deformable_group")


def _deform_arguments(
    features: Tensor, weight: Tensor, offset: Tensor, mask: Tensor | None, bias: Tensor | None, options: dict[str, Any]
) -> list[Any]:
    has_bias = bias is not None and options["with_bias"]
    tensors = (
        features,
        weight,
        offset.nan_to_num(FAR).clamp(-FAR, FAR),  # The kernels index by it, and crash once a run has diverged.
        features.new_zeros(len(features), 1) if mask is None else mask,
        bias if bias is not None and has_bias else weight.new_zeros(len(weight)),
    )
    geometry = (options[key] for key in (GEOMETRY_V1 if mask is None else GEOMETRY_V2))
    return [*map(_wide, tensors), *geometry, mask is not None]


@supplied
def deform_conv_forward(
    features: Tensor, weight: Tensor, offset: Tensor, output: Tensor, *_buffers: Tensor, **options: Any
) -> None:
    output.copy_(_kernels().deform_conv2d(*_deform_arguments(features, weight, offset, None, None, options)))


@supplied
def deform_conv_backward_input(
    features: Tensor,
    offset: Tensor,
    grad: Tensor,
    grad_input: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    columns: Tensor,
    **options: Any,
) -> None:
    arguments = _deform_arguments(features, weight, offset, None, None, options)
    of_input, of_weight, of_offset, _, _ = _kernels()._deform_conv2d_backward(_wide(grad), *arguments)
    grad_input.copy_(of_input)
    grad_offset.copy_(of_offset)
    vars(columns)["grad_weight"] = of_weight  # The call for the weight comes next, with the same scratch tensor.


@supplied
def deform_conv_backward_parameters(
    features: Tensor, offset: Tensor, grad: Tensor, grad_weight: Tensor, columns: Tensor, _ones: Tensor, **options: Any
) -> None:
    of_weight = vars(columns).pop("grad_weight", None)
    if of_weight is None:  # It does not depend on the weight's values.
        arguments = _deform_arguments(features, grad_weight, offset, None, None, options)
        of_weight = _kernels()._deform_conv2d_backward(_wide(grad), *arguments)[1]
    grad_weight.add_(of_weight, alpha=options["scale"])


@supplied
def modulated_deform_conv_forward(*tensors: Tensor, **options: Any) -> None:
    features, weight, bias, _, offset, mask, output, _ = tensors
    output.copy_(_kernels().deform_conv2d(*_deform_arguments(features, weight, offset, mask, bias, options)))


@supplied
def modulated_deform_conv_backward(*tensors: Tensor, **options: Any) -> None:
    features, weight, bias, _, offset, mask, _, grad_input, grad_weight, grad_bias, grad_offset, grad_mask, grad = (
        tensors
    )
    arguments = _deform_arguments(features, weight, offset, mask, bias, options)
    found = _kernels()._deform_conv2d_backward(_wide(grad), *arguments)
    for wanted, gradient in zip((grad_input, grad_weight, grad_offset, grad_mask, grad_bias), found, strict=True):
        if wanted.numel() > 0:
            wanted.copy_(gradient)


# The rest are written as formulas, and autograd gives their gradients.


def _fill_gradients(
    formula: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor | None, wanted: Sequence[Tensor]
) -> None:
    with torch.enable_grad():
        leaves = [_wide(tensor).detach().requires_grad_() for tensor in inputs]
        result = formula(*leaves)
    found = torch.autograd.grad(result, leaves, torch.ones_like(result) if grad is None else grad.to(result.dtype))
    for tensor, gradient in zip(wanted, found, strict=True):
        tensor.copy_(gradient)


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    """-a (1 - p)^gamma log p, where p is the chance of the right answer. A label past the classes is background."""
    is_label = labels[:, None] == torch.arange(logits.size(1), device=logits.device)
    right = torch.where(is_label, logits, -logits)
    loss = -torch.where(is_label, alpha, 1 - alpha) * torch.exp(gamma * functional.logsigmoid(-right))
    loss = loss * functional.logsigmoid(right)
    return loss * weight[labels, None] if weight.numel() > 0 else loss


@supplied
def sigmoid_focal_loss_forward(logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **options: Any) -> None:
    output.copy_(_focal_loss(_wide(logits), labels, weight, **options))


@supplied
def sigmoid_focal_loss_backward(logits: Tensor, labels: Tensor, weight: Tensor, grad: Tensor, **options: Any) -> None:
    _fill_gradients(lambda leaf: _focal_loss(leaf, labels, weight, **options), [logits], None, [grad])


def _attention(shapes: Tensor) -> Callable[..., Tensor]:
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch as in_pytorch

    return lambda value, locations, weights: in_pytorch(value, shapes, locations, weights)


@supplied
def ms_deform_attn_forward(
    value: Tensor, shapes: Tensor, _starts: Tensor, locations: Tensor, weights: Tensor, im2col_step: int
) -> Tensor:
    return _attention(shapes)(*map(_wide, (value, locations, weights))).to(value.dtype)


@supplied
def ms_deform_attn_backward(*tensors: Tensor, im2col_step: int) -> None:
    value, shapes, _, locations, weights, grad, *wanted = tensors
    _fill_gradients(_attention(shapes), [value, locations, weights], grad, wanted)
