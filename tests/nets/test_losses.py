import itertools
import math

import pytest
import torch
from torch.nn import functional

from faceproof.nets.margins import MarginHead
from faceproof.nets.pairwise import CentreLoss, triplet_loss

HEADS = {
    "softmax": {},
    "sphereface": {"scale": 64, "m1": 1.35},
    "sphereface 4": {"scale": 64, "m1": 4},
    "cosface": {"scale": 64, "m3": 0.35},
    "arcface": {"scale": 64, "m2": 0.5},
}
FIRST = torch.tensor([0])


def at_degrees(*angles, length=1.0):
    radians = torch.tensor(angles, dtype=torch.float32).deg2rad()
    return length * torch.stack([radians.cos(), radians.sin()], 1)


def head_with_classes_at_0_and_90(**margins):
    head = MarginHead(2, 2, **margins)
    head.weight.data = at_degrees(0, 90, length=3)
    return head


@pytest.mark.parametrize(
    ("name", "own", "other"),
    [
        ("softmax", 6 * math.cos(math.radians(40)), 6 * math.cos(math.radians(50))),
        ("sphereface", 64 * math.cos(math.radians(54)), 64 * math.cos(math.radians(50))),
        ("cosface", 64 * (math.cos(math.radians(40)) - 0.35), 64 * math.cos(math.radians(50))),
        ("arcface", 64 * math.cos(math.radians(40) + 0.5), 64 * math.cos(math.radians(50))),
    ],
)
def test_each_head_follows_its_equation(name, own, other):
    logits = head_with_classes_at_0_and_90(**HEADS[name])(at_degrees(40, length=2), FIRST)
    expected = -math.log(math.exp(own) / (math.exp(own) + math.exp(other)))
    assert functional.cross_entropy(logits, FIRST).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", HEADS)
def test_the_true_logit_falls_all_the_way_to_the_opposite_direction(name):
    angles = range(1, 180)
    logits = head_with_classes_at_0_and_90(**HEADS[name])(at_degrees(*angles), FIRST.expand(len(angles)))
    assert (logits[:, 0].diff() < 0).all()


def test_a_margin_at_strength_0_is_none():
    logits = head_with_classes_at_0_and_90(**HEADS["arcface"])(at_degrees(60), FIRST, 0)
    assert logits[0, 0].item() == pytest.approx(32, abs=1e-4)


def losses():
    labels = torch.tensor([0, 0, 1, 1, 0, 1])
    for name, margins in HEADS.items():
        head = head_with_classes_at_0_and_90(**margins)
        yield pytest.param(lambda x, head=head: functional.cross_entropy(head(x, labels), labels), id=name)
    for mining in ("semi-hard", "hard", "all"):
        yield pytest.param(lambda x, mining=mining: triplet_loss(x, labels, mining=mining), id=mining)
    yield pytest.param(lambda x: CentreLoss(2, 2)(x, labels), id="centre")


@pytest.mark.parametrize("loss", list(losses()))
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_are_finite_on_the_class_opposite_it_at_zero_and_between_twins(loss, dtype):
    features = torch.tensor([[1, 0], [-1, 0], [0, 1], [0, 1], [0, 0], [1, 0]], dtype=dtype, requires_grad=True)
    with torch.autocast("cpu", enabled=dtype is torch.bfloat16):
        value = loss(features)
    value.backward()
    assert value.isfinite()
    assert features.grad.isfinite().all()
    assert features.grad.any()


def test_bf16_does_not_blur_the_angles():
    head, features = head_with_classes_at_0_and_90(**HEADS["arcface"]), at_degrees(2, 3, 4)
    with torch.autocast("cpu"):
        mixed = head(features, FIRST.expand(3))
    assert torch.equal(mixed, head(features, FIRST.expand(3)))


@pytest.mark.parametrize("mining", ["semi-hard", "hard", "all"])
@pytest.mark.parametrize("seed", range(3))
def test_triplets_are_those_of_plain_loops(mining, seed):
    features = torch.randn(10, 3, generator=torch.Generator().manual_seed(seed))
    labels, vectors = [0, 0, 0, 1, 1, 2, 2, 2, 2, 3], functional.normalize(features)
    terms = []
    for anchor in range(9):
        distances = [(vectors[anchor] - other).square().sum().item() for other in vectors]
        positives = [d for at, d in enumerate(distances) if labels[at] == labels[anchor] and at != anchor]
        negatives = [d for at, d in enumerate(distances) if labels[at] != labels[anchor]]
        triplets = {
            "hard": [(max(positives), min(negatives))],
            "semi-hard": [(p, min((n for n in negatives if n > p), default=max(negatives))) for p in positives],
            "all": [(p, n) for p, n in itertools.product(positives, negatives) if p - n + 0.3 > 0],
        }
        terms += [max(p - n + 0.3, 0) for p, n in triplets[mining]]
    loss = triplet_loss(features, torch.tensor(labels), margin=0.3, mining=mining)
    assert loss.item() == pytest.approx(sum(terms) / len(terms), abs=1e-5)


@pytest.mark.parametrize("mining", ["semi-hard", "hard", "all"])
@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_a_batch_without_a_triplet_costs_nothing(mining, labels):
    features = at_degrees(0, 50, 100).requires_grad_()
    triplet_loss(features, torch.tensor(labels), mining=mining).backward()
    assert not features.grad.any()


def test_centres_follow_their_people_as_wen_has_it():
    loss, labels = CentreLoss(2, 3, rate=0.5), torch.tensor([0, 0, 2])
    features = torch.tensor([[2.0, 0], [4, 0], [0, 4]])
    assert loss(features, labels).item() == pytest.approx((4 + 16 + 16) / 3 / 2)
    assert loss.centres.flatten().tolist() == pytest.approx([0.5 * 6 / 3, 0, 0, 0, 0, 0.5 * 4 / 2])
    assert loss.eval()(features, labels).item() == pytest.approx((1 + 9 + 9) / 3 / 2)
    assert loss.centres[0, 0] == 1
