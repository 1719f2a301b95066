import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from faceproof.nets.aggregation.losses import MovingCentres, discriminative_loss, total_variation
from faceproof.nets.aggregation.pifan import GlobalConcatenation, Pifan
from faceproof.nets.configs import PifanConfig
from faceproof.nets.onnx_export import to_onnx
from faceproof.runtime.engines import Engine, Network
from faceproof.training.aggregation.task import Exported

SWITCHES = [{}, {"pooling": "mean", "dropped_skips": 1}, {"pooling": "relevance"}, {"blend": True, "fold": 2}]


def network(**switches):
    torch.manual_seed(0)
    return Pifan(PifanConfig(widths=(4, 6, 8), head_width=4, head_depth=1, **switches), 4).eval()


@pytest.mark.slow
@pytest.mark.parametrize("switches", SWITCHES)
@settings(max_examples=10)
@given(order=st.integers(1, 13).flatmap(lambda count: st.permutations(range(count))))
def test_any_number_of_frames_in_any_order_give_one_face(switches, order):
    net, clips = network(**switches), torch.randn(2, len(order), 3, 20, 20)
    faces = net(clips)
    assert faces.shape == (2, 3, 20, 20)
    torch.testing.assert_close(net(clips[:, order]), faces)
    torch.testing.assert_close(net(clips[1:]), faces[1:])


@pytest.mark.parametrize("switches", SWITCHES)
def test_every_frame_and_parameter_counts(switches):
    net, clips = network(**switches), torch.randn(1, 3, 3, 20, 20, requires_grad=True)
    net(clips).square().sum().backward()
    assert clips.grad.flatten(2).any(dim=2).all()
    assert all(one.grad.any() for one in net.parameters() if one.ndim > 1)


@pytest.mark.slow
@pytest.mark.parametrize("ordered", [False, True])
def test_the_exported_graph_takes_any_number_of_frames_and_only_dan_minds_their_order(ordered):
    net, rng = Exported({"network": network(ordered=ordered)}), np.random.default_rng(0)
    graph = to_onnx(net, torch.zeros(2, 20, 20, 3, dtype=torch.uint8), "crops", "face")
    run = Network("it", graph.SerializeToString, Engine("onnxruntime"))
    for count in (1, 2, 4, 11):
        clip = rng.integers(256, size=(count, 20, 20, 3), dtype=np.uint8)
        np.testing.assert_allclose(run(clip), net(torch.from_numpy(clip)).detach(), atol=0.01)
        assert np.allclose(run(clip), run(clip[::-1].copy()), atol=0.01) == (count == 1 or not ordered)


def test_the_published_network_goes_from_112_to_7_pixels_through_eight_global_concatenations():
    net, sides = Pifan(PifanConfig()), []
    net.down[-1].register_forward_hook(lambda _, __, output: sides.append(output.shape[-1]))
    assert net(torch.zeros(1, 2, 3, 112, 112)).shape == (1, 3, 112, 112)
    assert (sides, sum(isinstance(one, GlobalConcatenation) for one in net.modules())) == ([7], 8)


def test_global_concatenation_is_equation_6_8_and_a_convolution():
    layer, x = GlobalConcatenation(3, "max"), torch.randn(4, 3, 5, 5)
    joined = torch.cat([x, x.amax(dim=0, keepdim=True).expand_as(x)], dim=1)
    merged = torch.conv2d(joined, torch.cat([layer.own.weight, layer.shared.weight], dim=1))
    torch.testing.assert_close(layer(x, 1), torch.nn.functional.elu(merged))


def test_the_discriminative_loss_by_hand():
    aggregate, positive = torch.tensor([[0.0], [4]]), torch.tensor([[2.0], [5]])
    frames, strangers = torch.tensor([[[1.0], [9]], [[0.0], [1]]]), ~torch.eye(2, dtype=torch.bool)
    assert discriminative_loss(aggregate, frames, positive, strangers, 10) == ((4 - 1) + 0 + 0 + (10 - 4)) / 2
    assert discriminative_loss(aggregate, frames, positive, strangers & False, 10) == (4 - 1) / 2


def test_a_centre_moves_towards_its_persons_features():
    centres = MovingCentres(3, 1, 0.5)
    assert centres([1], torch.tensor([[4.0]])).tolist() == [[4]]
    assert centres([1, 2], torch.tensor([[8.0], [1]])).tolist() == [[6], [1]]


def test_total_variation_adds_up_the_steps():
    assert total_variation(torch.tensor([[0.0, 1], [3, 3]]).expand(2, 3, 2, 2)) == 3 * (1 + 0 + 3 + 2)
