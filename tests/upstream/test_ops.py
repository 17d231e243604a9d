"""The operators that stand in for mmcv._ext, called through mmcv's own modules, against their definitions."""

import pytest
import runs  # noqa: F401
import torch
from torch.nn import functional


@pytest.fixture
def ops():
    import mmcv.ops

    torch.manual_seed(0)
    return mmcv.ops


def leaves(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same_with_gradients(ours, wanted, inputs):
    torch.testing.assert_close(ours, wanted)
    weights = torch.randn_like(wanted)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, inputs, weights, retain_graph=True) for each in (ours, wanted))
    )


@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 0, 2]), (1, [1, 2])])
def test_nms_counts_the_last_pixel_with_an_offset(ops, offset, kept):
    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2], [9, 9, 11, 11]])  # The first two overlap by 1/3, or by 1/2.
    assert ops.nms(boxes, torch.tensor([0.8, 0.9, 0.1]), 0.4, offset)[1].tolist() == kept


def test_roi_align_averages_its_bins(ops):
    [features] = leaves((2, 3, 8, 8))
    pooled = ops.roi_align(features, torch.tensor([[1, 0, 4, 8, 16.0]]).double(), (3, 2), 0.5, 2, "avg", True)
    assert_same_with_gradients(pooled, functional.avg_pool2d(features[1:, :, 2:, :4], 2), [features])


@pytest.mark.parametrize("is_modulated", [False, True])
def test_a_deformable_convolution_with_whole_offsets_is_a_shifted_one(ops, is_modulated):
    features, weight, bias = leaves((2, 4, 9, 8), (6, 2, 3, 3), (6,))
    geometry = (2, 1), 0, (1, 2), 2
    wanted = functional.conv2d(functional.pad(features, (0, 0, -1, 1)), weight, None, *geometry)
    offset = torch.zeros(2, 36, *wanted.shape[2:], dtype=torch.float64)
    offset[:, ::2] = 1  # One row down.
    if is_modulated:
        ours = ops.modulated_deform_conv2d(features, offset, offset[:, ::2] / 2, weight, bias, *geometry, 2)
        assert_same_with_gradients(ours, wanted / 2 + bias[:, None, None], [features, weight, bias])
    else:
        assert_same_with_gradients(
            ops.deform_conv2d(features, offset, weight, *geometry, 2), wanted, [features, weight]
        )


def test_offsets_and_masks_get_their_gradients(ops):
    features, weight, offset, mask = leaves((1, 2, 4, 4), (2, 2, 2, 2), (1, 8, 3, 3), (1, 4, 3, 3))
    assert torch.autograd.gradcheck(ops.deform_conv2d, (features, offset, weight))
    assert torch.autograd.gradcheck(ops.deform_conv2d, (features.detach(), offset.detach(), weight))
    assert torch.autograd.gradcheck(ops.modulated_deform_conv2d, (features, offset, mask, weight))


def test_offsets_that_are_not_finite_read_nothing_outside_the_features(ops):
    features, weight = leaves((1, 2, 4, 4), (2, 2, 2, 2))
    offset = torch.zeros(1, 8, 3, 3, dtype=torch.float64)
    offset[0, :, 0] = torch.tensor([float("nan"), float("inf"), -1e30])
    ours = ops.deform_conv2d(features, offset.requires_grad_(), weight)
    ours.sum().backward()
    torch.testing.assert_close(ours[:, :, 1:], functional.conv2d(features, weight)[:, :, 1:])


def test_the_focal_loss_is_torchvisions(ops):
    from torchvision.ops import sigmoid_focal_loss

    [logits], labels = leaves((6, 3)), torch.tensor([0, 1, 2, 3, 3, 1])
    wanted = sigmoid_focal_loss(logits, functional.one_hot(labels)[:, :3].double(), 0.25, 1.5)
    assert_same_with_gradients(ops.sigmoid_focal_loss(logits, labels, 1.5, 0.25, None, "none"), wanted, [logits])


def test_deformable_attention_has_the_gradients_of_its_formula(ops):
    from mmcv.ops import multi_scale_deform_attn as attention

    value, locations, weights = inputs = leaves((1, 16, 2, 3), (1, 2, 2, 2, 2, 2), (1, 2, 2, 2, 2))
    shapes, starts, inside = torch.tensor([[4, 3], [2, 2]]), torch.tensor([0, 12]), locations.sigmoid()
    ours = attention.MultiScaleDeformableAttnFunction.apply(value, shapes, starts, inside, weights, 64)
    wanted = attention.multi_scale_deformable_attn_pytorch(value, shapes, inside, weights)
    assert_same_with_gradients(ours, wanted, inputs)


def test_any_other_is_refused_by_name(ops):
    with pytest.raises(NotImplementedError, match="the operator softnms needs the compiled mmcv"):
        ops.soft_nms(torch.rand(2, 4), torch.rand(2))
