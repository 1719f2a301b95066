"""The seven discriminators (Hörmann, section 4.4.3), and the adversarial loss of eq. 4.14 and 4.15."""

import torch
from torch import Tensor, nn

from faceproof.nets.completion.blocks import LEAKY, convolution, quiet, stack

_TINY = 1e-6


class Discriminators(nn.Module):
    """For the face as a whole and by patches; for nose, mouth and each eye; and for both eyes together."""

    def __init__(self, size: int, width: int = 64) -> None:
        super().__init__()
        self._part = size // 4
        self.judges = nn.ModuleList(_by_patches(6, own) for own in 2 * [width] + 5 * [width // 2])
        self.judges[0].extend(_as_a_whole(size))

    def forward(self, faces: Tensor, occluded: Tensor, landmarks: Tensor) -> Tensor:
        """(B, 7): the chance that each face is real, given its occluded form and its landmarks (B, 5, 2)."""
        both = torch.cat([faces, occluded], dim=1)
        centres = (landmarks[:, 2], landmarks[:, 3:].mean(dim=1), landmarks[:, 0], landmarks[:, 1])
        nose, mouth, left, right = (self._around(both, centre) for centre in centres)
        views = (both, both, nose, mouth, left, right, torch.cat([left[:, :3], right[:, :3].flip(-1)], dim=1))
        chances = [judge(view).float().sigmoid().flatten(1) for judge, view in zip(self.judges, views, strict=True)]
        return torch.stack([one.mean(dim=1) for one in chances], dim=1)

    def _around(self, pictures: Tensor, centres: Tensor) -> Tensor:
        side, corners = self._part, (centres - self._part / 2).round().clamp(0, pictures.shape[-1] - self._part)
        places = zip(pictures, corners.int().tolist(), strict=True)
        return torch.stack([picture[:, y : y + side, x : x + side] for picture, (x, y) in places])


def global_discriminator(size: int, width: int) -> nn.Sequential:
    """From faces (B, 3, S, S) alone to logits (B, 1)."""
    return _by_patches(3, width).extend(_as_a_whole(size))


def _by_patches(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        stack([inputs, width], LEAKY, stride=2),
        stack([width, 2 * width, 4 * width], LEAKY, stride=2),
        quiet(convolution(4 * width, 1)),
    )


def _as_a_whole(size: int) -> list[nn.Module]:
    return [LEAKY(), nn.Flatten(), nn.Linear(((size + 3) // 4) ** 2, 1)]


def adversarial_loss(chances: Tensor, *, real: bool) -> Tensor:
    return -((chances if real else 1 - chances) + _TINY).log().mean()
