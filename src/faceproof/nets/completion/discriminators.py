"""The seven discriminators (Hörmann, section 4.4.3), and the adversarial loss of eq. 4.14 and 4.15."""

import torch
from torch import Tensor, nn

from faceproof.nets.completion.blocks import LEAKY, conv_stack, convolution, small_init

_EPSILON = 1e-6


class Discriminators(nn.Module):
    """Two judge the face, as a whole and by patches. The others judge the nose, the mouth, each eye, and both eyes."""

    def __init__(self, size: int, width: int = 64) -> None:
        super().__init__()
        self._part_side = size // 4
        judges = [_patch_discriminator(6, channels) for channels in 2 * [width] + 5 * [width // 2]]
        judges[0].extend(_global_head(size))
        self.judges = nn.ModuleList(judges)

    def forward(self, faces: Tensor, occluded: Tensor, landmarks: Tensor) -> Tensor:
        """Return the probabilities (B, 7) that each face is real, given its occluded form and landmarks (B, 5, 2)."""
        pairs = torch.cat([faces, occluded], dim=1)
        centres = (landmarks[:, 2], landmarks[:, 3:].mean(dim=1), landmarks[:, 0], landmarks[:, 1])
        nose, mouth, left, right = (self._crop_around(pairs, centre) for centre in centres)
        views = (pairs, pairs, nose, mouth, left, right, torch.cat([left[:, :3], right[:, :3].flip(-1)], dim=1))
        logits = [judge(view).float() for judge, view in zip(self.judges, views, strict=True)]
        return torch.stack([by_patch.sigmoid().flatten(1).mean(dim=1) for by_patch in logits], dim=1)

    def _crop_around(self, pictures: Tensor, centres: Tensor) -> Tensor:
        side = self._part_side
        corners = (centres - side / 2).round().clamp(0, pictures.shape[-1] - side)
        located = zip(pictures, corners.int().tolist(), strict=True)
        return torch.stack([picture[:, y : y + side, x : x + side] for picture, (x, y) in located])


def global_discriminator(size: int, width: int) -> nn.Sequential:
    """Build a discriminator that maps faces (B, 3, S, S) to logits (B, 1)."""
    return _patch_discriminator(3, width).extend(_global_head(size))


def _patch_discriminator(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        conv_stack([inputs, width], LEAKY, stride=2),
        conv_stack([width, 2 * width, 4 * width], LEAKY, stride=2),
        small_init(convolution(4 * width, 1)),
    )


def _global_head(size: int) -> list[nn.Module]:
    return [LEAKY(), nn.Flatten(), nn.Linear(((size + 3) // 4) ** 2, 1)]


def adversarial_loss(probabilities: Tensor, *, real: bool) -> Tensor:
    return -((probabilities if real else 1 - probabilities) + _EPSILON).log().mean()
