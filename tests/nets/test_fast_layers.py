import pytest
import torch
from torch.nn import functional

from faceproof.nets.fast_layers import conv2d, prelu


def gradients(function, *inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    result = function(*inputs)
    return result, *torch.autograd.grad(result.float().sin().sum(), inputs)


@pytest.mark.parametrize(("shape", "slopes"), [((3, 4, 5, 5), 4), ((3, 4, 5, 5), 1), ((3, 4), 4)])
def test_prelu_has_pytorchs_values_and_gradients(shape, slopes):
    torch.manual_seed(0)
    x, slope = torch.randn(shape), torch.randn(slopes)
    x[0] = 0
    torch.testing.assert_close(gradients(prelu, x, slope), gradients(functional.prelu, x, slope))


@pytest.mark.parametrize(("side", "stride"), [(3, 2), (7, 1), (3, 1)])
def test_a_grouped_convolution_in_bf16_is_close_to_pytorchs_in_float32(side, stride):
    torch.manual_seed(0)
    tensors = torch.randn(2, 4, 9, 9), torch.randn(4, 1, side, side) / side, torch.randn(4)
    settings = ((stride, stride), (1, 1), (1, 1), 4)
    with torch.autocast("cpu", torch.bfloat16):
        result, *ours = gradients(lambda *own: conv2d(*own, *settings), *tensors)
    expected = gradients(lambda *own: functional.conv2d(*own, *settings), *tensors)
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close((result.float(), *ours), expected, atol=0.15, rtol=0.05)
