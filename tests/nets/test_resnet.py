import pytest
import torch

from faceproof.nets.configs import ResNetConfig
from faceproof.nets.resnet import ResidualUnit, ResNet


@pytest.mark.parametrize(
    ("depth", "pooled", "features", "millions"),
    [
        (18, True, 512, 11.4),
        (34, True, 512, 21.6),
        (50, True, 512, 24.6),
        (101, True, 512, 43.6),
        (50, False, 512, 40.3),
        (50, False, 256, 31.9),
        (50, True, 256, 24.05),
    ],
)
def test_parameter_counts_are_those_of_the_thesis(depth, pooled, features, millions):
    with torch.device("meta"):
        network = ResNet(ResNetConfig(depth=depth, pooled=pooled, features=features))
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "side"), [(112, 4), (160, 5), (224, 7), (33, 2)])
@pytest.mark.parametrize(("depth", "pooled"), [(18, False), (50, True)])
def test_every_size_gives_its_features_and_every_parameter_a_gradient(size, side, depth, pooled):
    network = ResNet(ResNetConfig(depth=depth, pooled=pooled, features=16, width=0.125, dropout=0), size)
    crops = torch.randn(3, 3, size, size)
    assert network.blocks(network.stem(crops)).shape[2:] == (side, side)
    features = network(crops)
    (features * torch.randn(3, 16)).sum().backward()
    assert [name for name, parameter in network.named_parameters() if not parameter.grad.any()] == []


def test_a_unit_leaves_its_shortcut_alone():
    unit, maps = ResidualUnit(8, 8, 1, bottleneck=False), torch.randn(2, 8, 5, 5)
    torch.nn.init.zeros_(unit.residual[-1].weight)
    assert torch.equal(unit(maps), maps)
