import math

import pytest
import torch

from faceproof.nets.attention import attend, diversity_loss, recalibrate
from faceproof.nets.configs import AttentionConfig, ResNetConfig
from faceproof.nets.distillation import consistency_loss, distillation_losses
from faceproof.nets.pfrn import PFRN
from faceproof.training.recipe_files import load_recipe
from faceproof.training.recognition.task import build_network


@pytest.mark.parametrize(
    ("recipe", "millions", "within"),
    [("pfrn", 19.09, 0.02), ("partial-resnet-41", 8.82, 0.005), ("partial-resnet-50", 24.05, 0.005)],
)
def test_the_recipes_networks_have_the_thesis_parameter_counts(recipe, millions, within):
    with torch.device("meta"):
        network = build_network(load_recipe(recipe, {}), resuming=False)
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(millions, rel=within)


def test_the_extract_module_has_the_shapes_of_table_5_1():
    with torch.device("meta"):
        network, crops = PFRN(ResNetConfig(features=256), AttentionConfig(maps=12)), torch.zeros(2, 3, 160, 160)
        assert network.features(network.blocks(network.stem(crops))).shape == (2, 1024, 20, 20)
        assert [one.shape for one in network.attend(crops)] == [(2, 12, 256), (2, 12), (2, 12, 20, 20)]


def test_recalibration_and_pooling_follow_their_equations():
    raw = torch.tensor([[[[0.0, 2 * math.log(3)]], [[0, 0]]]])  # two maps of two places, whose means are ln 3 and 0
    maps, relevance = recalibrate(raw)
    assert relevance.flatten().tolist() == pytest.approx([0.75, 0.25])
    assert maps.flatten().tolist() == pytest.approx([0.75 * 0.5, 0.75 * 0.9, 0.125, 0.125])
    assert recalibrate(raw, "softmax")[0].flatten().tolist() == pytest.approx([0.075, 0.675, 0.125, 0.125])
    assert torch.equal(recalibrate(raw, "none")[0], raw)
    assert attend(torch.tensor([[[[8.0, 40]]]]), maps).flatten().tolist() == pytest.approx([3 + 27, 1 + 5])
    assert diversity_loss(raw).item() == pytest.approx(1 - 0.125 - 0.675)


def test_diversity_is_0_for_maps_apart_and_largest_for_equal_ones():
    assert diversity_loss(50 * torch.eye(4).view(1, 4, 2, 2)).item() == pytest.approx(0, abs=1e-6)
    assert diversity_loss(torch.randn(1, 1, 3, 3).expand(1, 4, 3, 3)).item() == pytest.approx(0.75)


@pytest.mark.parametrize("aggregate", [True, False])
@pytest.mark.parametrize("recalibration", ["sigmoid", "softmax", "none"])
def test_with_every_switch_each_parameter_learns(recalibration, aggregate):
    attention = AttentionConfig(maps=5, recalibration=recalibration, aggregate=aggregate)
    network = PFRN(ResNetConfig(depth=18, features=8, width=0.1), attention)
    with torch.autocast("cpu"):
        features = network(torch.randn(4, 3, 32, 32))
    (features * torch.randn(4, 8)).sum().backward()
    assert [
        name for name, one in network.named_parameters() if not (one.grad.any() and one.grad.isfinite().all())
    ] == []


def test_distillation_compares_what_is_left_beside_the_shared_mean():
    centre, others = torch.tensor([0.8, 0, 0]), torch.tensor([[0.0, 0, 1], [0, 1, 0]])
    target, excluded = torch.tensor([[8.0, 6, 0]]), torch.tensor([[False, True]])
    features = torch.tensor([[[8.0, 6, 0], [8, 0, 6], [16, 12, 0]]])
    losses = distillation_losses(features, target, centre, others, excluded, 0.5)
    assert losses["direction"][0].tolist() == pytest.approx([0, 1, 0], abs=1e-6)
    assert losses["length"][0].tolist() == pytest.approx([0, 0, 1], abs=1e-6)
    assert losses["contrast"][0, :2].tolist() == pytest.approx([math.log(1 + math.exp(-2)), math.log(1 + math.exp(2))])


def test_consistency_asks_each_row_to_find_its_pair_among_the_others():
    x, y, centre = [3.0, 0], [0, 2.0], torch.zeros(2)
    agreeing, crossed = (float(consistency_loss(torch.tensor(rows), centre)) for rows in ([x, x, y, y], [x, y, x, y]))
    assert agreeing == pytest.approx(math.log(1 + 2 * math.exp(-10)), abs=1e-6)
    assert crossed == pytest.approx(math.log(2 + math.exp(10)))
    assert float(consistency_loss(torch.zeros(0, 2), centre)) == 0
