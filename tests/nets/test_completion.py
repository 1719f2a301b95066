"""C2F-DAN, against what the thesis states of it."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from faceproof.nets.completion.blocks import CrossAttention, MultiScaleFusion, reconstructed
from faceproof.nets.completion.discriminators import Discriminators, adversarial_loss
from faceproof.nets.completion.generator import CoarseNetwork, Generator
from faceproof.nets.completion.losses import masked_distance, style_loss, with_smooth_gradient
from faceproof.nets.completion.priors import blend_seamlessly
from faceproof.nets.configs import GeneratorConfig

SMALL = {"width": 4, "mask_width": 4, "fine_width": 4}


def block_mask(side, top, left, height):
    mask = torch.zeros(1, 1, side, side)
    mask[..., top : top + height, left : left + height] = 1
    return mask


def test_the_coarse_network_has_the_published_size():
    assert round(sum(one.numel() for one in CoarseNetwork(GeneratorConfig()).parameters()) / 1e6, 1) == 4.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"self_attention": False},
        {"cross_attention": False},
        {"fold": 3, "depth": 1, "residual": True, "mirror": True, "aids": True},
    ],
)
def test_every_parameter_gets_a_gradient(changes):
    torch.manual_seed(0)
    generator = Generator(GeneratorConfig(**SMALL | changes))
    optimiser = torch.optim.SGD(generator.parameters(), 1e-6)
    for _ in range(2):  # A residual network's last layer starts at zero, and passes no gradient before its first step.
        filling = generator(torch.rand(2, 3, 46, 46) * 2 - 1)
        filling.fine.square().sum().backward()
        optimiser.step()
    assert filling.fine.shape == (2, 3, 46, 46)
    assert [name for name, one in generator.named_parameters() if one.grad is None or not one.grad.any()] == []


def test_pixels_outside_the_mask_stay():
    occluded, filled, mask = torch.rand(1, 3, 8, 8), torch.rand(1, 3, 8, 8), block_mask(8, 2, 3, 4)
    assert torch.equal(reconstructed(occluded, filled, mask), torch.where(mask > 0, filled, occluded))


@given(st.integers(0, 99), st.integers(0, 3), st.integers(0, 3), st.booleans())
def test_cross_attention_copies_only_visible_patches_and_only_into_the_mask(seed, top, left, training):
    torch.manual_seed(seed)
    block, x, mask = CrossAttention(6).train(training), torch.randn(1, 6, 12, 12), block_mask(12, 2 * top, 2 * left, 6)
    with torch.no_grad():
        result, values = block(x, mask), block.value(x)
    assert torch.equal(result * (1 - mask), values * (1 - mask))
    visible = functional.unfold(values, 2)[0].T[functional.unfold(mask, 2)[0].sum(dim=0) == 0]
    copied = functional.unfold(result, 2, stride=2)[0].T[functional.unfold(mask, 2, stride=2)[0].sum(dim=0) == 4]
    assert len(copied) == 9
    assert (copied[:, None] - visible).abs().amax(dim=2).amin(dim=1).max() < 1e-6


def test_the_similarity_is_the_thesis_convolution():
    torch.manual_seed(0)
    block, x = CrossAttention(6), torch.randn(1, 6, 8, 8)
    kernels = functional.normalize(functional.unfold(block.key(x), 2)[0].T).view(-1, 3, 2, 2)
    expected = functional.conv2d(functional.normalize(block.query(x), dim=1), kernels, stride=2)
    torch.testing.assert_close(2 * block.similarity(x, torch.zeros(1, 1, 8, 8)), expected.flatten(2).mT)


def test_the_fusion_block_reaches_ten_pixels():
    torch.manual_seed(0)
    x = torch.randn(1, 8, 31, 31, requires_grad=True)
    MultiScaleFusion(8)(x)[0, :, 15, 15].sum().backward()
    assert x.grad[0, :, 15].any(dim=0).nonzero()[[0, -1], 0].tolist() == [5, 25]


def test_each_discriminator_sees_its_own_part():
    torch.manual_seed(0)
    landmarks = torch.tensor([[[14.0, 14], [50, 14], [32, 32], [26, 54], [38, 54]]])
    judges, face, occluded = Discriminators(64, 4), torch.rand(1, 3, 64, 64), torch.rand(1, 3, 64, 64)
    before = judges(face, occluded, landmarks)
    assert (judges(face + block_mask(64, 10, 10, 8), occluded, landmarks) != before)[0].tolist() == [
        1,
        1,
        0,
        0,
        1,
        0,
        1,
    ]
    assert (judges(face, occluded + 1, landmarks) != before)[0].tolist() == [1, 1, 1, 1, 1, 1, 0]
    assert adversarial_loss(torch.full((3, 7), 0.25), real=False).item() == pytest.approx(-np.log(0.75), abs=1e-5)


def test_the_pixel_loss_ignores_the_size_of_the_cover_and_style_ignores_place():
    picture = torch.rand(1, 3, 8, 8)
    losses = [masked_distance(picture + 0.1, picture, block_mask(8, 0, 0, side)).item() for side in (2, 6)]
    assert losses == pytest.approx([0.3, 0.3])
    assert style_loss([picture], [picture.flip(-1)]) < 1e-6 < style_loss([picture], [picture.flip(1)])


def test_a_seamless_filling_takes_the_colour_of_what_surrounds_it_and_keeps_its_own_detail():
    truth, mask = torch.rand(1, 3, 40, 40), block_mask(40, 10, 14, 12)
    filled = blend_seamlessly(reconstructed(truth, torch.ones(1), mask), truth - 0.4, mask)
    torch.testing.assert_close(filled, truth, rtol=0, atol=1e-3)


def test_a_smoothed_gradient_is_a_gaussians_and_the_picture_stays():
    picture = torch.rand(1, 3, 21, 21, requires_grad=True)
    smoothed = with_smooth_gradient(picture, 2)
    smoothed[0, 1, 10, 10].backward()
    impulse = np.zeros((3, 21, 21), np.float32)
    impulse[1, 10, 10] = 1
    assert torch.equal(smoothed, picture)
    np.testing.assert_allclose(picture.grad[0], [cv2.GaussianBlur(one, (9, 9), 2) for one in impulse], atol=1e-6)
