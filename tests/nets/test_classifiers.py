import pytest
import torch

from faceproof.nets.classifiers import alexnet, vgg16


@pytest.mark.parametrize(("network", "published"), [(alexnet, 60_965_224), (vgg16, 138_357_544)])
def test_with_imagenets_classes_they_have_caffes_parameter_counts(network, published):
    with torch.device("meta"):
        built = network(227)
        assert built(torch.zeros(2, 3, 227, 227)).shape == (2, 4096)
    assert sum(parameter.numel() for parameter in built.parameters()) + 4097 * 1000 == published


def test_a_signal_crosses_all_sixteen_layers_without_normalisation():
    torch.manual_seed(0)
    assert 0.1 < vgg16(64, width=0.25, hidden=64).eval()(torch.randn(4, 3, 64, 64)).std() < 30
